/* y = cap * tanh(x / cap). */
#include "layers/softcap.h"

#include "kernels/kernels.h"
#include "kernels/set.h"
#include "layers/setup.h"

float bt_read_softcap(bt_json at)
{
    return (float)bt_json_number(at, 1e-20, 1e20, 0);
}

static void setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    float *cap = bt_layer_configure(layer, attributes, arena, sizeof *cap);
    if (!cap || !bt_expect_inputs(layer, attributes, 1, 1) ||
        !bt_expect_dtype(layer, attributes, 0, BT_FLOAT32))
        return;
    layer->shape = layer->input_shapes[0];
    *cap = bt_read_softcap(bt_json_need(attributes, "cap"));
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)layer, (void)samples;
    needs->input_pass_reads = BT_READS_OUTPUT | BT_READS_DY;
    needs->output_may_replace = needs->dx_may_replace_dy = BT_READS_INPUT(0);
}

static void forward_share(const void *context, bt_share share)
{
    const bt_layer_pass *pass = context;
    float *y = pass->call->y;
    const float *x = pass->call->x[0], *cap = pass->layer->config;
    bt_kernels()->softcap(y + share.begin, x + share.begin, *cap, share.end - share.begin);
}

static void backward_share(const void *context, bt_share share)
{
    const bt_layer_pass *pass = context;
    const float *y = pass->call->y, *cap = pass->layer->config;
    bt_kernels()->softcap_backward(pass->call->dx[0] + share.begin, pass->call->dy + share.begin,
                                   y + share.begin, *cap, share.end - share.begin);
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    bt_parallel(forward_share, &(bt_layer_pass){layer, call},
                bt_batch_elements(&layer->shape, call->batch), 4);
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    bt_parallel(backward_share, &(bt_layer_pass){layer, call},
                bt_batch_elements(&layer->shape, call->batch), 2);
}

const bt_layer_ops bt_softcap_ops = {
    .type = "softcap",
    .attributes = (const char *const[]){"cap", NULL},
    .setup = setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
};
