/* The relatives of ReLU that take a parameter: leaky_relu, elu and softplus. */
#include <math.h>

#include "kernels/kernels.h"
#include "layers/setup.h"

typedef enum { LEAKY_RELU, ELU, SOFTPLUS } rectifier_kind;

enum { SOFTPLUS_LINEAR_FROM = 20 }; /* PyTorch's threshold */

typedef struct {
    rectifier_kind kind;
    float parameter;
} rectifier;

typedef struct {
    rectifier f;
    const bt_call *call;
} rectifier_pass;

static float value_at(rectifier f, float x)
{
    float p = f.parameter;
    if (f.kind == SOFTPLUS)
        return p * x > SOFTPLUS_LINEAR_FROM ? x : log1pf(expf(p * x)) / p;
    return x > 0 ? x : p * (f.kind == ELU ? expm1f(x) : x);
}

static float slope_at(rectifier f, float x)
{
    float p = f.parameter;
    if (f.kind == SOFTPLUS)
        return 1 / (1 + expf(-p * x));
    return x > 0 ? 1 : p * (f.kind == ELU ? expf(x) : 1);
}

static void setup(bt_layer *layer, bt_json at, bt_arena *arena, rectifier_kind kind,
                  double fallback)
{
    rectifier *f = bt_layer_configure(layer, at, arena, sizeof *f);
    if (!f || !bt_expect_inputs(layer, at, 1, 1) || !bt_expect_dtype(layer, at, 0, BT_FLOAT32))
        return;
    bt_json parameter = bt_json_get(at, layer->ops->attributes[0]);
    *f = (rectifier){
        kind, (float)bt_json_number(parameter, kind == SOFTPLUS ? 1e-6 : -1e6, 1e6, fallback)};
    layer->shape = layer->input_shapes[0];
}

static void leaky_relu_setup(bt_layer *layer, bt_json at, bt_arena *arena)
{
    setup(layer, at, arena, LEAKY_RELU, 0.01);
}

static void elu_setup(bt_layer *layer, bt_json at, bt_arena *arena)
{
    setup(layer, at, arena, ELU, 1);
}

static void softplus_setup(bt_layer *layer, bt_json at, bt_arena *arena)
{
    setup(layer, at, arena, SOFTPLUS, 1);
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    (void)layer, (void)samples;
    needs->input_pass_reads = BT_READS_INPUT(0) | BT_READS_DY;
    needs->dx_may_replace_dy = BT_READS_INPUT(0);
}

static void forward_some(const void *context, bt_share share)
{
    const rectifier_pass *pass = context;
    const float *x = pass->call->x[0];
    float *y = pass->call->y;
    rectifier f = pass->f;
    for (int64_t i = share.begin; i < share.end; i++)
        y[i] = value_at(f, x[i]);
}

static void backward_some(const void *context, bt_share share)
{
    const rectifier_pass *pass = context;
    const float *x = pass->call->x[0], *dy = pass->call->dy;
    float *dx = pass->call->dx[0];
    rectifier f = pass->f;
    for (int64_t i = share.begin; i < share.end; i++)
        dx[i] = dy[i] * slope_at(f, x[i]);
}

static void for_each_element(const bt_layer *layer, const bt_call *call, bt_task *task)
{
    bt_parallel(task, &(rectifier_pass){*(const rectifier *)layer->config, call},
                bt_batch_elements(&layer->shape, call->batch), 8);
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    for_each_element(layer, call, forward_some);
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    for_each_element(layer, call, backward_some);
}

#define RECTIFIER(name, parameter)                                                                 \
    const bt_layer_ops bt_##name##_ops = {                                                         \
        .type = #name,                                                                             \
        .attributes = (const char *const[]){parameter, NULL},                                      \
        .setup = name##_setup,                                                                     \
        .needs = needs,                                                                            \
        .forward = forward,                                                                        \
        .backward_input = backward_input,                                                          \
    }

RECTIFIER(leaky_relu, "slope");
RECTIFIER(elu, "alpha");
RECTIFIER(softplus, "beta");
