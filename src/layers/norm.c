/* Layer norm and RMS norm, over the last dimension. Backward measures each row again, which costs
 * nothing while the row is in cache. It also sums the weights' gradients, and hands just those
 * over, so that a late weight pass keeps no tensor alive. */
#include "base/common.h"
#include "kernels/kernels.h"
#include "kernels/set.h"
#include "layers/setup.h"

enum { GAIN, BIAS };

static bt_norm *start_setup(bt_layer *layer, bt_json attributes, bt_arena *arena, double epsilon)
{
    bt_norm *norm = bt_layer_configure(layer, attributes, arena, sizeof *norm);
    if (!norm || !bt_expect_inputs(layer, attributes, 1, 1) ||
        !bt_expect_rows(layer, attributes, 0))
        return NULL;
    layer->shape = layer->input_shapes[0];
    norm->width = bt_width(&layer->shape);
    norm->epsilon = (float)bt_json_number(bt_json_get(attributes, "epsilon"), 0, 1e6, epsilon);
    return norm;
}

static void add_weight(bt_layer *layer, bt_arena *arena, const char *role, double value)
{
    bt_layer_add_weight(layer, arena, role, bt_vector_shape(bt_width(&layer->shape)),
                        (bt_init){BT_INIT_CONSTANT, value});
}

static void layer_norm_setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    bt_norm *norm = start_setup(layer, attributes, arena, 1e-5);
    if (!norm)
        return;
    norm->centred = true;
    add_weight(layer, arena, "weight", 1);
    if (bt_json_bool(bt_json_get(attributes, "bias"), true))
        add_weight(layer, arena, "bias", 0);
}

static void rms_norm_setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    bt_norm *norm = start_setup(layer, attributes, arena, 1e-6);
    if (!norm)
        return;
    norm->offset = (float)bt_json_number(bt_json_get(attributes, "offset"), -1e6, 1e6, 0);
    add_weight(layer, arena, "weight", 1 - norm->offset);
}

/* The gain's gradient and then the bias's, in whole cache lines. */
static int64_t sums_floats(const bt_layer *layer)
{
    return bt_round_up(2 * bt_width(&layer->shape), 16);
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)samples;
    needs->input_pass_reads = BT_READS_INPUT(0) | BT_READS_DY;
    needs->output_may_replace = needs->dx_may_replace_dy = BT_READS_INPUT(0);
    needs->handoff_bytes = (size_t)sums_floats(layer) * sizeof(float);
    needs->scratch_bytes = needs->handoff_bytes * (size_t)bt_threads();
}

static bt_norm with_weights(const bt_layer_pass *pass)
{
    bt_norm norm = *(const bt_norm *)pass->layer->config;
    norm.gain = pass->call->w[GAIN];
    norm.bias = pass->layer->weight_count > BIAS ? pass->call->w[BIAS] : NULL;
    return norm;
}

static void forward_share(const void *context, bt_share share)
{
    const bt_layer_pass *pass = context;
    const bt_kernel_set *set = bt_kernels();
    bt_norm norm = with_weights(pass);
    for (int64_t at = share.begin * norm.width; at < share.end * norm.width; at += norm.width)
        set->norm((float *)pass->call->y + at, (const float *)pass->call->x[0] + at, &norm);
}

static void backward_share(const void *context, bt_share share)
{
    const bt_layer_pass *pass = context;
    const bt_call *call = pass->call;
    const bt_kernel_set *set = bt_kernels();
    bt_norm norm = with_weights(pass);
    float *sums = (float *)call->scratch + share.thread * sums_floats(pass->layer);
    float *dgain = call->handoff ? sums : NULL, *dbias = call->handoff ? sums + norm.width : NULL;
    for (int64_t at = share.begin * norm.width; at < share.end * norm.width; at += norm.width)
        set->norm_backward(call->dx[0] ? call->dx[0] + at : NULL, dgain, dbias, call->dy + at,
                           (const float *)call->x[0] + at, &norm);
}

static void for_each_row(bt_task *task, const bt_layer *layer, const bt_call *call)
{
    bt_parallel(task, &(bt_layer_pass){layer, call}, bt_batch_rows(&layer->shape, call->batch),
                3 * bt_width(&layer->shape));
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    for_each_row(forward_share, layer, call);
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    int64_t floats = sums_floats(layer);
    int threads = bt_threads();
    memset(call->scratch, 0, (size_t)(threads * floats) * sizeof(float));
    for_each_row(backward_share, layer, call);
    if (call->handoff)
        bt_column_sums(call->handoff, call->scratch, threads, floats, floats, false);
}

static void backward_weight(const bt_layer *layer, const bt_call *call)
{
    int64_t width = bt_width(&layer->shape);
    for (int i = 0; i < layer->weight_count; i++)
        if (call->dw[i])
            bt_kernels()->scale(call->dw[i], (const float *)call->handoff + i * width, 1,
                                call->accumulate[i] ? call->dw[i] : NULL, width);
}

const bt_layer_ops bt_layer_norm_ops = {
    .type = "layer_norm",
    .attributes = (const char *const[]){"epsilon", "bias", NULL},
    .setup = layer_norm_setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
    .backward_weight = backward_weight,
};

const bt_layer_ops bt_rms_norm_ops = {
    .type = "rms_norm",
    .attributes = (const char *const[]){"epsilon", "offset", NULL},
    .setup = rms_norm_setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
    .backward_weight = backward_weight,
};
