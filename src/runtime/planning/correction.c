#include "runtime/planning/correction.h"

#include <math.h>

#include "base/common.h"
#include "base/quantile.h"
#include "planner/calibrate.h"
#include "planner/price.h"
#include "planner/timeline.h"
#include "runtime/measure/speeds.h"

/* A figure is the median of so many measurements. It shrugs off two odd ones, and follows a change
 * with the third. */
enum { WINDOW = 5 };
/* What is left of a forecast's miss after another step. */
#define MISS_DECAY 0.9
/* The least weight of a new measurement in a column's factor; low, since layers do not change. */
#define LEAST_WEIGHT 0.1
/* Rounds of fitting speeds and factors in turn. Later measurements go on from there. */
enum { TURNS = 4 };
/* A rank learns of a network's progress once a millisecond. */
#define SHORTEST_METERED 0.02
/* Messages also wait for each other and for a core, which the model prices by itself. So a probe's
 * rate stays until they show one that is off by this factor. */
#define LINK_NOISE 1.5
/* The share of its passes that a rank is off its core. Its own side threads take a few percent. */
#define CONTESTED_SHARE 0.15

typedef struct {
    double values[WINDOW];
    int64_t count;
} series;

struct bt_correction {
    bt_arena arena;
    bt_correction_setting setting;
    int ranks, columns;
    baton_profile *first_profile, *profile;
    baton_cluster *first_cluster, *cluster;
    const baton_plan *plan;
    double *expected; /* [rank, column]: seconds a step, by the first figures */

    double *factors; /* by column */
    series pace;     /* the quickest rank's slowness at the start, which is the profile's error */
    series *slowness, *rates, steps;     /* by rank; by host */
    series off_core;                     /* the largest share of a rank's passes */
    double median_misses, latest_misses; /* of these two as forecasts of the next step */
    int64_t added;
    bool was_cold;
    bt_calibration calibration;
    double step_seconds;

    double *measured;             /* as `expected`, for micro-batches of the profile's length */
    double *trial, *rank_figures; /* by column; by rank */
};

static void push(series *s, double value)
{
    s->values[s->count++ % WINDOW] = value;
}

static double median_or(series s, double fallback)
{
    return s.count ? bt_quantile(s.values, (int)BT_MIN(s.count, WINDOW), 0.5) : fallback;
}

static double *row(const bt_correction *c, double *table, int rank)
{
    return table + (size_t)rank * c->columns;
}

static const bt_timing *timing_of(const bt_correction *c, const bt_measured_steps *m, int rank)
{
    return (const bt_timing *)((const char *)m->timings +
                               rank * bt_timing_bytes(c->setting.kind_count));
}

baton_status bt_correction_create(bt_correction **out, const bt_correction_setting *setting,
                                  const baton_profile *profile, const baton_cluster *cluster,
                                  baton_error *err)
{
    bt_arena arena = {0};
    int ranks = cluster->device_count, columns = bt_pass_column(setting->kind_count, 0);
    bt_correction filled = {
        .setting = *setting,
        .ranks = ranks,
        .columns = columns,
        .expected = BT_NEW(&arena, double, (size_t)ranks *columns),
        .factors = BT_NEW(&arena, double, columns),
        .slowness = BT_NEW(&arena, series, ranks),
        .rates = BT_NEW(&arena, series, cluster->host_count),
        .calibration = bt_no_calibration,
        .measured = BT_NEW(&arena, double, (size_t)ranks *columns),
        .trial = BT_NEW(&arena, double, columns),
        .rank_figures = BT_NEW(&arena, double, ranks),
    };
    bt_correction *c = *out = arena.failed ? NULL : BT_NEW(&arena, bt_correction, 1);
    if (!c) {
        bt_arena_free(&arena);
        return bt_fail_memory(err);
    }
    *c = filled;
    c->arena = arena;
    for (int column = 0; column < columns; column++)
        c->factors[column] = 1;
    c->first_profile = bt_profile_copy(profile);
    c->profile = bt_profile_copy(profile);
    c->first_cluster = bt_cluster_copy(cluster);
    c->cluster = bt_cluster_copy(cluster);
    if (c->first_profile && c->profile && c->first_cluster && c->cluster)
        return BATON_OK;
    bt_correction_free(c);
    *out = NULL;
    return bt_fail_memory(err);
}

void bt_correction_free(bt_correction *c)
{
    if (!c)
        return;
    baton_profile_free(c->first_profile);
    baton_profile_free(c->profile);
    baton_cluster_free(c->first_cluster);
    baton_cluster_free(c->cluster);
    bt_arena_free(&c->arena);
}

static void expect_node(bt_correction *c, int node, const bt_stage *stage, int rank, int forwards)
{
    bt_node_cost cost = bt_profile_cost(c->first_profile, node, c->plan->micro_batch);
    double *seconds = row(c, c->expected, rank) + bt_pass_column(c->setting.kinds[node], 0);
    double turns = forwards / c->first_cluster->devices[rank].speed;
    seconds[0] += turns * cost.forward * (1 + stage->recompute);
    seconds[1] += turns * cost.backward_input;
    seconds[2] += turns * cost.backward_weight;
}

static void expect_passes(bt_correction *c, int rank, const int *stage_of, int *forwards)
{
    const bt_program *program = &c->plan->programs[rank];
    memset(forwards, 0, (size_t)c->plan->stage_count * sizeof *forwards);
    for (int i = 0; i < program->pass_count; i++)
        forwards[program->passes[i].stage] += program->passes[i].kind == BT_FORWARD;
    for (int node = 0; node < c->profile->node_count; node++)
        if (forwards[stage_of[node]])
            expect_node(c, node, &c->plan->stages[stage_of[node]], rank, forwards[stage_of[node]]);
}

static baton_status predict(bt_correction *c, baton_error *err)
{
    bt_forecast forecast;
    baton_status status =
        bt_plan_forecast(&forecast, c->plan, c->profile, c->cluster, NULL, NULL, err);
    if (status == BATON_OK)
        c->step_seconds = forecast.seconds;
    return status;
}

baton_status bt_correction_follow(bt_correction *c, const baton_plan *plan, baton_error *err)
{
    bt_timeline timeline;
    c->plan = plan;
    c->steps.count = 0;
    memset(c->expected, 0, (size_t)c->ranks * c->columns * sizeof *c->expected);
    baton_status status =
        bt_plan_timeline(&timeline, plan, c->first_profile, c->first_cluster, err);
    int *stage_of = BT_NEW(&timeline.arena, int, c->profile->node_count);
    int *forwards = BT_NEW(&timeline.arena, int, plan->stage_count);
    if (status == BATON_OK)
        status = stage_of && forwards ? bt_plan_locate(stage_of, plan, c->profile, c->ranks, err)
                                      : bt_fail_memory(err);
    for (int i = 0; status == BATON_OK && i < timeline.event_count; i++) {
        const bt_event *event = &timeline.events[i];
        if (event->kind == BT_EVENT_UPDATE)
            row(c, c->expected, event->device)[BT_UPDATE_COLUMN] += event->end - event->start;
    }
    for (int rank = 0; status == BATON_OK && rank < c->ranks; rank++)
        expect_passes(c, rank, stage_of, forwards);
    bt_timeline_free(&timeline);
    return status == BATON_OK ? predict(c, err) : status;
}

/* A rank that happened to get long samples is not slow. */
static void take_passes(bt_correction *c, const bt_measured_steps *m)
{
    for (int rank = 0; rank < c->ranks; rank++) {
        const bt_timing *timing = timing_of(c, m, rank);
        double usual = c->setting.positions * c->plan->programs[rank].pass_count;
        double steps = usual > 0 && timing->positions > 0 ? timing->positions / usual : m->steps;
        for (int column = 0; column < c->columns; column++)
            row(c, c->measured, rank)[column] =
                timing->seconds[column] / (column == BT_UPDATE_COLUMN ? m->steps : steps);
    }
}

/* Leaves in `rank_figures` each rank's slowness under these factors; 0 for one without passes. */
static void fit_ranks(bt_correction *c, const double *factors)
{
    for (int rank = 0; rank < c->ranks; rank++) {
        double measured = 0, expected = 0;
        for (int column = bt_pass_column(0, 0); column < c->columns; column++) {
            measured += row(c, c->measured, rank)[column];
            expected += row(c, c->expected, rank)[column] * factors[column];
        }
        c->rank_figures[rank] = expected > 0 ? measured / expected : 0;
    }
}

static void fit_columns(const bt_correction *c, double *factors)
{
    for (int column = 0; column < c->columns; column++) {
        double measured = 0, expected = 0;
        for (int rank = 0; rank < c->ranks; rank++) {
            measured += c->rank_figures[rank] > 0 ? row(c, c->measured, rank)[column] : 0;
            expected += row(c, c->expected, rank)[column] * c->rank_figures[rank];
        }
        if (measured > 0 && expected > 0)
            factors[column] = measured / expected;
    }
}

/* The ranks go first, so that where no other rank runs a kind of node, a change is the rank's. */
static void fit_passes(bt_correction *c)
{
    double weight = fmax(1.0 / (double)++c->added, LEAST_WEIGHT);
    memcpy(c->trial, c->factors, (size_t)c->columns * sizeof *c->trial);
    for (int turn = 0; turn < TURNS; turn++) {
        fit_ranks(c, c->trial);
        fit_columns(c, c->trial);
    }
    for (int column = 0; column < c->columns; column++)
        c->factors[column] *= pow(c->trial[column] / c->factors[column], weight);
    fit_ranks(c, c->factors);
}

static void note_speeds(bt_correction *c, const bt_measured_steps *m)
{
    double quickest = INFINITY;
    for (int rank = 0; rank < c->ranks; rank++)
        if (c->rank_figures[rank] > 0)
            quickest = fmin(quickest, c->rank_figures[rank]);
    if (c->pace.count < WINDOW && isfinite(quickest))
        push(&c->pace, quickest);
    for (int rank = 0; rank < c->ranks; rank++) {
        double probed = timing_of(c, m, rank)->speed;
        if (c->rank_figures[rank] > 0)
            push(&c->slowness[rank], c->rank_figures[rank] / median_or(c->pace, 1));
        else if (probed > 0)
            push(&c->slowness[rank], c->first_cluster->devices[rank].speed / probed);
    }
}

static void note_time_off_core(bt_correction *c, const bt_measured_steps *m)
{
    double largest = 0;
    for (int rank = 0; rank < c->ranks; rank++) {
        const bt_timing *timing = timing_of(c, m, rank);
        double seconds = 0;
        for (int column = bt_pass_column(0, 0); column < c->columns; column++)
            seconds += timing->seconds[column];
        if (seconds > 0)
            largest = fmax(largest, timing->off_core_seconds / seconds);
    }
    push(&c->off_core, largest);
}

/* A message is as slow as its slower end, so a host's port is the better of its directions. */
static void note_rate(bt_correction *c, const bt_measured_steps *m, int index)
{
    const bt_host *host = &c->first_cluster->hosts[index];
    double best = 0;
    for (int way = 0; way < 2; way++) {
        bt_link_meter all = {0};
        for (int rank = host->first_device; rank < host->first_device + host->device_count;
             rank++) {
            all.bytes += timing_of(c, m, rank)->links[way].bytes;
            all.seconds = fmax(all.seconds, timing_of(c, m, rank)->links[way].seconds);
        }
        if (all.seconds >= SHORTEST_METERED)
            best = fmax(best, all.bytes / all.seconds);
    }
    if (best > 0)
        push(&c->rates[index], best);
}

static void write_profile(bt_correction *c, double kernel_time)
{
    double scale = median_or(c->pace, 1) * kernel_time;
    for (int node = 0; node < c->profile->node_count; node++) {
        const double *factors = &c->factors[bt_pass_column(c->setting.kinds[node], 0)];
        for (int size = 0; size < c->profile->batch_size_count; size++) {
            bt_node_cost cost = c->first_profile->nodes[node].costs[size];
            cost.forward *= scale * factors[0];
            cost.backward_input *= scale * factors[1];
            cost.backward_weight *= scale * factors[2];
            c->profile->nodes[node].costs[size] = cost;
        }
    }
    c->profile->update_seconds_per_byte =
        c->first_profile->update_seconds_per_byte * scale * c->factors[BT_UPDATE_COLUMN];
}

static double host_rate(const bt_correction *c, int host)
{
    double probed = c->first_cluster->hosts[host].port.bandwidth;
    double metered = median_or(c->rates[host], probed);
    return bt_within_factor(metered, probed, LINK_NOISE) ? probed : metered;
}

static void write_cluster(bt_correction *c, double link_time)
{
    const baton_cluster *first = c->first_cluster;
    for (int rank = 0; rank < c->ranks; rank++)
        c->rank_figures[rank] = first->devices[rank].speed / median_or(c->slowness[rank], 1);
    bt_pool_shared_speeds(c->rank_figures, c->setting.team);
    for (int rank = 0; rank < c->ranks; rank++) {
        c->cluster->devices[rank].speed = c->rank_figures[rank];
        c->cluster->devices[rank].port.bandwidth = first->devices[rank].port.bandwidth / link_time;
    }
    for (int host = 0; host < first->host_count; host++)
        c->cluster->hosts[host].port.bandwidth = host_rate(c, host) / link_time;
}

static baton_status fit_step(bt_correction *c, double seconds, baton_error *err)
{
    write_profile(c, 1);
    write_cluster(c, 1);
    baton_status status =
        bt_calibrate_step(&c->calibration, c->plan, c->profile, c->cluster, seconds, err);
    write_profile(c, c->calibration.kernel_time);
    write_cluster(c, c->calibration.link_time);
    return status == BATON_OK ? predict(c, err) : status;
}

/* Where steps scatter, their median tells the next one best. Where the machine's speed changes in
 * spells, the latest does. */
static double forecast_step(bt_correction *c, double seconds)
{
    if (c->steps.count && seconds > 0) {
        double median = median_or(c->steps, 0);
        double latest = c->steps.values[(c->steps.count - 1) % WINDOW];
        c->median_misses = MISS_DECAY * c->median_misses + fmin(fabs(log(median / seconds)), 1);
        c->latest_misses = MISS_DECAY * c->latest_misses + fmin(fabs(log(latest / seconds)), 1);
    }
    push(&c->steps, seconds);
    return c->latest_misses < c->median_misses ? seconds : median_or(c->steps, 0);
}

static void forget_speeds(bt_correction *c)
{
    memset(c->slowness, 0, (size_t)c->ranks * sizeof *c->slowness);
}

baton_status bt_correction_add(bt_correction *c, const bt_measured_steps *measured,
                               baton_error *err)
{
    if (c->was_cold) {
        forget_speeds(c);
        c->added = c->pace.count = c->steps.count = 0;
    }
    c->was_cold = measured->is_cold;
    take_passes(c, measured);
    fit_passes(c);
    note_speeds(c, measured);
    note_time_off_core(c, measured);
    for (int host = 0; host < c->cluster->host_count; host++)
        note_rate(c, measured, host);
    return fit_step(c, forecast_step(c, measured->step_seconds), err);
}

baton_status bt_correction_settle(bt_correction *c, double step_seconds, baton_error *err)
{
    double slowness = 0;
    for (int rank = 0; rank < c->ranks; rank++)
        slowness = fmax(slowness, median_or(c->slowness[rank], 0));
    slowness *= median_or(c->pace, 1);
    c->pace = (series){{slowness > 0 ? slowness : 1}, 1};
    forget_speeds(c);
    return fit_step(c, step_seconds, err);
}

const baton_profile *bt_corrected_profile(const bt_correction *c)
{
    return c->profile;
}

const baton_cluster *bt_corrected_cluster(const bt_correction *c)
{
    return c->cluster;
}

double bt_corrected_step(const bt_correction *c)
{
    return c->step_seconds;
}

bool bt_has_neighbour(const bt_correction *c)
{
    for (int host = 0; host < c->cluster->host_count; host++)
        if (host_rate(c, host) < c->first_cluster->hosts[host].port.bandwidth)
            return true;
    return median_or(c->off_core, 0) > CONTESTED_SHARE;
}
