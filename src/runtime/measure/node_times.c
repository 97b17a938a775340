/* Kinds of nodes that fit in memory together take turns: forward through all, and then backward. So
 * each finds the caches as others have left them, and a slow moment falls on all kinds and sizes
 * alike. */
#include "runtime/measure/node_times.h"

#include "base/common.h"
#include "base/quantile.h"
#include "runtime/measure/node_kinds.h"

/* These trade the time that a first run waits for its profile against noise in it. They are
 * judgements, to keep that wait to seconds; docs/performance.md has the errors that result.
 *
 * The first round may be cold, so there is always another. */
enum { FEWEST_ROUNDS = 2, MOST_ROUNDS = 40 };
#define SECONDS_A_USE 0.4 /* an error counts once for each use, so each one buys more rounds */
#define LONGEST_TRIAL 4.0
#define LONGEST_RUN 1.2 /* a batch size that would take longer is scaled from a smaller one */

typedef double timings[BT_NODE_PASSES][MOST_ROUNDS];

typedef struct {
    bt_node_trial *trial;
    bt_node_trial_needs needs;
    bt_node_cost *costs;
    int uses;
    timings *seconds; /* by batch size */
} kind;

typedef struct {
    const bt_trial_options *options;
    baton_team *team;
    kind *kinds;
    int count, rounds;
} group;

static void run_pass(const group *g, const kind *k, int size, int pass)
{
    if (size < k->needs.runnable)
        k->seconds[size][pass][g->rounds] = bt_node_trial_run(k->trial, size, pass);
}

static double run_seconds(const kind *k, int size, int round)
{
    double seconds = 0;
    for (int pass = 0; pass < BT_NODE_PASSES; pass++)
        seconds += k->seconds[size][pass][round];
    return seconds;
}

static void run_size(const group *g, int size)
{
    const int *sizes = g->options->batch_sizes;
    for (const kind *k = g->kinds; k < g->kinds + g->count; k++)
        run_pass(g, k, size, 0);
    for (int i = g->count - 1; i >= 0; i--) {
        kind *k = &g->kinds[i];
        for (int pass = 1; pass < BT_NODE_PASSES; pass++)
            run_pass(g, k, size, pass);
        if (g->rounds == 0 && size + 1 < k->needs.runnable &&
            run_seconds(k, size, 0) * sizes[size + 1] / sizes[size] > LONGEST_RUN)
            k->needs.runnable = size + 1;
    }
    bt_transport_poll(g->team->transport);
}

/* Noise only adds time, so a low quantile compares passes and sizes best. */
static double undisturbed(const double *seconds, int rounds)
{
    double sorted[MOST_ROUNDS];
    memcpy(sorted, seconds, sizeof sorted);
    return bt_quantile(sorted, rounds, 0.25);
}

/* The median round, like the median step, has many brief delays but no long one. */
static double usual_over_undisturbed(const group *g)
{
    double spent[MOST_ROUNDS] = {0}, least = 0;
    for (const kind *k = g->kinds; k < g->kinds + g->count; k++)
        for (int size = 0; size < k->needs.runnable; size++) {
            for (int round = 0; round < g->rounds; round++)
                spent[round] += run_seconds(k, size, round);
            for (int pass = 0; pass < BT_NODE_PASSES; pass++)
                least += undisturbed(k->seconds[size][pass], g->rounds);
        }
    return least > 0 ? bt_median(spent, g->rounds) / least : 1;
}

static void write_times(const group *g)
{
    const int *sizes = g->options->batch_sizes;
    double pace = usual_over_undisturbed(g);
    for (const kind *k = g->kinds; k < g->kinds + g->count; k++)
        for (int size = 0; size < g->options->batch_size_count; size++) {
            int timed = BT_MIN(size, k->needs.runnable - 1);
            double scale = pace * sizes[size] / sizes[timed];
            k->costs[size].forward = scale * undisturbed(k->seconds[timed][0], g->rounds);
            k->costs[size].backward_input = scale * undisturbed(k->seconds[timed][1], g->rounds);
            k->costs[size].backward_weight = scale * undisturbed(k->seconds[timed][2], g->rounds);
        }
}

static baton_status time_group(group *g, baton_error *err)
{
    size_t copy_bytes = 1;
    double seconds = 0;
    baton_status status = BATON_OK;
    for (const kind *k = g->kinds; k < g->kinds + g->count; k++) {
        copy_bytes += k->needs.copy_bytes;
        seconds += BT_MIN(k->uses * SECONDS_A_USE, LONGEST_TRIAL);
    }
    for (int i = 0; status == BATON_OK && i < g->count; i++)
        status = bt_node_trial_load(g->kinds[i].trial, g->options->cycled_bytes / copy_bytes, err);
    if (status != BATON_OK)
        return status;
    for (double start = bt_now();
         g->rounds < FEWEST_ROUNDS || (g->rounds < MOST_ROUNDS && bt_now() - start < seconds);
         g->rounds++)
        for (int size = 0; size < g->options->timed_sizes; size++)
            run_size(g, size);
    write_times(g);
    return BATON_OK;
}

static size_t bytes_of(const kind *k)
{
    return k->needs.copy_bytes + k->needs.pool_bytes;
}

/* From the last kind on, since a model's head has far more work than its embedding. */
static baton_status time_in_groups(kind *kinds, int count, baton_team *team,
                                   const bt_trial_options *options, baton_error *err)
{
    size_t largest = 0;
    baton_status status = BATON_OK;
    for (int i = 0; i < count; i++)
        largest = BT_MAX(largest, bytes_of(&kinds[i]));
    for (int end = count, first; status == BATON_OK && end > 0; end = first) {
        size_t bytes = 0;
        for (first = end;
             first > 0 && bytes + bytes_of(&kinds[first - 1]) <= largest + options->cycled_bytes;)
            bytes += bytes_of(&kinds[--first]);
        status = time_group(&(group){options, team, kinds + first, end - first, 0}, err);
        for (int i = first; i < end; i++) {
            bt_node_trial_free(kinds[i].trial);
            kinds[i].trial = NULL;
        }
    }
    return status;
}

static baton_status open_kind(kind *out, bt_node_cost *costs, int node, int uses,
                              const bt_trial_options *options, bt_arena *arena, baton_error *err)
{
    *out = (kind){.costs = costs, .uses = uses};
    baton_status status = bt_node_trial_create(&out->trial, costs, node, options, err);
    if (status != BATON_OK)
        return status;
    out->needs = bt_node_trial_needs_of(out->trial);
    out->seconds = BT_NEW(arena, timings, out->needs.runnable);
    return out->seconds ? BATON_OK : bt_fail_memory(err);
}

baton_status bt_time_nodes(baton_profile *profile, baton_team *team,
                           const bt_trial_options *options, baton_error *err)
{
    bt_arena arena = {0};
    bt_node_kinds found;
    kind *kinds = bt_node_kinds_create(&found, options->model, options->work, &arena)
                      ? BT_NEW(&arena, kind, found.count)
                      : NULL;
    baton_status status = kinds ? BATON_OK : bt_fail_memory(err);
    for (int node = 0; status == BATON_OK && node < profile->node_count; node++)
        if (found.first[node] == node)
            status = open_kind(&kinds[found.numbers[node]], profile->nodes[node].costs, node,
                               found.counts[node], options, &arena, err);
    if (status == BATON_OK)
        status = time_in_groups(kinds, found.count, team, options, err);
    for (int node = 0; status == BATON_OK && node < profile->node_count; node++)
        memmove(profile->nodes[node].costs, profile->nodes[found.first[node]].costs,
                (size_t)options->batch_size_count * sizeof(bt_node_cost));
    for (int i = 0; kinds && i < found.count; i++)
        bt_node_trial_free(kinds[i].trial);
    bt_arena_free(&arena);
    return status;
}
