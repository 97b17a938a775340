#include "runtime/planning/stopwatch.h"

#include <math.h>

#include "base/common.h"
#include "runtime/measure/products.h"

/* Long enough to span the turns that a scheduler gives a contested core. */
#define PROBE_SECONDS 0.05
/* A probe comes at most this often, and holds the other ranks up for at most this share. */
#define PROBE_PERIOD 1.0
#define PROBE_SHARE 0.005

bool bt_stopwatch_create(bt_stopwatch *out, baton_team *team, const baton_model *model,
                         bt_arena *arena)
{
    bt_workload work;
    bt_routine_options training = {model->training_method, .backward = true};
    *out = (bt_stopwatch){team, model, .nodes = BT_NEW(arena, bt_node_time, model->node_count),
                          .next_probe = bt_now() + PROBE_SECONDS / PROBE_SHARE};
    if (!bt_workload_create(&work, model, &training, arena) ||
        !bt_node_kinds_create(&out->kinds, model, &work, arena))
        return false;
    out->timings =
        bt_arena_alloc(arena, (size_t)bt_team_collected(team), bt_timing_bytes(out->kinds.count));
    return !arena->failed;
}

void bt_stopwatch_reset(bt_stopwatch *stopwatch)
{
    memset(stopwatch->timings, 0, bt_timing_bytes(stopwatch->kinds.count));
    for (int way = 0; way < 2; way++)
        stopwatch->meters[way] = bt_transport_meter(stopwatch->team->transport, way);
}

void bt_stopwatch_add_step(bt_stopwatch *stopwatch, const bt_activity_log *log)
{
    bt_timing *own = stopwatch->timings;
    own->positions += log->positions;
    own->off_core_seconds += log->off_core_seconds;
    own->seconds[BT_UPDATE_COLUMN] += log->update_seconds;
    for (int node = 0; node < stopwatch->model->node_count; node++) {
        for (int pass = 0; pass < BT_NODE_PASSES; pass++)
            own->seconds[bt_pass_column(stopwatch->kinds.numbers[node], pass)] +=
                stopwatch->nodes[node].seconds[pass];
        stopwatch->nodes[node] = (bt_node_time){{0}};
    }
}

void bt_stopwatch_probe(bt_stopwatch *stopwatch, double step_seconds, double unit_flops)
{
    const baton_team *team = stopwatch->team;
    bt_pages memory;
    if (bt_now() < stopwatch->next_probe ||
        bt_pages_reserve(&memory, BT_PRODUCT_BYTES, "test data", NULL) != BATON_OK)
        return;
    stopwatch->timings->speed =
        bt_measure_flops(memory.data, stopwatch->model->precision, PROBE_SECONDS) / unit_flops;
    bt_pages_free(&memory);
    double hidden = team->members[team->rank].share.shared ? 0 : step_seconds;
    stopwatch->next_probe = bt_now() + fmax(PROBE_PERIOD, (PROBE_SECONDS - hidden) / PROBE_SHARE);
}

baton_status bt_stopwatch_collect(bt_stopwatch *stopwatch, baton_error *err)
{
    for (int way = 0; way < 2; way++) {
        bt_link_meter now = bt_transport_meter(stopwatch->team->transport, way);
        stopwatch->timings->links[way] = (bt_link_meter){
            now.bytes - stopwatch->meters[way].bytes, now.seconds - stopwatch->meters[way].seconds};
    }
    return bt_team_collect(stopwatch->team, stopwatch->timings,
                           bt_timing_bytes(stopwatch->kinds.count), err);
}
