/* The search from seeds to a ranking: many candidates get a little effort, and few get much. */
#include "planner/search/search.h"

#include <omp.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/random.h"

enum {
    MAX_THREADS = 16,
    LARGE_CLUSTER = 64,
    UNIT = 400000,
    TOTAL_BUDGET = 140000000,     /* no round of refining begins beyond it */
    SIMULATION_BUDGET = 60000000, /* for the finalists, and half as much for their orders */
    RECIPE_SEEDS = 40,
    PLAIN_WALKERS = 6,
    FINALISTS = 16,
    KEPT_SEEDS =
        4, /* are also simulated as they are, in case the estimate leads their walks astray */
    FAVOURED_GROUNDS = 2, /* pairs of terrain and placement that get the costlier seeds */
    PARTITION_CUTS = 56,
    PARTITION_UNITS = 32,
};

/* Of two plans this close, the one with fewer stages is taken. */
static const double simplicity_margin = 0.005;

static const struct {
    double sync, traffic;
} partition_weights[] = {{1, 1.25}, {0.25, 2}};
enum { PARTITION_RUNS = FAVOURED_GROUNDS * BT_COUNT(partition_weights), SEEDS_PER_PARTITION = 2 };

enum {
    POOL_SIZE = RECIPE_SEEDS + PARTITION_RUNS * SEEDS_PER_PARTITION + PLAIN_WALKERS + KEPT_SEEDS
};

typedef struct search {
    bt_arena *arena;
    bt_space *space;
    bt_workbench benches[MAX_THREADS];
    int threads;
    int64_t unit; /* of the effort that a round gets */
    double bound;
    double tolerable; /* the longest step that fewer stages make up for */

    bt_recipes recipes;
    bt_recipe favoured[FAVOURED_GROUNDS];
    int favoured_count;
    bt_candidate *pool;
    int count;

    /* What the current round does with each item. */
    int round;
    int64_t effort;
} search;

typedef void job(search *s, bt_workbench *bench, int item);

static void run_jobs(search *s, job *work, int first, int end)
{
    s->round++;
#pragma omp parallel for schedule(dynamic, 1 + (end - first) / 64) num_threads(s->threads)
    for (int item = first; item < end; item++)
        work(s, &s->benches[omp_get_thread_num()], item);
}

static void rate_recipe(search *s, bt_workbench *bench, int item)
{
    bt_follow_recipe(bench, &bench->current, &s->recipes.items[item]);
    s->recipes.items[item].score = bench->current.estimate_score;
    s->recipes.items[item].hash = bt_candidate_hash(&bench->current, false);
    s->recipes.items[item].number = item;
}

static int compare_recipes(const void *left, const void *right)
{
    const bt_recipe *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score ? -1 : 1) : a->number - b->number;
}

static void rate_recipes(search *s, int first)
{
    run_jobs(s, rate_recipe, first, s->recipes.count);
    if (s->recipes.count)
        qsort(s->recipes.items, (size_t)s->recipes.count, sizeof(bt_recipe), compare_recipes);
}

static void choose_favoured(search *s)
{
    s->favoured_count = 0;
    for (int i = 0; i < s->recipes.count && s->favoured_count < FAVOURED_GROUNDS; i++) {
        const bt_recipe *recipe = &s->recipes.items[i];
        /* Data parallelism says nothing about the ground that it stands on. */
        bool skip = recipe->main.groups == 1 && s->space->device_count > 1;
        for (int f = 0; f < s->favoured_count; f++)
            skip |= s->favoured[f].terrain == recipe->terrain &&
                    s->favoured[f].placement == recipe->placement;
        if (!skip)
            s->favoured[s->favoured_count++] = *recipe;
    }
    if (!s->favoured_count)
        s->favoured[s->favoured_count++] = (bt_recipe){0};
}

bt_partition bt_pose_partition(bt_arena *arena, const bt_space *space, int terrain, int placement)
{
    const baton_plan_options *options = &space->rules.problem->options;
    bt_partition dp = {.rules = &space->rules,
                       .terrain = &space->terrains[terrain],
                       .cuts = space->terrains[terrain].spots,
                       .devices = space->placements[placement].devices,
                       .device_count = space->device_count,
                       .units = BT_MIN(space->device_count, PARTITION_UNITS),
                       .sync_weight = partition_weights[0].sync,
                       .traffic_weight = partition_weights[0].traffic};
    if (options->straight)
        dp.device_count = dp.units;
    if (dp.cuts.count > PARTITION_CUTS + 8)
        dp.cuts = bt_thin_cuts(arena, dp.terrain, dp.cuts, PARTITION_CUTS);
    if (options->stages > dp.units || dp.cuts.count > 4 * PARTITION_CUTS)
        dp.units = 0;
    return dp;
}

/* Seeds from the dynamic program: on all devices, and on the number that it finds best. */
static void seed_by_partition(search *s, bt_workbench *bench, int item)
{
    const bt_recipe *ground = &s->favoured[item / BT_COUNT(partition_weights)];
    bt_candidate *seeds = &s->pool[SEEDS_PER_PARTITION * item];
    bt_arena arena = {0};
    bt_partition dp = bt_pose_partition(&arena, s->space, ground->terrain, ground->placement);
    dp.sync_weight = partition_weights[item % BT_COUNT(partition_weights)].sync;
    dp.traffic_weight = partition_weights[item % BT_COUNT(partition_weights)].traffic;
    bool solved = !arena.failed && dp.units && bt_partition_solve(&dp, &arena);
    int last = dp.cuts.count - 1, units[SEEDS_PER_PARTITION] = {dp.units, 1};
    for (int fewer = 2; solved && fewer < dp.units; fewer++)
        if (bt_partition_cost(&dp, last, fewer) < bt_partition_cost(&dp, last, units[1]))
            units[1] = fewer;
    for (int i = 0; solved && i < SEEDS_PER_PARTITION; i++) {
        bt_layout *layout = &seeds[i].layout;
        bt_start_candidate(s->space, &seeds[i], ground->terrain, ground->placement,
                           bt_schedule_for(&s->space->rules, BT_SHAPE_LINE));
        layout->stage_count =
            bt_partition_stages(layout->stages, s->space->max_stages, &dp, units[i]);
        if (layout->stage_count)
            bt_rate_seed(bench, &seeds[i]);
    }
    bench->failed |= arena.failed;
    bt_arena_free(&arena);
}

/* Whether a recipe adds something to those taken: it is one of the first `limit` of its family,
 * and of the first three with its numbers of groups and stages. */
static bool is_novel(const bt_recipe *recipe, const bt_recipe *const *taken, int count, int limit)
{
    int kin = 0, family = 0;
    for (int t = 0; t < count; t++) {
        if (taken[t]->hash == recipe->hash)
            return false;
        family += bt_recipe_family(taken[t]) == bt_recipe_family(recipe);
        kin += taken[t]->main.groups == recipe->main.groups &&
               taken[t]->extra.groups == recipe->extra.groups &&
               taken[t]->main.stages == recipe->main.stages;
    }
    return recipe->score < INFINITY && family < limit && (kin < 3 || family == 0);
}

/* Takes the best few recipes of every family, then the best of any. */
static void seed_by_recipes(search *s)
{
    const int limits[] = {3, RECIPE_SEEDS};
    const bt_recipe *taken[RECIPE_SEEDS];
    int count = 0;
    for (int pass = 0; pass < BT_COUNT(limits); pass++)
        for (int i = 0; i < s->recipes.count && count < RECIPE_SEEDS; i++)
            if (is_novel(&s->recipes.items[i], taken, count, limits[pass]))
                taken[count++] = &s->recipes.items[i];
    for (int t = 0; t < count; t++)
        bt_follow_recipe(&s->benches[0], &s->pool[s->count++], taken[t]);
}

/* Lists the plain recipes for the most promising terrains, or for all if none promises anything. */
static void list_plain_recipes(search *s)
{
    const bt_space *space = s->space;
    double best = s->recipes.count ? s->recipes.items[0].score : INFINITY;
    int wanted = space->device_count > LARGE_CLUSTER ? 2 : 4, rated = s->recipes.count;
    bool *chosen = BT_NEW(s->arena, bool, space->terrain_count);
    for (int i = 0; chosen && wanted && i < rated; i++) {
        wanted -= !chosen[s->recipes.items[i].terrain];
        chosen[s->recipes.items[i].terrain] = true;
    }
    s->recipes = (bt_recipes){0};
    for (int t = 0; chosen && t < space->terrain_count; t++)
        for (int p = 0; (chosen[t] || best == INFINITY) && p < space->placement_count; p++)
            bt_list_plain_recipes(&s->recipes, s->arena, space, t, p, 1.2 * best);
}

static void sow(search *s)
{
    const bt_space *space = s->space;
    s->recipes = (bt_recipes){0};
    for (int t = 0; t < space->terrain_count; t++)
        bt_list_first_recipes(&s->recipes, s->arena, space, t);
    rate_recipes(s, 0);
    list_plain_recipes(s);
    rate_recipes(s, 0);
    choose_favoured(s);
    int plain = s->recipes.count, most = 200 + 20000 / space->device_count;
    for (int f = 0; f < s->favoured_count; f++)
        bt_list_mixed_recipes(&s->recipes, s->arena, space, s->favoured[f].terrain,
                              s->favoured[f].placement, most);
    rate_recipes(s, plain);

    int partitions = s->favoured_count * BT_COUNT(partition_weights);
    run_jobs(s, seed_by_partition, 0, partitions);
    s->count = partitions * SEEDS_PER_PARTITION;
    seed_by_recipes(s);
}

static bool is_before(const bt_candidate *a, const bt_candidate *b)
{
    return a->score != b->score ? a->score < b->score : a->estimate_score < b->estimate_score;
}

/* Sorts the pool, simulated candidates first, and drops repeats and those that break a rule. */
static void rank(search *s, bool exact)
{
    int kept = 0;
    for (int i = 1; i < s->count; i++)
        for (int at = i; at && is_before(&s->pool[at], &s->pool[at - 1]); at--)
            BT_SWAP(s->pool[at], s->pool[at - 1]);
    uint64_t hashes[POOL_SIZE];
    for (int i = 0; i < s->count && s->pool[i].estimate_score < INFINITY; i++) {
        hashes[kept] = bt_candidate_hash(&s->pool[i], exact);
        int earlier = 0;
        while (hashes[earlier] != hashes[kept])
            earlier++;
        if (earlier < kept)
            continue;
        BT_SWAP(s->pool[kept], s->pool[i]);
        kept++;
    }
    s->count = kept;
}

static uint64_t walk_key(const search *s, int item)
{
    return bt_random((uint64_t)s->round + 1000 * (uint64_t)0, (uint64_t)item);
}

static void descend(search *s, bt_workbench *bench, int item)
{
    bt_descend(bench, &s->pool[item], walk_key(s, item), s->effort);
}

static void simulate(search *s, bt_workbench *bench, int item)
{
    bt_candidate *candidate = &s->pool[item];

    bt_rate(bench, candidate);
    bt_rate_by_simulation(bench, candidate, 0);
}

static void reorder(search *s, bt_workbench *bench, int item)
{
    bt_candidate *candidate = &s->pool[item];
    const bt_schedule *schedule = candidate->layout.order.schedule;
    int own = candidate->layout.order.patterned ? BT_PATTERNED_SETTING : 0;
    for (int i = 1;
         schedule->greedy && i < 6 && (i - 1) * bt_simulation_effort(candidate) < s->effort; i++) {
        bt_candidate_copy(&bench->trial, candidate);
        bench->trial.layout.order = bt_order_with(schedule, i == own ? 0 : i);
        bt_rate(bench, &bench->trial);
        bt_rate_by_simulation(bench, &bench->trial, candidate->score);
        if (bench->trial.score < candidate->score)
            bt_candidate_copy(candidate, &bench->trial);
    }
}

static void refine(search *s, bt_workbench *bench, int item)
{
    if (s->pool[item].score < INFINITY && bt_simulation_effort(&s->pool[item]) < s->effort)
        bt_refine(bench, &s->pool[item], walk_key(s, item), s->effort);
}

static void simplify(search *s, bt_workbench *bench, int item)
{
    if (bt_compared_seconds(&s->pool[item]) <= s->tolerable &&
        bt_simulation_effort(&s->pool[item]) < 8 * s->effort)
        bt_simplify(bench, &s->pool[item], s->tolerable, walk_key(s, item), s->effort);
}

/* Shares `effort` among the first `walkers` candidates, and ranks the pool again. */
static void run_round(search *s, job *work, int walkers, int64_t effort)
{
    walkers = BT_MIN(walkers, s->count);
    s->effort = effort / BT_MAX(walkers, 1) + 1;
    run_jobs(s, work, 0, walkers);
    rank(s, false);
}

static void move_forward(search *s, int from, int to)
{
    for (; from > to; from--)
        BT_SWAP(s->pool[from], s->pool[from - 1]);
}

/* The estimate flatters intricate layouts, and some families more than others. So the best
 * candidate is followed by the best of each other family and by those with far fewer stages, as
 * long as they are not hopeless. */
static void promote_variety(search *s)
{
    for (int i = 1, next = 1; i < s->count && next < 2 * FINALISTS / 3; i++) {
        const bt_candidate *candidate = &s->pool[i];
        bool new_family = true, simpler = true;
        for (int taken = 0; taken < next; taken++) {
            new_family &= s->pool[taken].family != candidate->family;
            simpler &= 4 * candidate->layout.stage_count <= 3 * s->pool[taken].layout.stage_count;
        }
        if ((new_family || simpler) && candidate->estimate_score < 1.4 * s->pool[0].estimate_score)
            move_forward(s, i, next++);
    }
}

static double fastest(const search *s)
{
    double seconds = INFINITY;
    for (int i = 0; i < s->count && s->pool[i].score < BT_UNFIT_SCORE; i++)
        seconds = bt_min(seconds, bt_compared_seconds(&s->pool[i]));
    return seconds;
}

/* Adds copies of the best seeds of one stage a device, which are to stay so. */
static void add_plain_walkers(search *s)
{
    int seeds = s->count;
    for (int i = 0; !s->space->rules.shapes && i < seeds && s->count < seeds + PLAIN_WALKERS; i++) {
        const bt_candidate *seed = &s->pool[i];
        if (seed->family != BT_FAMILY_PARTITION &&
            seed->family != BT_FAMILY_SWEEPS + 2 * BT_SHAPE_LINE)
            continue;
        bt_candidate *copy = &s->pool[s->count++];
        bt_candidate_copy(copy, seed);
        copy->family = BT_FAMILY_PLAIN;
        copy->freedom = BT_MOVE_WIDTHS;
    }
}

/* Copies the best seed, and each next best with far fewer stages, to the end of the pool. */
static int keep_seeds(search *s)
{
    bt_candidate *kept = &s->pool[POOL_SIZE - KEPT_SEEDS];
    int count = 0;
    for (int i = 0; i < s->count && count < KEPT_SEEDS; i++)
        if (!count || 4 * s->pool[i].layout.stage_count <= 3 * kept[count - 1].layout.stage_count)
            bt_candidate_copy(&kept[count++], &s->pool[i]);
    return count;
}

/* Moves to the front those of the first `most` candidates that can be simulated with this effort,
 * and counts them. The first two always can; no other takes more than half of what is left. */
static int afford(search *s, int most, int64_t effort)
{
    int count = 0;
    most = BT_MIN(most, s->count);
    for (int i = 0; i < most; i++) {
        int64_t cost = bt_simulation_effort(&s->pool[i]);
        if (i >= 2 && cost > effort / 2)
            continue;
        effort -= cost;
        BT_SWAP(s->pool[count], s->pool[i]);
        count++;
    }
    return count;
}

static int64_t effort_spent(const search *s)
{
    int64_t effort = 0;
    for (int t = 0; t < s->threads; t++)
        effort += s->benches[t].effort;
    return effort;
}

static void improve(search *s, bool fit_only)
{
    /* Each round of refining is for plans that may still be this far from the best. */
    static const struct {
        double gap;
        int walkers, effort;
    } refinements[] = {{0.005, 4, 1}, {0.02, 2, 1}, {0.04, 8, 4},
                       {0.04, 2, 3},  {0.08, 4, 4}, {0.08, 2, 4}};
    int64_t unit = s->unit;
    int kept = keep_seeds(s);
    add_plain_walkers(s);
    run_round(s, descend, s->count, unit * 2);
    promote_variety(s);
    run_round(s, descend, FINALISTS, unit * 2);
    promote_variety(s);
    s->count = BT_MIN(s->count, FINALISTS);
    for (int i = 0; i < kept; i++, s->count++)
        BT_SWAP(s->pool[s->count], s->pool[POOL_SIZE - KEPT_SEEDS + i]);
    run_round(s, simulate, afford(s, s->count, SIMULATION_BUDGET), 0);
    run_round(s, reorder, afford(s, 4, SIMULATION_BUDGET / 10), SIMULATION_BUDGET / 2);
    for (int i = 0; i < BT_COUNT(refinements) && effort_spent(s) < TOTAL_BUDGET; i++) {
        if (fit_only ? fastest(s) < INFINITY || i
                     : s->count && s->pool[0].score < BT_UNFIT_SCORE &&
                           s->pool[0].seconds <= s->bound * (1 + refinements[i].gap))
            break;
        run_round(s, refine, refinements[i].walkers, unit * refinements[i].effort * 2);
    }
}

/* Puts first the candidate with the fewest stages among those that are fast enough, and the others
 * by time. */
static void sort_by_simplicity(search *s)
{
    while (s->count > 1 && s->pool[s->count - 1].score >= BT_UNFIT_SCORE)
        s->count--;
    for (int i = 1; i < s->count; i++)
        for (int at = i;
             at && bt_compared_seconds(&s->pool[at]) < bt_compared_seconds(&s->pool[at - 1]); at--)
            BT_SWAP(s->pool[at], s->pool[at - 1]);
    int chosen = 0;
    for (int i = 1; i < s->count && bt_compared_seconds(&s->pool[i]) <= s->tolerable; i++)
        if (s->pool[i].layout.stage_count < s->pool[chosen].layout.stage_count ||
            (s->pool[i].layout.stage_count == s->pool[chosen].layout.stage_count &&
             s->pool[i].score < s->pool[chosen].score))
            chosen = i;
    move_forward(s, chosen, 0);
}

static void choose(search *s)
{
    s->tolerable = fastest(s) * (1 + simplicity_margin);
    sort_by_simplicity(s);
    if (s->tolerable < INFINITY && !s->space->rules.problem->options.stages) {
        run_round(s, simplify, 2, s->unit);
        s->tolerable = bt_min(s->tolerable, fastest(s) * (1 + simplicity_margin));
        sort_by_simplicity(s);
    }
}

/* Small problems need less, and on large clusters each move costs more. */
static int64_t effort_unit(const bt_space *space)
{
    int64_t choices = (int64_t)(space->terrains[0].spots.count - 1) * (space->device_count - 1);
    return UNIT * BT_MIN(choices + 2, 100) / 100 * BT_MIN(BT_MAX(1, space->device_count / 32), 6);
}

static bool prepare(search *s)
{

    s->pool = BT_NEW(s->arena, bt_candidate, POOL_SIZE);
    bool ready = s->pool;
    for (int i = 0; ready && i < POOL_SIZE; i++)
        ready = bt_candidate_init(&s->pool[i], s->arena, s->space);
    for (int t = 0; ready && t < s->threads; t++)
        ready = bt_workbench_init(&s->benches[t], s->space);
    return ready;
}

static bool finish(search *s)
{
    bt_workbench *bench = &s->benches[0];
    bt_layout *layout = &s->pool[0].layout;
    return bt_choose_order(layout, s->space->rules.schedules, &bench->pipeline,
                           &bench->simulator) &&
           bt_tidy_devices(bench, s->arena, layout);
}

static bool run_search(search *s, bool fit_only)
{
    if (!prepare(s))
        return false;
    sow(s);
    rank(s, true);
    for (unsigned *shapes = &s->space->rules.shapes; !s->count && *shapes;) {
        *shapes = *shapes == BT_ALL_SHAPES ? 0 : BT_ALL_SHAPES;
        sow(s);
        rank(s, true);
    }
    improve(s, fit_only);
    if (!fit_only)
        choose(s);
    bool failed = s->arena->failed || (s->count && !fit_only && !finish(s));
    for (int t = 0; t < s->threads; t++)
        failed |= s->benches[t].failed;
    return !failed;
}

baton_status bt_rank_layouts(bt_ranking *out, const bt_problem *problem, bool fit_only,
                             baton_error *err)
{
    *out = (bt_ranking){0};
    baton_status status = bt_space_init(&out->space, &out->arena, problem, err);
    search *s = BT_NEW(&out->arena, search, 1);
    if (status != BATON_OK || !s)
        return status != BATON_OK ? status : bt_fail_memory(err);
    s->arena = &out->arena;
    s->space = &out->space;
    s->unit = effort_unit(&out->space);
    s->threads = BT_MIN(omp_get_max_threads(), MAX_THREADS);
    status = bt_lower_bound(&s->bound, problem, err);
    if (status == BATON_OK && !run_search(s, fit_only))
        status = bt_fail_memory(err);
    for (int t = 0; t < s->threads; t++)
        bt_workbench_free(&s->benches[t]);
    out->ranked = s->pool;
    out->count = s->count;
    if (status == BATON_OK && !s->count)
        return bt_fail_input(err, "found no plan that meets all the constraints on %d device%s",
                             out->space.device_count, out->space.device_count == 1 ? "" : "s");
    return status;
}
