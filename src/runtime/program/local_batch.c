#include "runtime/program/local_batch.h"

static void mark_inputs(bool *reads, const bt_layer_placement *placement, const bt_workload *work,
                        int rank)
{
    const baton_model *model = placement->model;
    for (int layer = 0; layer < model->layer_count; layer++) {
        const bt_model_layer *entry = &model->layers[layer];
        for (int i = 0; work->runs[layer] && i < entry->layer.input_count; i++)
            if (entry->inputs[i] < model->input_count &&
                bt_count_runs(placement, placement->stage_of_layer[layer], rank))
                reads[entry->inputs[i]] = true;
    }
}

baton_status bt_local_batch_create(bt_local_batch *out, const bt_layer_placement *placement,
                                   const bt_workload *work, int rank, bt_arena *arena,
                                   baton_error *err)
{
    const baton_model *model = placement->model;
    bool *reads = NULL;
    *out = (bt_local_batch){.model = model,
                            .micro_batch_count = placement->micro_batches,
                            .micro_batch = placement->plan->micro_batch,
                            .needs_data = model->sequence_length || work->options.with_outputs};
    if (!work->options.with_outputs) {
        out->micro_batches = bt_own_micro_batches(&out->micro_batch_count, placement, rank, arena);
        reads = BT_NEW(arena, bool, model->input_count);
        if (!out->micro_batches || !reads)
            return bt_fail_memory(err);
        mark_inputs(reads, placement, work, rank);
        for (int i = 0; i < model->input_count; i++)
            out->needs_data |= reads[i];
    }
    baton_status status = bt_samples_create_for(
        &out->samples, model, reads, out->micro_batch_count * out->micro_batch, arena, err);
    return status == BATON_OK ? bt_samples_create(&out->read, model, 1, arena, err) : status;
}

void bt_local_batch_begin(bt_local_batch *batch, int count)
{
    batch->samples.count = 0;
    batch->samples.left_out = count;
}

int bt_local_batch_next(const bt_local_batch *batch)
{
    int held = batch->samples.count, j = held / batch->micro_batch;
    if (j == batch->micro_batch_count)
        return -1;
    int place = (batch->micro_batches ? batch->micro_batches[j] : j) * batch->micro_batch +
                held % batch->micro_batch;
    return place < bt_whole_count(&batch->samples) ? place : -1;
}

void bt_local_batch_keep(bt_local_batch *batch)
{
    bt_samples_append(&batch->samples, &batch->read, batch->model);
    batch->samples.left_out--;
}

void bt_local_batch_read(bt_local_batch *batch, const bt_dataset *dataset, int count,
                         bt_example_order *order, const void *context, int64_t *pairs)
{
    int sides = bt_dataset_has_pairs(dataset) ? 2 : 1;
    for (int place = 0; pairs && place < count; place++)
        pairs[place] = order(context, place);
    bt_local_batch_begin(batch, count * sides);
    for (int place; (place = bt_local_batch_next(batch)) >= 0; bt_local_batch_keep(batch)) {
        batch->read.count = 0;
        if (batch->needs_data)
            bt_dataset_append(dataset, order(context, place / sides) * sides + place % sides,
                              &batch->read);
    }
}
