/* Rating candidates, and walking from one to better ones. */
#include "base/common.h"
#include "base/random.h"
#include "planner/search/search.h"

enum { SEEN_SLOTS = 4096, EVENT_EFFORT = 3 };

/* What a plan must gain to be worth twice the stages, twice the micro-batches, or twice the stages
 * that are out of line, dealt unevenly or recomputed. */
static const double stage_toll = 0.002, batch_toll = 0.0005, oddity_toll = 0.0003;
/* Programs of millions of passes are slow to simulate, write and read. This is the toll for every
 * BULKY stages times micro-batches beyond the first. */
static const double bulk_toll = 0.015;
enum { BULKY = 1 << 18 };
static const double native_stage_toll = 0.01, native_memory_toll = 0.015;
static const double pressure_weight = 0.12;

bool bt_candidate_init(bt_candidate *candidate, bt_arena *arena, const bt_space *space)
{
    *candidate = (bt_candidate){.estimate_score = INFINITY, .score = INFINITY, .seconds = INFINITY};
    candidate->layout.stages = BT_NEW(arena, bt_span, space->max_stages);
    return candidate->layout.stages;
}

void bt_candidate_copy(bt_candidate *to, const bt_candidate *from)
{
    bt_span *stages = to->layout.stages;
    *to = *from;
    to->layout.stages =
        memcpy(stages, from->layout.stages, (size_t)from->layout.stage_count * sizeof *stages);
}

uint64_t bt_candidate_hash(const bt_candidate *candidate, bool exact)
{
    const bt_layout *layout = &candidate->layout;
    const bt_order *order = &layout->order;
    uint64_t hash = bt_random((uint64_t)candidate->terrain,
                              2 * (uint64_t)layout->stage_count + order->patterned);
    if (exact)
        hash = bt_hash(
            hash, (const float[]){order->pace, order->window, order->patience, order->generosity},
            4 * sizeof(float));
    for (int s = 0; s < layout->stage_count; s++) {
        const bt_span *span = &layout->stages[s];
        uint64_t team = (uint64_t)span->devices[0] << 40 | (uint64_t)span->width << 20 |
                        (uint64_t)span->devices[span->width - 1];
        hash = bt_random(hash ^ team, exact ? 2 * (uint64_t)span->end + span->recompute : 0);
    }
    return hash;
}

bool bt_workbench_init(bt_workbench *bench, const bt_space *space)
{
    *bench = (bt_workbench){.space = space};
    if (!bt_pipeline_init(&bench->pipeline, space->rules.problem))
        return false;
    bt_arena *arena = &bench->pipeline.arena;
    bench->shares = BT_NEW(arena, double, space->max_stages);
    bench->owed = BT_NEW(arena, double, space->device_count);
    bench->seen = BT_NEW(arena, uint64_t, SEEN_SLOTS);
    return bt_candidate_init(&bench->current, arena, space) &&
           bt_candidate_init(&bench->trial, arena, space) &&
           bt_candidate_init(&bench->spare, arena, space) && !arena->failed;
}

void bt_workbench_free(bt_workbench *bench)
{
    bt_arena_free(&bench->pipeline.arena);
    bt_arena_free(&bench->simulator.arena);
}

/* A smooth stand-in for log2 that needs no library, whose results differ between systems. */
static double doublings(int count)
{
    int whole = 31 - __builtin_clz((unsigned)count);
    return whole + (double)count / (1 << whole) - 1;
}

static double toll(const bt_pipeline *p, const bt_layout *layout)
{
    int odd = 0;
    for (int s = 0; s < p->stage_count; s++) {
        const bt_span *span = &layout->stages[s];
        bool jumps =
            s && p->stages[s].group == s && span->devices != span[-1].devices + span[-1].width;
        odd += jumps + !p->stages[s].even + span->recompute;
    }
    return 1 + stage_toll * doublings(p->stage_count) + oddity_toll * doublings(1 + odd) +
           batch_toll * doublings(p->chain->micro_batches);
}

/* On a CPU cluster every message is a chance to be late, and memory is the caches' too. So a plan
 * for baton's own runtime must gain more to be worth another stage on a device, or twice the
 * memory. */
static double native_caution(const bt_pipeline *p)
{
    double footprint = 0;
    int crowded = 0;
    for (int d = 0; d < p->problem->cluster->device_count; d++) {
        const bt_device_cost *device = &p->devices[d];
        double bytes = device->weight_bytes + device->buffer_bytes + device->transient;
        for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous)
            bytes += bt_charge(&p->stages[p->replicas[r].stage]) *
                     bt_min(p->replicas[r].window, ceil(bt_steady_window(p, &p->replicas[r])));
        footprint = bt_max(footprint, bytes);
        crowded = BT_MAX(crowded, device->stage_count);
    }

    return (1 + native_stage_toll * (crowded - 1)) *
           (1 + native_memory_toll * doublings(1 + (int)bt_min(footprint / 1e6, 1e9)));
}

static double caution(const bt_pipeline *p)
{
    double bulk = (double)p->stage_count * p->chain->micro_batches / BULKY;
    return (1 + bulk_toll * bt_max(0, bulk - 1)) *
           (p->problem->profile->native ? native_caution(p) : 1);
}

static double score_of(const bt_candidate *candidate, double seconds, double pressure,
                       double shortfall)
{
    if (shortfall > 0)
        return BT_UNFIT_SCORE * (2 + shortfall);
    return (seconds + pressure_weight * (pressure - seconds) + 1e-12) * candidate->toll;
}

void bt_rate(bt_workbench *bench, bt_candidate *candidate)
{
    bt_pipeline *pipeline = &bench->pipeline;
    candidate->estimate_score = candidate->score = candidate->seconds = INFINITY;
    if (!bt_pipeline_build(pipeline, &candidate->layout)) {
        bench->failed = true;
        return;
    }
    bench->effort += 6 * pipeline->stage_count + 2 * pipeline->replica_count + pipeline->port_count;
    if (!bt_rules_admit(&bench->space->rules, pipeline))
        return;
    candidate->caution = caution(pipeline);
    candidate->toll = candidate->caution * toll(pipeline, &candidate->layout);
    bt_estimate estimate = bt_pipeline_estimate(pipeline);
    candidate->estimate_score =
        score_of(candidate, estimate.seconds, estimate.pressure, estimate.shortfall);
    candidate->worst_device = estimate.worst_device;
}

void bt_rate_by_simulation(bt_workbench *bench, bt_candidate *candidate, double limit)
{
    if (candidate->estimate_score == INFINITY)
        return;
    bt_run run = {.give_up = limit / candidate->toll * (1 + pressure_weight / 4),
                  .bucket_share = 1.0 / 48};
    bt_outcome outcome;
    if (!bt_simulate(&outcome, &bench->simulator, &bench->pipeline, &run)) {
        bench->failed = true;
        return;
    }
    bench->effort += EVENT_EFFORT * outcome.events;
    candidate->seconds = outcome.seconds;
    candidate->score = score_of(candidate, outcome.seconds, outcome.pressure, outcome.shortfall);
}

int64_t bt_simulation_effort(const bt_candidate *candidate)
{
    const bt_layout *layout = &candidate->layout;
    return (int64_t)EVENT_EFFORT * 4 * layout->stage_count * layout->chain->micro_batches;
}

/* Makes the trial a neighbour of the current candidate, and rates it. */
static bool propose(bt_workbench *bench, bt_dice *dice)
{
    bench->effort += 2;
    bt_candidate_copy(&bench->trial, &bench->current);
    for (int moves = bt_roll(dice, 4) ? 1 : 2; moves; moves--)
        if (!bt_make_move(bench->space, &bench->trial, dice))
            return false;
    bt_rate(bench, &bench->trial);
    return bench->trial.estimate_score < INFINITY;
}

static void accept(bt_workbench *bench)
{
    bt_candidate previous = bench->current;
    bench->current = bench->trial;
    bench->trial = previous;
}

/* How much worse a step may be: a little at first, to get out of dips, and nothing at the end. */
static double leeway(const bt_workbench *bench, int64_t stop, int64_t effort, double most)
{
    return 1 + most * (double)(stop - bench->effort) / (double)effort;
}

void bt_descend(bt_workbench *bench, bt_candidate *best, uint64_t key, int64_t effort)
{
    bt_dice dice = {key, 0};
    bt_candidate_copy(&bench->current, best);
    for (int64_t stop = bench->effort + effort; bench->effort < stop && !bench->failed;) {
        double limit = bench->current.estimate_score * leeway(bench, stop, effort, 0.006);
        if (!propose(bench, &dice) || bench->trial.estimate_score > limit)
            continue;
        accept(bench);
        if (bench->current.estimate_score < best->estimate_score)
            bt_candidate_copy(best, &bench->current);
    }
}

static bool propose_order(bt_workbench *bench, bt_dice *dice)
{
    bt_candidate_copy(&bench->trial, &bench->current);
    bt_order *order = &bench->trial.layout.order;
    *order = bt_order_with(order->schedule, bt_roll(dice, bt_setting_count));
    bt_rate(bench, &bench->trial);
    return bench->trial.estimate_score < INFINITY;
}

/* Remembers a candidate, and says whether it was new. */
static bool first_visit(bt_workbench *bench, const bt_candidate *candidate)
{
    uint64_t hash = bt_candidate_hash(candidate, true), *slot = &bench->seen[hash % SEEN_SLOTS];
    bool is_new = *slot != hash;
    *slot = hash;
    return is_new;
}

void bt_refine(bt_workbench *bench, bt_candidate *best, uint64_t key, int64_t effort)
{
    bt_dice dice = {key, 0};
    bt_candidate *current = &bench->current, *trial = &bench->trial;
    memset(bench->seen, 0, SEEN_SLOTS * sizeof *bench->seen);
    best->freedom = bt_full_freedom(&bench->space->rules);
    bt_candidate_copy(current, best);
    first_visit(bench, current);
    for (int64_t stop = bench->effort + effort; bench->effort < stop && !bench->failed;) {
        bool reorder = current->layout.order.schedule->greedy && !bt_roll(&dice, 60);
        if (!(reorder ? propose_order(bench, &dice) : propose(bench, &dice)))
            continue;
        /* A move must have a chance: the simulation will not be much nearer its estimate. */
        double gap = bt_max(0, current->score - current->estimate_score);
        if ((!reorder && trial->estimate_score > current->estimate_score * 1.001 + 0.4 * gap) ||
            !first_visit(bench, trial))
            continue;
        double limit = current->score * leeway(bench, stop, effort, 0.002);
        bt_rate_by_simulation(bench, trial, limit);
        if (trial->score > limit)
            continue;
        accept(bench);
        if (current->score < best->score)
            bt_candidate_copy(best, current);
    }
}

void bt_simplify(bt_workbench *bench, bt_candidate *best, double seconds, uint64_t key,
                 int64_t effort)
{
    enum { TRIES = 48 };
    bt_dice dice = {key, 0};
    bt_candidate *simpler = &bench->spare;
    for (int64_t stop = bench->effort + effort;
         bench->effort < stop && !bench->failed && best->layout.stage_count > 1;) {
        bench->effort += 2;
        bt_candidate_copy(simpler, best);
        if (!bt_drop_stage(bench->space, simpler, &dice))
            continue;
        simpler->stage_limit = simpler->layout.stage_count;
        bt_rate(bench, simpler);
        double hopeful = best->estimate_score * seconds / bt_compared_seconds(best);
        if (simpler->estimate_score > hopeful && simpler->estimate_score < INFINITY)
            bt_descend(bench, simpler, bt_random(key, dice.index), effort / TRIES);
        if (simpler->estimate_score > hopeful)
            continue;
        bt_rate(bench, simpler);
        bt_rate_by_simulation(bench, simpler, seconds / simpler->caution * simpler->toll);
        if (bt_compared_seconds(simpler) <= seconds)
            bt_candidate_copy(best, simpler);
    }
}
