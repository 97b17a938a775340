/* Proving that a plan is complete and cannot deadlock. It knows no schedule and no cost. */
#include <stdlib.h>

#include "base/common.h"
#include "plan/plan.h"

static baton_status check_sizes(const baton_plan *plan, baton_error *err)
{
    if (plan->micro_batch < 1 || plan->global_batch < 1 || plan->global_batch % plan->micro_batch)
        return bt_fail_input(err, "a micro-batch of %d does not divide the global batch of %d",
                             plan->micro_batch, plan->global_batch);
    if (plan->global_batch / plan->micro_batch % bt_plan_pipelines(plan))
        return bt_fail_input(err, "%d micro-batches do not divide evenly among %d replicas (dp)",
                             plan->global_batch / plan->micro_batch, bt_plan_pipelines(plan));
    if (plan->stage_count < 1 || plan->stage_count > BT_MAX_STAGES)
        return bt_fail_input(err, "has %d stages; a plan has from 1 to %d", plan->stage_count,
                             BT_MAX_STAGES);
    int batches = bt_plan_micro_batches(plan);
    if (batches > BT_MAX_MICRO_BATCHES ||
        (int64_t)batches * plan->stage_count > BT_MAX_STAGE_BATCHES)
        return bt_fail_input(err,
                             "%d micro-batches in %d stages are past the limits of %d "
                             "micro-batches and %d for the product; use a larger micro-batch",
                             batches, plan->stage_count, BT_MAX_MICRO_BATCHES,
                             BT_MAX_STAGE_BATCHES);
    return BATON_OK;
}

static baton_status check_devices(const baton_plan *plan, int device_count, baton_error *err)
{
    int *last_stage = calloc((size_t)device_count + 1, sizeof *last_stage); /* counted from 1 */
    baton_status status = last_stage ? BATON_OK : bt_fail_memory(err);
    for (int s = 0; status == BATON_OK && s < plan->stage_count; s++) {
        const bt_stage *stage = &plan->stages[s];
        if (!stage->device_count)
            status = bt_fail_input(err, "stage %d has no devices", s);
        for (int i = 0; status == BATON_OK && i < stage->device_count; i++) {
            int device = stage->devices[i];
            if (device < 0 || device >= device_count)
                status = bt_fail_input(err,
                                       "stage %d uses device %d, but the devices (ranks) here are "
                                       "0 to %d",
                                       s, device, device_count - 1);
            else if (last_stage[device] == s + 1)
                status = bt_fail_input(err, "stage %d lists device %d twice", s, device);
            else
                last_stage[device] = s + 1;
        }
    }
    free(last_stage);
    return status;
}

static baton_status place_nodes(int *stage_of, const baton_plan *plan, const baton_profile *profile,
                                baton_error *err)
{
    for (int node = 0; node < profile->node_count; node++)
        stage_of[node] = -1;
    for (int s = 0; s < plan->stage_count; s++) {
        const bt_stage *stage = &plan->stages[s];
        if (!stage->node_count)
            return bt_fail_input(err, "stage %d has no nodes", s);
        for (int i = 0; i < stage->node_count; i++) {
            const char *name = stage->nodes[i];
            int node = bt_names_find(&profile->node_names, name);
            if (node < 0)
                return bt_fail_input(err, "stage %d lists node '%.200s', which the model lacks%s",
                                     s, name, bt_names_hint(&profile->node_names, name).text);
            if (stage_of[node] >= 0)
                return bt_fail_input(err, "node '%s' is listed twice, in stages %d and %d", name,
                                     stage_of[node], s);
            stage_of[node] = s;
        }
    }
    return BATON_OK;
}

static baton_status check_edges(const int *stage_of, const baton_profile *profile, baton_error *err)
{
    for (int index = 0; index < profile->node_count; index++) {
        const bt_profile_node *node = &profile->nodes[index];
        if (stage_of[index] < 0 && !node->is_input)
            return bt_fail_input(err, "node '%s' is in no stage", node->name);
        for (int i = 0; i < node->input_count; i++) {
            const bt_profile_node *input = &profile->nodes[node->inputs[i]];
            if (!input->is_input && stage_of[node->inputs[i]] > stage_of[index])
                return bt_fail_input(
                    err, "node '%s' in stage %d reads '%s' from the later stage %d", node->name,
                    stage_of[index], input->name, stage_of[node->inputs[i]]);
        }
    }
    return BATON_OK;
}

baton_status bt_plan_locate(int *stage_of, const baton_plan *plan, const baton_profile *profile,
                            int device_count, baton_error *err)
{
    baton_status status = check_sizes(plan, err);
    device_count = plan->mesh_count ? plan->mesh_count : device_count;
    if (status == BATON_OK && plan->mesh_count && !profile->job)
        status =
            bt_fail_input(err, "its stages have strategies, which need a GPU framework and a "
                               "model's dimensions; for baton's runtime, plan with `target` baton");
    if (status == BATON_OK && plan->program_count && plan->program_count != device_count)
        status = bt_fail_input(err,
                               "has programs for %d devices (ranks), but there are %d; plan again, "
                               "or remove its \"programs\"",
                               plan->program_count, device_count);
    if (status == BATON_OK)
        status = place_nodes(stage_of, plan, profile, err);
    if (status == BATON_OK)
        status = check_edges(stage_of, profile, err);
    if (status == BATON_OK)
        status = check_devices(plan, device_count, err);
    if (status == BATON_EINPUT)
        bt_error_prefix(err, "%s", plan->source);
    return status;
}

/* How far one micro-batch has come in one stage. */
typedef enum { NOT_BEGUN, FORWARD_DONE, INPUT_DONE, ALL_DONE } progress;

/* The other stages that a stage's passes wait for, in one direction. */
typedef struct {
    int *stages, count;
} stage_set;

typedef struct {
    bt_arena arena;
    const baton_plan *plan;
    int batches;
    int *owner;              /* by stage and micro-batch */
    unsigned char *progress; /* likewise */
    stage_set *sources, *gradient_sources;
} verifier;

static baton_status check_pass(verifier *v, int device, bt_pass pass, const bool *holds,
                               baton_error *err)
{
    static const progress needs[] = {NOT_BEGUN, FORWARD_DONE, FORWARD_DONE, INPUT_DONE};
    static const progress leaves[] = {FORWARD_DONE, ALL_DONE, INPUT_DONE, ALL_DONE};
    if (pass.stage < 0 || pass.stage >= v->plan->stage_count || !holds[pass.stage])
        return bt_fail_input(err, "the device does not hold stage %d", pass.stage);
    if (pass.micro_batch < 0 || pass.micro_batch >= v->batches)
        return bt_fail_input(err, "the micro-batches are 0 to %d", v->batches - 1);
    int cell = pass.stage * v->batches + pass.micro_batch;
    if (v->progress[cell] != NOT_BEGUN && v->owner[cell] != device)
        return bt_fail_input(err, "device %d runs that micro-batch of the stage", v->owner[cell]);
    if (v->progress[cell] > needs[pass.kind])
        return bt_fail_input(err, "repeats an earlier pass");
    if (v->progress[cell] < needs[pass.kind])
        return bt_fail_input(err, "comes before its %s pass",
                             pass.kind == BT_BACKWARD_WEIGHT ? "I" : "F");
    v->owner[cell] = device;
    v->progress[cell] = (unsigned char)leaves[pass.kind];
    return BATON_OK;
}

static baton_status check_programs(verifier *v, baton_error *err)
{
    const baton_plan *plan = v->plan;
    bool *holds = BT_NEW(&v->arena, bool, (size_t)plan->program_count *(size_t)plan->stage_count);
    if (!holds)
        return bt_fail_memory(err);
    for (int s = 0; s < plan->stage_count; s++)
        for (int i = 0; i < plan->stages[s].device_count; i++)
            holds[(size_t)plan->stages[s].devices[i] * (size_t)plan->stage_count + (size_t)s] =
                true;

    for (int device = 0; device < plan->program_count; device++)
        for (int i = 0; i < plan->programs[device].pass_count; i++) {
            bt_pass pass = plan->programs[device].passes[i];
            const bool *own = holds + (size_t)device * (size_t)plan->stage_count;
            if (check_pass(v, device, pass, own, err) != BATON_OK) {
                bt_error_prefix(err, "programs[%d][%d]: %s", device, i, bt_show_pass(pass).text);
                return BATON_EINPUT;
            }
        }
    for (int cell = 0; cell < plan->stage_count * v->batches; cell++) {
        static const bt_pass_kind next[] = {BT_FORWARD, BT_BACKWARD, BT_BACKWARD_WEIGHT};
        if (v->progress[cell] == ALL_DONE)
            continue;
        bt_pass missing = {cell / v->batches, cell % v->batches, next[v->progress[cell]]};
        return bt_fail_input(err, "no program has pass %s", bt_show_pass(missing).text);
    }
    return BATON_OK;
}

static void add_to_set(verifier *v, stage_set *set, int stage)
{
    for (int i = set->count - 1; i >= 0; i--)
        if (set->stages[i] == stage)
            return;
    int *slot = BT_PUSH(&v->arena, set->stages, set->count);
    if (slot)
        *slot = stage;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* A tensor travels from each stage that has it to the next that reads it. */
static void find_waits(verifier *v, const baton_profile *profile, const int *stage_of)
{
    for (int index = 0; index < profile->node_count; index++) {
        const bt_profile_node *node = &profile->nodes[index];
        int *route = node->is_input ? NULL : BT_NEW(&v->arena, int, node->reader_count);
        if (!route)
            continue;
        for (int i = 0; i < node->reader_count; i++)
            route[i] = stage_of[node->readers[i]];
        qsort(route, (size_t)node->reader_count, sizeof *route, compare_ints);
        for (int i = 0, from = stage_of[index]; i < node->reader_count; from = route[i++]) {
            if (route[i] == from)
                continue;
            add_to_set(v, &v->sources[route[i]], from);
            if (node->needs_gradient)
                add_to_set(v, &v->gradient_sources[from], route[i]);
        }
    }
}

/* Whether `pass` must wait, and if so for which pass of another stage. */
static bool find_blocker(bt_pass *blocker, const verifier *v, bt_pass pass)
{
    if (pass.kind == BT_BACKWARD_WEIGHT)
        return false;
    bool forward = pass.kind == BT_FORWARD;
    const stage_set *set = forward ? &v->sources[pass.stage] : &v->gradient_sources[pass.stage];
    for (int i = 0; i < set->count; i++) {
        *blocker = (bt_pass){set->stages[i], pass.micro_batch, forward ? BT_FORWARD : BT_BACKWARD};
        if (v->progress[blocker->stage * v->batches + pass.micro_batch] <
            (forward ? FORWARD_DONE : INPUT_DONE))
            return true;
    }
    return false;
}

/* Runs the programs without a clock. A device that must wait sleeps on the cell that it needs. */
static baton_status check_liveness(verifier *v, baton_error *err)
{
    const baton_plan *plan = v->plan;
    int devices = plan->program_count, cells = plan->stage_count * v->batches;
    int *position = BT_NEW(&v->arena, int, devices), *awake = BT_NEW(&v->arena, int, devices);
    /* Lists of sleeping devices, counted from 1. */
    int *sleeper = BT_NEW(&v->arena, int, cells), *next_sleeper = BT_NEW(&v->arena, int, devices);
    if (v->arena.failed)
        return bt_fail_memory(err);
    memset(v->progress, NOT_BEGUN, (size_t)cells);
    for (int device = 0; device < devices; device++)
        awake[device] = device;

    bt_pass blocker = {0};
    for (int awake_count = devices; awake_count;) {
        int device = awake[--awake_count];
        const bt_program *program = &plan->programs[device];
        for (; position[device] < program->pass_count; position[device]++) {
            bt_pass pass = program->passes[position[device]];
            if (find_blocker(&blocker, v, pass)) {
                int *list = &sleeper[blocker.stage * v->batches + blocker.micro_batch];
                next_sleeper[device] = *list;
                *list = device + 1;
                break;
            }
            int cell = pass.stage * v->batches + pass.micro_batch;
            v->progress[cell] = pass.kind == BT_FORWARD ? FORWARD_DONE : INPUT_DONE;
            for (; sleeper[cell]; sleeper[cell] = next_sleeper[sleeper[cell] - 1])
                awake[awake_count++] = sleeper[cell] - 1;
        }
    }
    for (int device = 0; device < devices; device++) {
        if (position[device] == plan->programs[device].pass_count)
            continue;
        bt_pass stuck = plan->programs[device].passes[position[device]];
        find_blocker(&blocker, v, stuck);
        int other = v->owner[blocker.stage * v->batches + blocker.micro_batch];
        return bt_fail_input(
            err, "deadlock: device %d waits at %s for %s of device %d, which is stuck at %s",
            device, bt_show_pass(stuck).text, bt_show_pass(blocker).text, other,
            bt_show_pass(plan->programs[other].passes[position[other]]).text);
    }
    return BATON_OK;
}

static baton_status verify_programs(verifier *v, const baton_profile *profile, const int *stage_of,
                                    baton_error *err)
{
    const baton_plan *plan = v->plan;
    if (!plan->program_count)
        return bt_fail_input(err, "has no programs");
    v->batches = bt_plan_micro_batches(plan);
    v->owner = BT_NEW(&v->arena, int, plan->stage_count * v->batches);
    v->progress = BT_NEW(&v->arena, unsigned char, plan->stage_count * v->batches);
    v->sources = BT_NEW(&v->arena, stage_set, plan->stage_count);
    v->gradient_sources = BT_NEW(&v->arena, stage_set, plan->stage_count);
    if (v->arena.failed)
        return bt_fail_memory(err);
    find_waits(v, profile, stage_of);
    baton_status status = check_programs(v, err);
    return status == BATON_OK ? check_liveness(v, err) : status;
}

baton_status bt_plan_verify(const baton_plan *plan, const baton_profile *profile, int device_count,
                            baton_error *err)
{
    verifier v = {.plan = plan};
    int *stage_of = BT_NEW(&v.arena, int, profile->node_count);
    baton_status status =
        stage_of ? bt_plan_locate(stage_of, plan, profile, device_count, err) : bt_fail_memory(err);
    if (status == BATON_OK && !plan->is_excerpt) {
        status = verify_programs(&v, profile, stage_of, err);
        if (status == BATON_EINPUT)
            bt_error_prefix(err, "%s", plan->source);
    }
    bt_arena_free(&v.arena);
    return status;
}
