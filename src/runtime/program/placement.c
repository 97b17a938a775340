#include "runtime/program/placement.h"

#include <stdlib.h>

bool bt_layer_placement_create(bt_layer_placement *out, const baton_model *model,
                               const baton_plan *plan, const int *stage_of_node, bt_arena *arena)
{
    size_t micro_batches = (size_t)bt_plan_micro_batches(plan);
    *out = (bt_layer_placement){
        .model = model,
        .plan = plan,
        .micro_batches = (int)micro_batches,
        .stage_of_layer = BT_NEW(arena, int, model->layer_count),
        .runners = BT_NEW(arena, int, plan->stage_count *micro_batches),
    };
    if (!out->stage_of_layer || !out->runners)
        return false;
    for (int layer = 0; layer < model->layer_count; layer++)
        out->stage_of_layer[layer] = stage_of_node[model->layers[layer].node];
    for (int rank = 0; rank < plan->program_count; rank++) {
        for (int i = 0; i < plan->programs[rank].pass_count; i++) {
            bt_pass pass = plan->programs[rank].passes[i];
            out->runners[pass.stage * micro_batches + pass.micro_batch] = rank;
        }
    }
    return true;
}

int bt_count_runs(const bt_layer_placement *placement, int stage, int rank)
{
    const bt_program *program = &placement->plan->programs[rank];
    int count = 0;
    for (int i = 0; i < program->pass_count; i++)
        count += program->passes[i].kind == BT_FORWARD && program->passes[i].stage == stage;
    return count;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int *bt_own_micro_batches(int *count, const bt_layer_placement *placement, int rank,
                          bt_arena *arena)
{
    const bt_program *program = &placement->plan->programs[rank];
    int *list = BT_NEW(arena, int, program->pass_count);
    *count = 0;
    if (!list)
        return NULL;
    for (int i = 0; i < program->pass_count; i++)
        list[i] = program->passes[i].micro_batch;
    qsort(list, (size_t)program->pass_count, sizeof *list, ascending);
    for (int i = 0; i < program->pass_count; i++)
        if (i == 0 || list[i] != list[*count - 1])
            list[(*count)++] = list[i];
    return list;
}

int bt_find_micro_batch(const int *list, int count, int micro_batch)
{
    return (int)((const int *)bsearch(&micro_batch, list, (size_t)count, sizeof *list, ascending) -
                 list);
}

static void mark_running(bt_workload *work, const baton_model *model)
{
    const bt_routine_options *options = &work->options;
    const bt_method *method = work->method;
    for (int i = 0; i < method->loss_count; i++)
        work->runs[method->losses[i]] = true;
    if (options->with_outputs || options->with_output_gradients)
        for (int i = 0; i < method->output_count; i++)
            if (method->outputs[i] >= model->input_count)
                work->runs[method->outputs[i] - model->input_count] = true;
    for (int layer = model->layer_count - 1; layer >= 0; layer--) {
        const bt_model_layer *entry = &model->layers[layer];
        for (int i = 0; work->runs[layer] && i < entry->layer.input_count; i++)
            if (entry->inputs[i] >= model->input_count)
                work->runs[entry->inputs[i] - model->input_count] = true;
    }
}

static void mark_gradients(bt_workload *work, const baton_model *model)
{
    for (int layer = 0; layer < model->layer_count; layer++) {
        const bt_model_layer *entry = &model->layers[layer];
        if (!work->runs[layer])
            continue;
        for (int i = 0; i < entry->layer.weight_count; i++)
            work->trains[layer] |= model->params[entry->layer.weights[i].param].trainable;
        bool upstream = work->trains[layer];
        for (int i = 0; i < entry->layer.input_count; i++)
            upstream |= work->has_gradient[entry->inputs[i]];
        work->has_gradient[model->input_count + layer] =
            upstream && entry->layer.shape.dtype == BT_FLOAT32;
    }
}

bool bt_workload_create(bt_workload *out, const baton_model *model,
                        const bt_routine_options *options, bt_arena *arena)
{
    *out = (bt_workload){
        .options = *options,
        .method = &model->methods[options->method],
        .runs = BT_NEW(arena, bool, model->layer_count),
        .has_gradient = BT_NEW(arena, bool, bt_model_tensor_count(model)),
        .trains = BT_NEW(arena, bool, model->layer_count),
    };
    if (!out->runs || !out->has_gradient || !out->trains)
        return false;
    mark_running(out, model);
    if (options->backward)
        mark_gradients(out, model);
    return true;
}
