#include "api/bundle/trial.h"

#include "api/session.h"

int bt_suite_most_samples(const bt_suite *suite)
{
    int most = 1;
    for (int i = 0; i < suite->case_count; i++)
        most = BT_MAX(most, suite->cases[i].samples);
    return most;
}

baton_status bt_trial_session(baton_session **out, const bt_suite *suite,
                              baton_session_options options, baton_error *err)
{
    baton_optimizer_options stateless;
    baton_optimizer_options_init(&stateless, sizeof stateless);
    stateless.name = "sgd";
    for (int i = 0; i < suite->case_count; i++)
        if (bt_case_find(&suite->cases[i], BT_CASE_GRADIENT, NULL))
            options.optimizer = &stateless;
    options.batch = BT_MAX(options.batch, bt_suite_most_samples(suite));
    options.dropout = false;
    return baton_session_create(out, suite->model, &options, err);
}

static size_t packed_count(const bt_trial *trial, const bt_case *c, const bt_case_tensor *tensor)
{
    int64_t count = 0;
    for (int sample = 0; sample < c->samples; sample++)
        count += bt_case_sample(c, tensor, sample).count;
    return (size_t)count * (size_t)trial->repeats;
}

static baton_input pack(bt_trial *trial, const bt_case *c, const bt_case_tensor *tensor)
{
    size_t count = packed_count(trial, c, tensor);
    float *values = bt_arena_alloc(&trial->arena, count, BT_ELEMENT_BYTES), *next = values;
    for (int i = 0; values && i < c->samples * trial->repeats; i++) {
        bt_case_span span = bt_case_sample(c, tensor, i % c->samples);
        bt_case_decode(next, tensor, span.first, span.count);
        next += span.count;
    }
    /* These gradients are summed over the samples, not averaged. */
    for (size_t i = 0; values && tensor->role == BT_CASE_OUTPUT_GRADIENT && i < count; i++)
        values[i] /= (float)trial->repeats;
    return (baton_input){tensor->name, (baton_dtype)tensor->shape->dtype, values, count};
}

static const baton_input *pack_all(bt_trial *trial, const bt_case *c, bt_case_role role)
{
    baton_input *list = BT_NEW(&trial->arena, baton_input, c->tensor_count + 1);
    for (int i = 0, count = 0; list && i < c->tensor_count; i++)
        if (c->tensors[i].role == role)
            list[count++] = pack(trial, c, &c->tensors[i]);
    return list;
}

static void reserve_results(bt_trial *trial, const bt_case *c)
{
    int64_t largest_gradient = 0;
    baton_output *next = trial->outputs = BT_NEW(&trial->arena, baton_output, c->tensor_count + 1);
    for (const bt_case_tensor *t = c->tensors; next && t < c->tensors + c->tensor_count; t++) {
        if (t->role == BT_CASE_GRADIENT)
            largest_gradient = BT_MAX(largest_gradient, t->stored.count);
        if (t->role != BT_CASE_OUTPUT)
            continue;
        size_t count = packed_count(trial, c, t);
        *next++ = (baton_output){t->name, (baton_dtype)t->shape->dtype,
                                 bt_arena_alloc(&trial->arena, count, BT_ELEMENT_BYTES), count};
    }
    trial->gradient = BT_NEW(&trial->arena, float, largest_gradient);
}

static baton_call make_call(bt_trial *trial, const bt_suite *suite, const bt_case *c)
{
    baton_call call;
    baton_call_init(&call, sizeof call);
    call.method = suite->model->methods[c->method].name;
    call.samples = c->samples * trial->repeats;
    int32_t *lengths = c->lengths ? BT_NEW(&trial->arena, int32_t, call.samples) : NULL;
    for (int i = 0; lengths && i < call.samples; i++)
        lengths[i] = c->lengths[i % c->samples];
    call.lengths = lengths;
    call.inputs = pack_all(trial, c, BT_CASE_INPUT);
    if (bt_case_find(c, BT_CASE_GRADIENT, NULL))
        call.output_gradients = pack_all(trial, c, BT_CASE_OUTPUT_GRADIENT);
    reserve_results(trial, c);
    call.outputs = trial->outputs;
    return call;
}

baton_status bt_trial_run(bt_trial *out, baton_session *session, const bt_suite *suite,
                          const bt_case *c, bool fills_batch, baton_error *err)
{
    *out =
        (bt_trial){.session = session, .repeats = fills_batch ? session->capacity / c->samples : 1};
    baton_call call = make_call(out, suite, c);
    double loss = 0;
    baton_status status =
        baton_team_agree(session->team, out->arena.failed ? bt_fail_memory(err) : BATON_OK, err);
    if (status == BATON_OK && bt_case_find(c, BT_CASE_GRADIENT, NULL))
        status = baton_session_backward(session, &call, &loss, err);
    else if (status == BATON_OK)
        status = baton_session_run(session, &call,
                                   bt_case_find(c, BT_CASE_LOSS, NULL) ? &loss : NULL, err);
    if (status != BATON_OK)
        bt_error_prefix(err, "%s: method '%s', case %s", suite->source, call.method, c->name);
    out->loss = (float)loss;
    return status;
}

void bt_trial_free(bt_trial *trial)
{
    bt_arena_free(&trial->arena);
}

baton_status bt_trial_result(const void **out, bt_trial *trial, const bt_case_tensor *expected,
                             baton_error *err)
{
    if (expected->role == BT_CASE_GRADIENT) {
        *out = trial->gradient;
        return baton_session_get_gradient(trial->session, expected->name, trial->gradient,
                                          (size_t)expected->stored.count, err);
    }
    *out = &trial->loss;
    for (const baton_output *output = trial->outputs; expected->name && output->name; output++)
        if (strcmp(output->name, expected->name) == 0)
            *out = output->data;
    return BATON_OK;
}
