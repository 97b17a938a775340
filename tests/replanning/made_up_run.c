#include "replanning/made_up_run.h"

#include <stdlib.h>

#include "base/common.h"
#include "model/fixtures.h"
#include "planner/price.h"
#include "planner/timeline.h"
#include "runtime/optimizer.h"
#include "runtime/outline.h"

enum { BLOCKS = 6, NODES = 2 * BLOCKS + 2, EMBEDDING = 0, BLOCK, HEAD, KINDS };

static int kinds[NODES];

static baton_profile *make_profile(const baton_model *model, double head)
{
    baton_profile *profile;
    assert_ok(bt_model_outline(&profile, model, &(int){1}, 1, &test_error));
    cr_assert_eq(profile->node_count, NODES);
    for (int node = 0; node < NODES; node++) {
        kinds[node] = node == 0 ? EMBEDDING : node == NODES - 1 ? HEAD : BLOCK;
        double seconds = kinds[node] == BLOCK ? 3e-3 : kinds[node] == HEAD ? 6e-3 * head : 1e-4;
        profile->nodes[node].costs[0] = (bt_node_cost){seconds, seconds, seconds, 2e5, 1e4, 1e4, 0};
    }
    profile->update_seconds_per_byte = 1e-9;
    return profile;
}

static baton_cluster *make_cluster(void)
{
    baton_cluster *cluster;
    assert_ok(bt_cluster_create(&cluster, &test_error));
    for (int rank = 0; rank < RANKS; rank++) {
        bt_cluster_add_host(cluster, test_format("host%d", rank), (bt_port){1e8, 1e-5});
        bt_cluster_add_device(cluster, NULL, (bt_port){1e10, 0})->memory = 1e9;
    }
    return cluster;
}

static void end_run(made_up_run *run)
{
    bt_correction_free(run->correction);
    bt_run_plan_free(&run->run_plan);
    baton_profile_free(run->true_profile);
    baton_cluster_free(run->true_cluster);
}

made_up_run *start_run(double head_error, int stages)
{
    static bt_member members[RANKS] = {{.host = 0}, {.host = 1}};
    static baton_team team = {.size = RANKS, .host_count = RANKS, .members = members};
    static baton_optimizer_options optimizer;
    static baton_train_options options = {
        .global_batch = GLOBAL_BATCH, .micro_batch = 1, .optimizer = &optimizer};
    static made_up_run run = {.lengths = {1, 1}};
    scratch_text("gpt/config.json",
                 test_format("{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": %d, "
                             "\"n_embd\": 32, \"n_layer\": %d, \"n_head\": 2}",
                             LENGTH, BLOCKS));
    const baton_model *model = load_model(scratch_path("gpt"), NULL);
    assert_ok(bt_optimizer_settle(&optimizer, NULL, &test_error));
    options.stages = stages;
    run.true_profile = make_profile(model, head_error);
    run.true_cluster = make_cluster();
    bt_run_plan *own = &run.run_plan;
    *own = (bt_run_plan){{&team, model, &options, .typical_length = LENGTH},
                         .profile = make_profile(model, 1),
                         .cluster = make_cluster(),
                         .is_searched = true};
    baton_plan_options search = bt_run_search_options(&options);
    assert_ok(baton_plan_search(&own->plan, own->profile, own->cluster, &search, &test_error));
    assert_ok(bt_correction_create(&run.correction,
                                   &(bt_correction_setting){&team, kinds, KINDS, LENGTH},
                                   own->profile, own->cluster, &test_error));
    assert_ok(bt_correction_follow(run.correction, own->plan, &test_error));
    return freed_at_exit(&run, end_run);
}

double true_step(const made_up_run *run, const baton_plan *plan)
{
    bt_forecast forecast;
    assert_ok(bt_plan_forecast(&forecast, plan, run->true_profile, run->true_cluster, NULL, NULL,
                               &test_error));
    return forecast.seconds;
}

static void add_event(bt_timing *timing, const made_up_run *run, const bt_event *event)
{
    double length = run->lengths[event->device];
    if (event->kind == BT_EVENT_UPDATE)
        timing->seconds[BT_UPDATE_COLUMN] += event->end - event->start;
    if (event->kind != BT_EVENT_PASS)
        return;
    timing->positions += LENGTH * length;
    timing->off_core_seconds += run->off_core[event->device] * (event->end - event->start);
    const bt_stage *stage = &run->run_plan.plan->stages[event->pass.stage];
    for (int i = 0; event->pass.kind == BT_FORWARD && i < stage->node_count; i++) {
        int node = bt_names_find(&run->true_profile->node_names, stage->nodes[i]);
        for (int pass = 0; pass < BT_NODE_PASSES; pass++)
            timing->seconds[bt_pass_column(kinds[node], pass)] +=
                run->true_profile->nodes[node].costs[0].forward * length /
                run->true_cluster->devices[event->device].speed;
    }
}

void run_step(made_up_run *run)
{
    bt_timeline timeline;
    char *timings = calloc(RANKS, bt_timing_bytes(KINDS));
    assert_ok(bt_plan_timeline(&timeline, run->run_plan.plan, run->true_profile, run->true_cluster,
                               &test_error));
    for (int rank = 0; rank < RANKS; rank++) {
        bt_timing *timing = (bt_timing *)(timings + rank * bt_timing_bytes(KINDS));
        for (int i = 0; i < timeline.event_count; i++)
            if (timeline.events[i].device == rank)
                add_event(timing, run, &timeline.events[i]);
        timing->speed = timing->positions ? 0 : run->true_cluster->devices[rank].speed;
        timing->links[0] = (bt_link_meter){run->true_cluster->hosts[rank].port.bandwidth, 1};
    }
    bt_measured_steps measured = {(bt_timing *)timings, 1, timeline.step_seconds, false};
    assert_ok(bt_correction_add(run->correction, &measured, &test_error));
    bt_timeline_free(&timeline);
    free(timings);
}
