#include "wave.h"

#include <math.h>

typedef struct {
    int64_t width;
} wave;

static void setup(baton_layer *layer, void *config, void *context)
{
    (void)context;
    baton_shape input = baton_layer_input(layer, 0);
    if (input.dtype != BATON_FLOAT32 || input.rank != 1) {
        baton_layer_fail(layer, "the input must be a vector of floats");
        return;
    }
    ((wave *)config)->width = input.dims[0];
    baton_layer_add_weight(layer, "frequency", &input, BATON_INIT_CONSTANT,
                           baton_layer_number(layer, "frequency", 1));
}

static void forward(const baton_layer_pass *pass)
{
    int64_t width = ((const wave *)pass->config)->width;
    const float *x = pass->x[0], *frequency = pass->w[0];
    float *y = pass->y;
    for (int64_t i = 0; i < pass->y_count; i++)
        y[i] = sinf(frequency[i % width] * x[i]);
}

static void backward_input(const baton_layer_pass *pass)
{
    int64_t width = ((const wave *)pass->config)->width;
    const float *x = pass->x[0], *frequency = pass->w[0];
    for (int64_t i = 0; pass->dx[0] && i < pass->y_count; i++)
        pass->dx[0][i] = pass->dy[i] * frequency[i % width] * cosf(frequency[i % width] * x[i]);
}

static void backward_weight(const baton_layer_pass *pass)
{
    int64_t width = ((const wave *)pass->config)->width;
    const float *x = pass->x[0], *frequency = pass->w[0];
    for (int64_t i = 0; i < pass->y_count; i++)
        pass->dw[0][i % width] += pass->dy[i] * x[i] * cosf(frequency[i % width] * x[i]);
}

baton_status register_wave(baton_error *err)
{
    baton_layer_type type;
    baton_layer_type_init(&type, sizeof type);
    type.name = "wave";
    type.attributes = (const char *const[]){"frequency", NULL};
    type.config_size = sizeof(wave);
    type.setup = setup;
    type.forward = forward;
    type.backward_input = backward_input;
    type.backward_weight = backward_weight;
    return baton_layer_register(&type, err);
}
