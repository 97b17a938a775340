#include "plan/plan.h"

#include "base/common.h"
#include "base/json.h"
#include "cost/calibration.h"

static const baton_plan_options default_options = {.size = sizeof default_options};

void baton_plan_options_init(baton_plan_options *options, size_t size)
{
    bt_options_init(options, size, &default_options);
}

baton_status bt_plan_create(baton_plan **out, const char *source, int global_batch, int micro_batch,
                            baton_error *err)
{
    bt_arena arena = {0};
    baton_plan *plan = BT_NEW(&arena, baton_plan, 1);
    source = bt_arena_strdup(&arena, source);
    *out = NULL;
    if (arena.failed) {
        bt_arena_free(&arena);
        return bt_fail_memory(err);
    }
    *plan = (baton_plan){.arena = arena,
                         .source = source,
                         .global_batch = global_batch,
                         .micro_batch = micro_batch,
                         .schedule = "auto",
                         .options = default_options};
    plan->options.global_batch = global_batch;
    plan->options.micro_batch = micro_batch;
    *out = plan;
    return BATON_OK;
}

void baton_plan_free(baton_plan *plan)
{
    if (!plan)
        return;
    json_decref(plan->profile_json);
    json_decref(plan->cluster_json);
    bt_arena arena = plan->arena;
    bt_arena_free(&arena);
}

bt_stage *bt_plan_add_stage(baton_plan *plan, const baton_profile *profile, int first, int end,
                            const int *devices, int device_count)
{
    bt_stage *stage = BT_PUSH(&plan->arena, plan->stages, plan->stage_count);
    if (!stage)
        return NULL;
    stage->devices = bt_arena_copy(&plan->arena, devices, (size_t)device_count, sizeof *devices);
    stage->device_count = device_count;
    for (int node = first; node < end; node++)
        bt_plan_add_node(plan, stage, profile->nodes[node].name);
    return plan->arena.failed ? NULL : stage;
}

void bt_plan_add_node(baton_plan *plan, bt_stage *stage, const char *name)
{
    const char **slot = BT_PUSH(&plan->arena, stage->nodes, stage->node_count);
    if (slot)
        *slot = bt_arena_strdup(&plan->arena, name);
}

void bt_plan_record_options(baton_plan *plan, const baton_plan_options *options)
{
    baton_plan_options *own = &plan->options;
    *own = *options;
    const char **texts[] = {&own->schedule, &own->recompute, &own->cuts, &own->target,
                            &own->layout};
    for (int i = 0; i < BT_COUNT(texts); i++)
        if (*texts[i])
            *texts[i] = bt_arena_strdup(&plan->arena, *texts[i]);
    if (own->calibration)
        own->calibration = bt_arena_copy(&plan->arena, own->calibration, 1, sizeof(bt_calibration));
    own->progress = NULL;
    own->progress_context = NULL;
}

static char *put_number(char *at, unsigned number)
{
    if (number >= 10)
        at = put_number(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

bt_pass_name bt_show_pass(bt_pass pass)
{
    bt_pass_name name = {0};
    char *letter = put_number(name.text, (unsigned)pass.stage);
    *letter = BT_PASS_LETTERS[pass.kind];
    put_number(letter + 1, (unsigned)pass.micro_batch);
    return name;
}

int bt_plan_used_devices(const baton_plan *plan)
{
    int used = 0;
    for (int m = 0; m < plan->mesh_count; m++)
        used += bt_strategy_devices(&plan->meshes[m].strategy);
    for (int d = 0; !plan->mesh_count && d < plan->program_count; d++)
        used += plan->programs[d].pass_count > 0;
    return used;
}

static int find_leader(int *leaders, int device)
{
    for (; leaders[device] != device; device = leaders[device])
        leaders[device] = leaders[leaders[device]];
    return device;
}

bool *bt_plan_mark_pipeline(const baton_plan *plan, int device, bt_arena *arena)
{
    bool *marks = BT_NEW(arena, bool, plan->program_count);
    int *leaders = BT_NEW(arena, int, plan->program_count);
    int *met_on = BT_NEW(arena, int, bt_plan_micro_batches(plan)); /* a device, counted from 1 */
    if (!marks || !leaders || !met_on)
        return NULL;
    for (int d = 0; d < plan->program_count; d++) {
        leaders[d] = d;
        for (int i = 0; i < plan->programs[d].pass_count; i++) {
            int *met = &met_on[plan->programs[d].passes[i].micro_batch];
            if (*met)
                leaders[find_leader(leaders, *met - 1)] = d;
            *met = d + 1;
        }
    }
    for (int d = 0; d < plan->program_count; d++)
        marks[d] = find_leader(leaders, d) == find_leader(leaders, device);
    return marks;
}

bt_degrees bt_plan_degrees(const baton_plan *plan)
{
    bt_strategy whole = {plan->stages->device_count, 1, 1, 1, plan->zero, false, false};
    int groups = 0;
    for (int s = 0; s < plan->stage_count; s++) {
        int earlier = 0;
        while (plan->stages[earlier].devices[0] != plan->stages[s].devices[0])
            earlier++;
        groups += earlier == s;
    }
    return bt_degrees_of(plan->mesh_count ? &plan->meshes[plan->stages->devices[0]].strategy
                                          : &whole,
                         groups, plan->stage_count);
}
