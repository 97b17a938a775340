#include "runtime/random_plan.h"

#include "base/common.h"
#include "base/random.h"
#include "cluster/cluster.h"

enum { MOST_RANKS = 12, MOST_STAGES = 7, MOST_MICRO_BATCHES = 24 };

int draw(uint64_t *state, int limit)
{
    *state = bt_random(*state, 1);
    return (int)(*state % (uint64_t)BT_MAX(limit, 1));
}

static void add_stages(baton_plan *plan, const baton_profile *profile, int ranks, bool replicas,
                       uint64_t *state)
{
    int nodes = profile->node_count, stages = 1 + draw(state, BT_MIN(nodes, MOST_STAGES));
    for (int first = 0; stages > 0; stages--) {
        int end = stages == 1 ? nodes : first + 1 + draw(state, (nodes - first) / stages * 2);
        int devices[MOST_RANKS] = {0}, width = replicas ? 1 + draw(state, ranks) : 1;
        end = BT_MIN(end, nodes - stages + 1);
        for (int i = 0; i < ranks; i++) {
            int other = draw(state, i + 1);
            devices[i] = devices[other];
            devices[other] = i;
        }
        bt_stage *stage = bt_plan_add_stage(plan, profile, first, end, devices, width);
        if (stage)
            stage->recompute = draw(state, 4) == 0;
        first = end;
    }
}

enum { NOT_BEGUN, FORWARD_DONE, INPUT_DONE, ALL_DONE };

static bool is_ready(int done[][MOST_MICRO_BATCHES], int stages, int stage, int j)
{
    if (done[stage][j] == NOT_BEGUN)
        return stage == 0 || done[stage - 1][j];
    if (done[stage][j] == FORWARD_DONE)
        return stage == stages - 1 || done[stage + 1][j] >= INPUT_DONE;
    return done[stage][j] == INPUT_DONE;
}

/* Runs ready passes in a random order, and deals micro-batches to replicas at random. */
static void write_programs(baton_plan *plan, int ranks, uint64_t *state)
{
    int done[MOST_STAGES][MOST_MICRO_BATCHES] = {{0}},
        runner[MOST_STAGES][MOST_MICRO_BATCHES] = {{0}};
    int stages = plan->stage_count, batches = bt_plan_micro_batches(plan);
    plan->programs = BT_NEW(&plan->arena, bt_program, ranks);
    plan->program_count = ranks;
    for (int left = stages * batches; left > 0 && !plan->arena.failed;) {
        int stage = draw(state, stages), j = draw(state, batches), *reached = &done[stage][j];
        if (!is_ready(done, stages, stage, j))
            continue;
        const bt_stage *holders = &plan->stages[stage];
        bt_pass_kind kind = *reached == NOT_BEGUN    ? BT_FORWARD
                            : *reached == INPUT_DONE ? BT_BACKWARD_WEIGHT
                            : draw(state, 2)         ? BT_BACKWARD
                                                     : BT_BACKWARD_INPUT;
        if (kind == BT_FORWARD)
            runner[stage][j] = holders->devices[draw(state, holders->device_count)];
        *reached = kind == BT_BACKWARD ? ALL_DONE : *reached + 1;
        left -= *reached == ALL_DONE;
        bt_program *program = &plan->programs[runner[stage][j]];
        bt_pass *pass = BT_PUSH(&plan->arena, program->passes, program->pass_count);
        if (pass)
            *pass = (bt_pass){stage, j, kind};
    }
}

static baton_status use_generator(baton_plan *plan, const baton_profile *profile, int ranks,
                                  baton_error *err)
{
    baton_cluster *cluster;
    baton_cluster_options options;
    baton_cluster_options_init(&options, sizeof options);
    options.devices_per_host = ranks;
    baton_status status = baton_cluster_create(&cluster, &options, err);
    if (status == BATON_OK)
        status = baton_plan_price(plan, profile, cluster, NULL, err);
    baton_cluster_free(cluster);
    return status;
}

baton_status make_random_plan(baton_plan **out, const baton_profile *profile, int ranks,
                              int global_batch, int micro_batch, bool replicas, uint64_t seed,
                              baton_error *err)
{
    static const char *const schedules[] = {"gpipe", "1f1b", "interleaved", "zb", "zbv", "auto"};
    baton_status status = bt_plan_create(out, "the random plan", global_batch, micro_batch, err);
    if (status != BATON_OK)
        return status;
    add_stages(*out, profile, ranks, replicas, &seed);
    if (draw(&seed, 2)) {
        (*out)->schedule = schedules[draw(&seed, BT_COUNT(schedules))];
        return use_generator(*out, profile, ranks, err);
    }
    write_programs(*out, ranks, &seed);
    return (*out)->arena.failed ? bt_fail_memory(err) : BATON_OK;
}
