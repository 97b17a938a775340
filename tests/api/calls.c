#include "api/calls.h"

#include "base/memory.h"

const char *scratch_json(const char *name, const char *text)
{
    char *json = (char *)test_format("%s", text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return scratch_text(name, json);
}

const char *scratch_graph(const char *body)
{
    return scratch_json("graph.json",
                        test_format("{'format': 'baton-graph', 'version': 1, %s}", body));
}

baton_session *open_session(const char *model_path, int batch, int micro_batch)
{
    static bt_arena kept;
    baton_model *model;
    assert_ok(baton_model_load(&model, model_path, NULL, &test_error));
    baton_optimizer_options sgd;
    baton_optimizer_options_init(&sgd, sizeof sgd);
    sgd.name = "sgd";
    sgd.learning_rate = 0.5;
    baton_session_options options;
    baton_session_options_init(&options, sizeof options);
    options.batch = batch;
    options.micro_batch = micro_batch;
    options.optimizer = &sgd;
    options.threads = 1;
    baton_session **session = BT_NEW(&kept, baton_session *, 1);
    assert_ok(baton_session_create(session, model, &options, &test_error));
    return *session;
}

baton_call call_of(const char *method, int samples, const baton_input *inputs,
                   const baton_output *outputs)
{
    baton_call call;
    baton_call_init(&call, sizeof call);
    call.method = method;
    call.samples = samples;
    call.inputs = inputs;
    call.outputs = outputs;
    return call;
}
