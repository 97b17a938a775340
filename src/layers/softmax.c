/* Softmax and its logarithm, over the last dimension. */
#include <math.h>
#include <string.h>

#include "kernels/kernels.h"
#include "kernels/set.h"
#include "layers/setup.h"

/* One row. Forward, `in` is x and `y` is NULL; backward, `in` is dy. */
typedef void row_function(float *out, const float *in, const float *y, int64_t width);

typedef struct {
    row_function *function;
    float *out;
    const float *in, *y;
    int64_t width;
} row_pass;

static void setup(bt_layer *layer, bt_json at, bt_arena *arena)
{
    (void)arena;
    if (bt_expect_inputs(layer, at, 1, 1) && bt_expect_rows(layer, at, 0))
        layer->shape = layer->input_shapes[0];
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)layer, (void)samples;
    needs->input_pass_reads = BT_READS_OUTPUT | BT_READS_DY;
}

static void softmax(float *out, const float *x, const float *y, int64_t width)
{
    (void)y;
    float sum;
    bt_kernels()->softmax(out, x, 1, width, &sum);
}

static void softmax_gradient(float *dx, const float *dy, const float *y, int64_t width)
{
    memcpy(dx, dy, (size_t)width * sizeof(float));
    bt_kernels()->softmax_backward(dx, y, width);
}

static void log_softmax(float *out, const float *x, const float *y, int64_t width)
{
    (void)y;
    float sum, peak = bt_kernels()->softmax(out, x, 1, width, &sum), log_sum = logf(sum);
    for (int64_t i = 0; i < width; i++)
        out[i] = x[i] - peak - log_sum;
}

static void log_softmax_gradient(float *dx, const float *dy, const float *y, int64_t width)
{
    float sum;
    bt_kernels()->softmax(dx, y, 1, width, &sum);
    bt_kernels()->scale(dx, dx, -bt_kernels()->total(dy, width), dy, width);
}

static void run_rows(const void *context, bt_share rows)
{
    const row_pass *pass = context;
    for (int64_t at = rows.begin * pass->width; at < rows.end * pass->width; at += pass->width)
        pass->function(pass->out + at, pass->in + at, pass->y ? pass->y + at : NULL, pass->width);
}

static void for_each_row(const bt_layer *layer, const bt_call *call, row_pass pass)
{
    pass.width = bt_width(&layer->shape);
    bt_parallel(run_rows, &pass, bt_batch_rows(&layer->shape, call->batch), 4 * pass.width);
}

static void softmax_forward(const bt_layer *layer, const bt_call *call)
{
    for_each_row(layer, call, (row_pass){softmax, call->y, .in = call->x[0]});
}

static void softmax_backward(const bt_layer *layer, const bt_call *call)
{
    for_each_row(layer, call, (row_pass){softmax_gradient, call->dx[0], call->dy, .y = call->y});
}

static void log_softmax_forward(const bt_layer *layer, const bt_call *call)
{
    for_each_row(layer, call, (row_pass){log_softmax, call->y, .in = call->x[0]});
}

static void log_softmax_backward(const bt_layer *layer, const bt_call *call)
{
    for_each_row(layer, call,
                 (row_pass){log_softmax_gradient, call->dx[0], call->dy, .y = call->y});
}

const bt_layer_ops bt_softmax_ops = {
    .type = "softmax",
    .attributes = (const char *const[]){NULL},
    .setup = setup,
    .needs = needs,
    .forward = softmax_forward,
    .backward_input = softmax_backward,
};

const bt_layer_ops bt_log_softmax_ops = {
    .type = "log_softmax",
    .attributes = (const char *const[]){NULL},
    .setup = setup,
    .needs = needs,
    .forward = log_softmax_forward,
    .backward_input = log_softmax_backward,
};
