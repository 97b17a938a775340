/* The sum of its inputs. */
#include "layers/arrays.h"
#include "layers/setup.h"

static void setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    (void)arena;
    if (!bt_expect_inputs(layer, attributes, 2, BT_MAX_INPUTS) ||
        !bt_expect_dtype(layer, attributes, 0, BT_FLOAT32))
        return;
    layer->shape = layer->input_shapes[0];
    for (int i = 1; i < layer->input_count; i++)
        bt_expect_shape(layer, attributes, i, &layer->shape);
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)samples;
    /* With more inputs, one that is listed twice would be overwritten before its second turn. */
    if (layer->input_count == 2)
        needs->output_may_replace = BT_READS_INPUT(0) | BT_READS_INPUT(1);
    needs->dx_is_dy = BT_READS_INPUT(layer->input_count) - 1;
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    int64_t count = bt_batch_elements(&layer->shape, call->batch);
    for (int i = 1; i < layer->input_count; i++)
        bt_array_scale(call->y, call->x[i], 1, i == 1 ? call->x[0] : call->y, count);
}

const bt_layer_ops bt_add_ops = {
    .type = "add",
    .attributes = (const char *const[]){NULL},
    .setup = setup,
    .needs = needs,
    .forward = forward,
};
