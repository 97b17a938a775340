#include "model/samples.h"

#include "base/common.h"

static void fill_default(void *values, const bt_model_input *input, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (input->shape.dtype == BT_INT32)
            ((int32_t *)values)[i] = (int32_t)input->default_value;
        else
            ((float *)values)[i] = (float)input->default_value;
    }
}

baton_status bt_samples_create(bt_samples *out, const baton_model *model, int capacity,
                               bt_arena *arena, baton_error *err)
{
    return bt_samples_create_for(out, model, NULL, capacity, arena, err);
}

baton_status bt_samples_create_for(bt_samples *out, const baton_model *model, const bool *kept,
                                   int capacity, bt_arena *arena, baton_error *err)
{
    if ((int64_t)capacity * model->sequence_length > INT32_MAX)
        return bt_fail_input(err, "a batch of %d samples of %d positions has more than 2^31 in all",
                             capacity, model->sequence_length);
    *out = (bt_samples){
        .offsets = BT_NEW(arena, int32_t, (size_t)capacity + 1),
        .inputs = BT_NEW(arena, void *, model->input_count),
    };
    for (int i = 0; i < model->input_count && !arena->failed; i++) {
        const bt_model_input *input = &model->inputs[i];
        int64_t each = bt_shape_elements(&input->shape);
        if (kept && !kept[i])
            continue;
        out->inputs[i] = bt_arena_alloc(arena, (size_t)capacity, (size_t)each * BT_ELEMENT_BYTES);
        if (out->inputs[i] && input->has_default)
            fill_default(out->inputs[i], input, capacity * each);
    }
    return arena->failed ? bt_fail_memory(err) : BATON_OK;
}

void bt_samples_append(bt_samples *samples, const bt_samples *from, const baton_model *model)
{
    for (int i = 0; i < model->input_count; i++) {
        const bt_tensor_shape *shape = &model->inputs[i].shape;
        int64_t at = bt_elements_before(shape, samples->offsets, samples->count);
        if (samples->inputs[i])
            memcpy((char *)samples->inputs[i] + at * BT_ELEMENT_BYTES, from->inputs[i],
                   (size_t)bt_elements_before(shape, from->offsets, 1) * BT_ELEMENT_BYTES);
    }
    samples->offsets[samples->count + 1] = samples->offsets[samples->count] + from->offsets[1];
    samples->count++;
}
