/* Users' layer types. */
#include "api/calls.h"
#include "baton/layer.h"

/* y = gain * (the sum of x), keeping that sum for the backward pass. */
static void setup(baton_layer *layer, void *config, void *context)
{
    (void)context;
    *(int64_t *)config = baton_layer_input(layer, 0).dims[0];
    baton_layer_set_output(layer,
                           &(baton_shape){.rank = (int)baton_layer_integer(layer, "rank", 0)});
    baton_layer_add_weight(layer, "gain", &(baton_shape){0}, BATON_INIT_CONSTANT,
                           baton_layer_number(layer, "gain", 1));
    baton_layer_reserve(layer, sizeof(float), 0);
    if (baton_layer_flag(layer, "refuse", false))
        baton_layer_fail(layer, baton_layer_text(layer, "why", ""));
}

static void forward(const baton_layer_pass *pass)
{
    int64_t width = *(const int64_t *)pass->config;
    float *sums = pass->saved;
    for (int sample = 0; sample < pass->samples; sample++) {
        sums[sample] = 0;
        for (int64_t i = 0; i < width; i++)
            sums[sample] += ((const float *)pass->x[0])[sample * width + i];
        ((float *)pass->y)[sample] = *pass->w[0] * sums[sample];
    }
}

static void backward_input(const baton_layer_pass *pass)
{
    for (int64_t i = 0; i < pass->x_counts[0]; i++)
        pass->dx[0][i] = *pass->w[0] * pass->dy[i / *(const int64_t *)pass->config];
}

static void backward_weight(const baton_layer_pass *pass)
{
    for (int sample = 0; sample < pass->samples; sample++)
        *pass->dw[0] += pass->dy[sample] * ((const float *)pass->saved)[sample];
}

/* The loss is the input times the number at `context`. */
static void score(const baton_layer_pass *pass)
{
    float factor = *(const float *)pass->context;
    for (int sample = 0; sample < pass->samples; sample++) {
        *pass->loss += factor * ((const float *)pass->x[0])[sample];
        if (pass->dx[0])
            pass->dx[0][sample] = factor * pass->loss_scale;
    }
}

static void register_types(void)
{
    static float factor = 10;
    baton_layer_type type;
    baton_layer_type_init(&type, sizeof type);
    type.name = "cost";
    type.is_loss = true;
    type.context = &factor;
    type.forward = score;
    assert_ok(baton_layer_register(&type, &test_error));

    baton_layer_type_init(&type, sizeof type);
    type.name = "total";
    type.attributes = (const char *const[]){"gain", "rank", "refuse", "why", NULL};
    type.config_size = sizeof(int64_t);
    type.setup = setup;
    type.forward = forward;
    type.backward_input = backward_input;
    type.backward_weight = backward_weight;
    assert_ok(baton_layer_register(&type, &test_error));
}

static const char *graph_with(const char *attributes)
{
    return scratch_graph(
        test_format("'inputs': [{'name': 'x', 'shape': [2]}], 'layers': ["
                    "{'name': 'shift', 'type': 'constant', 'trainable': true},"
                    "{'name': 'shifted', 'type': 'add', 'inputs': ['x', 'shift']},"
                    "{'name': 'sum', 'type': 'total', %s}, {'name': 'loss', 'type': 'cost'}]",
                    attributes));
}

Test(custom_layer, trains_over_several_micro_batches, .init = register_types)
{
    baton_session *session = open_session(graph_with("'gain': 3"), 2, 1);
    const float x[] = {1, 2, 3, 4};
    baton_call call = call_of(NULL, 2, (baton_input[]){FLOATS("x", x), {0}}, NULL);
    for (int again = 0; again < 2; again++) {
        double loss;
        float gain, shift;
        assert_ok(baton_session_backward(session, &call, &loss, &test_error));
        assert_ok(baton_session_get_gradient(session, "sum.gain", &gain, 1, &test_error));
        assert_ok(baton_session_get_gradient(session, "shift", &shift, 1, &test_error));
        cr_assert(loss == 150 && gain == 50 && shift == 60, "%g %g %g", loss, gain, shift);
    }
}

Test(custom_layer, errors_name_the_layer, .init = register_types)
{
    baton_model *model;
    const char *cases[][2] = {{"'refuse': true, 'why': 'too wide'", "too wide"},
                              {"'gian': 2", "'gain'"},
                              {"'gain': 'big'", "number"},
                              {"'rank': 9", "not valid"}};
    for (int i = 0; i < BT_COUNT(cases); i++) {
        assert_refused(baton_model_load(&model, graph_with(cases[i][0]), NULL, &test_error),
                       cases[i][1]);
        assert_contains(test_error.message, "'sum'");
    }
}

Test(custom_layer, a_type_needs_a_new_name_and_a_forward_pass)
{
    baton_layer_type type;
    baton_layer_type_init(&type, sizeof type);
    type.name = "linear";
    assert_refused(baton_layer_register(&type, &test_error), "forward pass");
    type.forward = forward;
    assert_refused(baton_layer_register(&type, &test_error), "already a layer type 'linear'");
}
