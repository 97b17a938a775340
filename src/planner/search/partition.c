#include "planner/search/partition.h"

#include "base/common.h"

/* What does not depend on the nodes, for one run of units. */
typedef struct bt_team_cost {
    bt_ring ring;
    double turns, slowness; /* seconds a step, and a pass, for a second of work */
    double entry, exit;     /* seconds a step for a byte across the cut before, and after */
    double memory, in_flight;
} team_cost;

typedef struct bt_partition_entry {
    double cost;
    int from, width; /* the last stage */
} entry;

static team_cost *team_at(const bt_partition *dp, int first, int width)
{
    return &dp->teams[first * dp->units + width - 1];
}

static entry *entry_at(const bt_partition *dp, int layer, int units, int cut)
{
    return &dp->table[(layer * (dp->units + 1) + units) * dp->cuts.count + cut];
}

static team_cost price_team(const bt_partition *dp, int first, int end, double *scratch)
{
    const bt_problem *problem = dp->rules->problem;
    const baton_cluster *cluster = problem->cluster;
    const int *devices = dp->devices;
    int width = end - first, batches = dp->terrain->chain->micro_batches;
    team_cost team = {.ring = bt_ring_of(problem, devices + first, width, scratch),
                      .memory = INFINITY};
    double speed = 0, top_speed = 0, near = INFINITY, far = INFINITY;
    for (int k = first; k < end; k++) {
        const bt_device *device = &cluster->devices[devices[k]];
        speed += device->speed;
        top_speed = bt_max(top_speed, device->speed);
        team.memory = bt_min(team.memory, device->memory - problem->profile->device_overhead_bytes);
        near = bt_min(near, device->port.bandwidth * width);
        far = bt_min(far, cluster->hosts[device->host].port.bandwidth * team.ring.hosts);
    }
    double most = (double)bt_ceil_div(batches, width);
    team.turns = bt_max(batches / speed, most / top_speed);
    team.slowness = width / speed;
    team.in_flight = bt_min(most, (double)bt_ceil_div(dp->device_count - first, width));
    /* The neighbouring stage is taken to be as wide as this one. */
    int before = BT_MAX(first - width, 0), after = BT_MIN(end + width, dp->device_count) - 1;
    const bt_device *all = cluster->devices;
    team.entry = batches / (all[devices[before]].host == all[devices[first]].host ? near : far);
    team.exit = batches / (all[devices[after]].host == all[devices[end - 1]].host ? near : far);
    return team;
}

double bt_partition_stage_cost(const bt_partition *dp, int from, int to, int first, int width,
                               bool *recompute)
{
    const bt_chain *chain = dp->terrain->chain;
    const team_cost *team = team_at(dp, first, width);
    int begin = dp->cuts.cuts[from], end = dp->cuts.cuts[to];
    if ((dp->rules->problem->options.straight && team->ring.width > 1) ||
        (dp->rules->problem->options.pipeline_only && end - begin == chain->length))
        return INFINITY;
    for (int cut = from + 1; dp->rules->forced_count && cut < to; cut++)
        if (dp->terrain->forced[dp->cuts.cuts[cut]])
            return INFINITY;

    bt_sums sums = bt_chain_sums(chain, begin, end);
    double fixed = bt_state_bytes(chain->problem, sums.trainable, team->ring.width) + sums.frozen +
                   2 * (chain->crossing[begin] + chain->crossing[end]) +
                   team->in_flight * chain->crossing[begin];
    double needed = fixed + team->in_flight * sums.saved;
    *recompute = dp->rules->recompute == BT_RECOMPUTE_ALWAYS ||
                 (dp->rules->recompute == BT_RECOMPUTE_AUTO && needed > team->memory);
    needed = *recompute ? fixed + sums.saved : needed;
    if (needed > team->memory)
        return BT_PARTITION_UNFIT * needed / bt_max(team->memory, 1);

    double work = bt_chain_work(chain, end) - bt_chain_work(chain, begin);
    double compute =
        team->turns * (work + (*recompute ? sums.forward : 0)) +
        dp->sync_weight * bt_exposed_sync(chain, begin, end, &team->ring, team->slowness, false);
    double traffic =
        bt_max(team->entry * chain->crossing[begin], team->exit * chain->crossing[end]);
    return bt_max(compute, dp->traffic_weight * traffic);
}

/* Fills one entry from those of `source`, the layer with one stage fewer. */
static void solve_entry(const bt_partition *dp, entry *best, int source, int units, int to)
{
    const bt_chain *chain = dp->terrain->chain;
    double work = bt_chain_work(chain, dp->cuts.cuts[to]);
    /* Wide stages first: of equal costs, the one with fewer stages stays. */
    for (int width = units; width >= 1; width--) {
        const entry *earlier = entry_at(dp, source, units - width, 0);
        double turns = team_at(dp, units - width, width)->turns;
        for (int from = width == units ? 0 : to - 1; from >= 0; from--) {
            if (turns * (work - bt_chain_work(chain, dp->cuts.cuts[from])) >= best->cost)
                break;
            if (earlier[from].cost >= best->cost)
                continue;
            bool recompute;
            double cost =
                bt_max(earlier[from].cost,
                       bt_partition_stage_cost(dp, from, to, units - width, width, &recompute));
            if (cost < best->cost)
                *best = (entry){cost, from, width};
        }
    }
}

bool bt_partition_solve(bt_partition *dp, bt_arena *arena)
{
    const bt_problem *problem = dp->rules->problem;
    int stages = problem->options.stages;
    dp->layers = stages + 1;
    int entries = dp->layers * (dp->units + 1) * dp->cuts.count;
    dp->teams = BT_NEW(arena, team_cost, dp->units * dp->units);
    dp->table = BT_NEW(arena, entry, entries);
    double *scratch =
        BT_NEW(arena, double, problem->cluster->device_count + problem->cluster->host_count);
    if (arena->failed)
        return false;
    for (int first = 0; first < dp->units; first++)
        for (int end = first + 1; end <= dp->units; end++)
            *team_at(dp, first, end - first) = price_team(dp, bt_partition_devices(dp, first),
                                                          bt_partition_devices(dp, end), scratch);
    for (int i = 1; i < entries; i++)
        dp->table[i].cost = INFINITY;
    for (int layer = stages ? 1 : 0; layer < dp->layers; layer++)
        for (int units = BT_MAX(layer, 1); units <= dp->units; units++)
            for (int to = BT_MAX(layer, 1); to < dp->cuts.count; to++)
                solve_entry(dp, entry_at(dp, layer, units, to), stages ? layer - 1 : 0, units, to);
    return true;
}

double bt_partition_cost(const bt_partition *dp, int to, int units)
{
    double cost = INFINITY;
    for (int layer = to == dp->cuts.count - 1 ? dp->layers - 1 : 0; layer < dp->layers; layer++)
        cost = bt_min(cost, entry_at(dp, layer, units, to)->cost);
    return cost;
}

int bt_partition_stages(bt_span *stages, int capacity, const bt_partition *dp, int units)
{
    int count = 0;
    for (int to = dp->cuts.count - 1, layer = dp->layers - 1; to; layer -= layer > 0) {
        const entry *last = entry_at(dp, layer, units, to);
        if (last->cost == INFINITY || count == capacity)
            return 0;
        int end = bt_partition_devices(dp, units);
        units -= last->width;
        int first = bt_partition_devices(dp, units);
        stages[count] = (bt_span){dp->cuts.cuts[to], end - first, dp->devices + first, false};
        bt_partition_stage_cost(dp, last->from, to, units, last->width, &stages[count++].recompute);
        to = last->from;
    }
    for (int i = 0; i < count / 2; i++) {
        bt_span swapped = stages[i];
        stages[i] = stages[count - 1 - i];
        stages[count - 1 - i] = swapped;
    }
    return count;
}
