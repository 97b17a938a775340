/* y = dropout(x) + an optional residual. */
#include "layers/dropping.h"

typedef struct {
    double rate;
} dropout_config;

static void setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    dropout_config *config = bt_layer_configure(layer, attributes, arena, sizeof *config);
    if (!config || !bt_expect_inputs(layer, attributes, 1, 2) ||
        !bt_expect_dtype(layer, attributes, 0, BT_FLOAT32))
        return;
    layer->shape = layer->input_shapes[0];
    if (layer->input_count == 2)
        bt_expect_shape(layer, attributes, 1, &layer->shape);
    config->rate = bt_read_rate(bt_json_need(attributes, "rate"));
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)samples;
    unsigned residual = layer->input_count == 2 ? BT_READS_INPUT(1) : 0;
    needs->input_pass_reads = BT_READS_DY;
    needs->output_may_replace = BT_READS_INPUT(0) | residual;
    needs->dx_may_replace_dy = residual ? 0 : BT_READS_INPUT(0);
    needs->dx_is_dy = residual;
}

static void drop(const bt_layer *layer, const bt_batch *batch, float *y, const float *x,
                 const float *addend)
{
    const dropout_config *config = layer->config;
    bt_mask mask = {layer, batch, &layer->shape, batch->training ? config->rate : 0, 0};
    bt_drop(&mask, y, x, addend, 0, bt_batch_elements(&layer->shape, batch));
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    drop(layer, call->batch, call->y, call->x[0], layer->input_count == 2 ? call->x[1] : NULL);
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    if (call->dx[0])
        drop(layer, call->batch, call->dx[0], call->dy, NULL);
}

const bt_layer_ops bt_dropout_ops = {
    .type = "dropout",
    .attributes = (const char *const[]){"rate", NULL},
    .setup = setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
};
