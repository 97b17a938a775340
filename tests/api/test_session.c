/* Sessions, on models small enough to work out by hand. */
#include <math.h>

#include "api/calls.h"

/* y = w . x + b, with w = (1, 1) and b = 0. */
static const char line[] =
    "'inputs': [{'name': 'x', 'shape': [2]}, {'name': 'target'}],"
    "'layers': [{'name': 'y', 'type': 'linear', 'out': 1,"
    "            'weights': {'weight': {'value': 1}, 'bias': {'value': 0}}},"
    "           {'name': 'loss', 'type': 'mean_squared_error', 'inputs': ['y', 'target']}],"
    "'methods': {'predict': {'outputs': ['y']}, 'fit': {'outputs': ['y'], 'losses': ['loss']}}";

static const float x[] = {1, 2, 3, 4, 0, 1, 2, 0}, target[] = {2, 5, 1, 4};
static const baton_input x_only[] = {FLOATS("x", x), {0}};
static const baton_input x_and_target[] = {FLOATS("x", x), FLOATS("target", target), {0}};

static void assert_floats(const float *got, const float *want, int count)
{
    for (int i = 0; i < count; i++)
        cr_assert_float_eq(got[i], want[i], 1e-6, "element %d is %g, not %g", i, got[i], want[i]);
}

Test(session, forward_backward_and_step)
{
    for (int micro_batch = 0; micro_batch <= 3; micro_batch++) {
        baton_session *session = open_session(scratch_graph(line), 5, micro_batch);
        float y[4], values[2];
        double loss;
        baton_call call = call_of(NULL, 4, x_and_target, (baton_output[]){FLOATS("y", y), {0}});
        assert_ok(baton_session_backward(session, &call, &loss, &test_error));
        assert_floats(y, (float[]){3, 7, 1, 2}, 4);
        cr_assert_float_eq(loss, (1 + 4 + 0 + 4) / 4.0, 1e-6);
        assert_ok(baton_session_get_gradient(session, "y.weight", values, 2, &test_error));
        assert_floats(values, (float[]){1.5f, 5}, 2);

        assert_ok(baton_session_step(session, &test_error));
        assert_ok(baton_session_get_weights(session, "y.weight", values, 2, &test_error));
        assert_floats(values, (float[]){0.25f, -1.5f}, 2);
        assert_refused(baton_session_step(session, &test_error), "no gradients");
    }
}

Test(session, takes_gradients_from_a_loss_of_the_callers)
{
    baton_session *session = open_session(scratch_graph(line), 4, 2);
    const float dy[] = {1, 0, 0, 10};
    float gradient[2];
    baton_call call = call_of("predict", 4, x_only, NULL);
    assert_refused(baton_session_backward(session, &call, NULL, &test_error), "has no loss");
    call.output_gradients = (baton_input[]){FLOATS("y", dy), {0}};
    assert_ok(baton_session_backward(session, &call, NULL, &test_error));
    assert_ok(baton_session_get_gradient(session, "y.weight", gradient, 2, &test_error));
    assert_floats(gradient, (float[]){21, 2}, 2);

    call.method = "fit";
    call.inputs = x_and_target;
    assert_ok(baton_session_backward(session, &call, NULL, &test_error));
    assert_ok(baton_session_get_gradient(session, "y.weight", gradient, 2, &test_error));
    assert_floats(gradient, (float[]){22.5f, 7}, 2);
}

Test(session, saves_the_weights_that_were_set)
{
    baton_session *session = open_session(scratch_graph(line), 1, 0);
    assert_ok(baton_session_set_weights(session, "y.weight", (float[]){10, 1}, 2, &test_error));
    assert_ok(baton_session_save(session, scratch_path("saved"), &test_error));

    float y[4];
    baton_call call = call_of("fit", 4, x_only, (baton_output[]){FLOATS("y", y), {0}});
    session = open_session(scratch_path("saved"), 4, 0);
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    assert_floats(y, (float[]){12, 34, 1, 20}, 4);
    assert_refused(baton_session_run(session, &call, &(double){0}, &test_error),
                   "input 'target' is missing");
}

Test(session, a_step_that_is_not_finite_leaves_the_weights)
{
    baton_session *session = open_session(scratch_graph(line), 1, 0);
    float bad[] = {NAN, 1}, weights[2];
    baton_input inputs[] = {FLOATS("x", bad), {"target", BATON_FLOAT32, target, 1}, {0}};
    baton_call call = call_of(NULL, 1, inputs, NULL);
    assert_ok(baton_session_backward(session, &call, NULL, &test_error));
    cr_assert_eq(baton_session_step(session, &test_error), BATON_ENUMERIC);
    assert_ok(baton_session_get_weights(session, "y.weight", weights, 2, &test_error));
    assert_floats(weights, (float[]){1, 1}, 2);
}

Test(session, scalars_have_defaults_and_stand_for_all_samples)
{
    baton_session *session = open_session(source_path("examples/bundle/codec.json"), 2, 0);
    const int32_t xs[] = {1, 2, 3, 4, 5, 6, 7, 16777217}, q[] = {0, 0, 0, 1}, k[] = {-5};
    int32_t y[8];
    baton_input inputs[] = {INTEGERS("x", xs), INTEGERS("q", q), INTEGERS("k", k), {0}};
    baton_call call = call_of("encode", 2, inputs, (baton_output[]){INTEGERS("encoded", y), {0}});
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    cr_assert(y[0] == -7 && y[7] == 50331642);
    inputs[2].name = NULL;
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    cr_assert(y[0] == 7 && y[7] == 50331656);
}

Test(session, samples_may_differ_in_length)
{
    baton_session *session =
        open_session(scratch_graph("'inputs': [{'name': 'x', 'shape': [4], 'ragged': true}],"
                                   "'layers': [{'name': 'y', 'type': 'mean'}]"),
                     3, 0);
    float y[3];
    baton_call call = call_of(NULL, 2, x_only, (baton_output[]){FLOATS("y", y), {0}});
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    assert_floats(y, (float[]){2.5f, 0.75f}, 2);
    call.samples = 3;
    assert_refused(baton_session_run(session, &call, NULL, &test_error), "has 8 elements");
    call.lengths = (int32_t[]){3, 1, 4};
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    assert_floats(y, (float[]){2, 4, 0.75f}, 3);
    call.lengths = (int32_t[]){2, 1, 5};
    assert_refused(baton_session_run(session, &call, NULL, &test_error),
                   "sample 2 has 5 positions");
}

Test(session, dropout_keeps_its_mask_until_a_step)
{
    baton_session *session = open_session(
        scratch_graph(
            "'inputs': [{'name': 'unused'}], 'layers': ["
            "{'name': 'w', 'type': 'constant', 'shape': [64], 'value': 1, 'trainable': true},"
            "{'name': 'y', 'type': 'dropout', 'rate': 0.5}]"),
        1, 0);
    float plain[64], first[64], again[64], zeros[64] = {0};
    baton_call call = call_of(NULL, 1, NULL, (baton_output[]){FLOATS("y", plain), {0}});
    assert_ok(baton_session_run(session, &call, NULL, &test_error));
    call.outputs = (baton_output[]){FLOATS("y", first), {0}};
    assert_ok(baton_session_forward(session, &call, NULL, &test_error));
    for (int i = 0; i < 64; i++)
        cr_assert(plain[i] == 1 && (first[i] == 0 || first[i] == 2));

    call.outputs = (baton_output[]){FLOATS("y", again), {0}};
    call.output_gradients = (baton_input[]){FLOATS("y", zeros), {0}};
    assert_ok(baton_session_backward(session, &call, NULL, &test_error));
    cr_assert_arr_eq(again, first, sizeof first);
    assert_ok(baton_session_step(session, &test_error));
    assert_ok(baton_session_backward(session, &call, NULL, &test_error));
    cr_assert_arr_neq(again, first, sizeof first);
}

static void assert_call_refused(baton_session *session, baton_call call, const char *message)
{
    assert_refused(baton_session_run(session, &call, NULL, &test_error), message);
}

Test(session, mistakes_are_named)
{
    baton_session *s = open_session(scratch_graph(line), 4, 0);
    float y[3];
    assert_call_refused(s, call_of("predcit", 4, x_only, NULL), "'predict'");
    assert_call_refused(s, call_of("predict", 5, x_only, NULL), "the batch holds 1 to 4");
    assert_call_refused(s, call_of("predict", 3, x_only, NULL), "but 3 samples of [2] make 6");
    assert_call_refused(s, call_of("predict", 4, NULL, NULL), "input 'x' is missing");
    assert_call_refused(s, call_of("predict", 4, x_and_target, NULL),
                        "no input 'target' (it has x)");
    assert_call_refused(s, call_of(NULL, 4, (baton_input[]){INTEGERS("x", x), {0}}, NULL),
                        "'x' must be float32");
    assert_call_refused(s, call_of(NULL, 4, x_only, (baton_output[]){FLOATS("y", y), {0}}),
                        "has 4 elements, and its buffer holds 3");
    assert_refused(baton_session_get_weights(s, "y.wieght", y, 2, &test_error), "mean 'y.weight'");
    assert_refused(baton_session_get_weights(s, "y.weight", y, 3, &test_error),
                   "2 elements, not 3");
    assert_refused(baton_session_get_gradient(s, "y.weight", y, 2, &test_error), "no gradients");
}

Test(session, a_label_out_of_range_is_refused)
{
    baton_session *session = open_session(
        scratch_graph(
            "'inputs': [{'name': 'x', 'shape': [4]}, {'name': 'label', 'dtype': 'int32'}],"
            "'layers': [{'name': 'loss', 'type': 'cross_entropy', 'inputs': ['x', 'label']}]"),
        2, 0);
    const int32_t labels[] = {-100, 4};
    baton_input inputs[] = {FLOATS("x", x), INTEGERS("label", labels), {0}};
    assert_call_refused(session, call_of(NULL, 2, inputs, NULL),
                        "element 1 of input 'label' is 4; it must be from 0 to 3");
}

Test(session, methods_can_be_listed)
{
    baton_model *model;
    baton_shape shape;
    assert_ok(baton_model_load(&model, scratch_graph(line), NULL, &test_error));
    cr_assert_str_eq(baton_model_method_name(model, 1), "fit");
    cr_assert_null(baton_model_method_name(model, 2));
    cr_assert_str_eq(baton_model_method_input(model, 1, 1, NULL), "target");
    cr_assert_null(baton_model_method_input(model, 0, 1, NULL));
    cr_assert_str_eq(baton_model_method_output(model, 0, 0, &shape), "y");
    cr_assert(shape.dtype == BATON_FLOAT32 && shape.rank == 1 && shape.dims[0] == 1);
    baton_model_free(model);
}
