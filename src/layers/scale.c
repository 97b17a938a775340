/* Multiplies by a constant. */
#include <float.h>

#include "layers/arrays.h"
#include "layers/setup.h"

typedef struct {
    double factor;
} scale_config;

static void setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    scale_config *config = bt_layer_configure(layer, attributes, arena, sizeof *config);
    if (!config || !bt_expect_inputs(layer, attributes, 1, 1))
        return;
    layer->shape = layer->input_shapes[0];
    bt_json factor = bt_json_need(attributes, "factor");
    config->factor = layer->shape.dtype == BT_INT32
                         ? (double)bt_json_int(factor, INT32_MIN, INT32_MAX, 1)
                         : bt_json_number(factor, -FLT_MAX, FLT_MAX, 1);
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)layer, (void)samples;
    needs->input_pass_reads = BT_READS_DY;
    needs->output_may_replace = needs->dx_may_replace_dy = BT_READS_INPUT(0);
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    const scale_config *config = layer->config;
    int64_t count = bt_batch_elements(&layer->shape, call->batch);
    if (layer->shape.dtype == BT_FLOAT32) {
        bt_array_scale(call->y, call->x[0], (float)config->factor, NULL, count);
        return;
    }
    /* Unsigned, so that it wraps. */
    const uint32_t *x = call->x[0];
    uint32_t *y = call->y, factor = (uint32_t)(int32_t)config->factor;
    for (int64_t i = 0; i < count; i++)
        y[i] = x[i] * factor;
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    const scale_config *config = layer->config;
    bt_array_scale(call->dx[0], call->dy, (float)config->factor, NULL,
                   bt_batch_elements(&layer->shape, call->batch));
}

const bt_layer_ops bt_scale_ops = {
    .type = "scale",
    .attributes = (const char *const[]){"factor", NULL},
    .setup = setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
};
