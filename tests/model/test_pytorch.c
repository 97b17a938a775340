/* One process against what transformers and PEFT computed for the fixtures. */
#include "baton/lora.h"
#include "baton/session.h"
#include "model/fixtures.h"

enum { TOKENS = FIXTURE_BATCH * FIXTURE_LENGTH };
static const double tolerance = 1e-4;

typedef struct {
    baton_session *session;
    int32_t ids[TOKENS], targets[TOKENS];
} runner;

static runner start(const baton_model *model, int micro_batch)
{
    runner r;
    const bt_safetensors *data = open_tensors(fixture_path(".", "data.safetensors"));
    values ids = read_tensor(data, "input_ids"), labels = read_tensor(data, "labels");
    for (int i = 0; i < TOKENS; i++) {
        r.ids[i] = (int32_t)ids.data[i];
        r.targets[i] = (i + 1) % FIXTURE_LENGTH ? (int32_t)labels.data[i + 1] : BT_IGNORED;
    }
    baton_optimizer_options optimizer;
    baton_session_options options;
    baton_optimizer_options_init(&optimizer, sizeof optimizer);
    baton_session_options_init(&options, sizeof options);
    options.batch = FIXTURE_BATCH;
    options.micro_batch = micro_batch;
    options.optimizer = &optimizer;
    options.threads = 1;
    assert_ok(baton_session_create(&r.session, model, &options, &test_error));
    return r;
}

static double batch_loss(const runner *r, bool backward)
{
    const baton_input inputs[] = {{"input_ids", BATON_INT32, r->ids, TOKENS},
                                  {"targets", BATON_INT32, r->targets, TOKENS},
                                  {0}};
    baton_call call = {.size = sizeof call, .samples = FIXTURE_BATCH, .inputs = inputs};
    double loss;
    assert_ok((backward ? baton_session_backward : baton_session_run)(r->session, &call, &loss,
                                                                      &test_error));
    return loss;
}

static values first_sample_output(const runner *r, const char *method, const char *name, int count)
{
    values out = new_values(count);
    const baton_input inputs[] = {{"input_ids", BATON_INT32, r->ids, FIXTURE_LENGTH}, {0}};
    const baton_output outputs[] = {{name, BATON_FLOAT32, out.data, (size_t)count}, {0}};
    baton_call call = {
        .size = sizeof call, .method = method, .samples = 1, .inputs = inputs, .outputs = outputs};
    assert_ok(baton_session_run(r->session, &call, NULL, &test_error));
    return out;
}

static values gradient_of(const runner *r, const baton_model *model, const char *name)
{
    values out = read_param(model, name, 0);
    assert_ok(
        baton_session_get_gradient(r->session, name, out.data, (size_t)out.count, &test_error));
    return out;
}

static void check_logits(const runner *r, const char *architecture, const char *run)
{
    values want = fixture_expects(architecture, test_format("%s/logits", run));
    assert_close(first_sample_output(r, "logits", "logits", (int)want.count), want, tolerance,
                 architecture);
    values last = {want.data + want.count - FIXTURE_VOCABULARY, FIXTURE_VOCABULARY};
    assert_close(first_sample_output(r, "generate", "last_logits", FIXTURE_VOCABULARY), last,
                 tolerance, architecture);
}

static void check_run(const char *architecture, const char *run, baton_model_options *options)
{
    const baton_model *model = load_model(fixture_path(architecture, "model"), options);
    runner r = start(model, 2);
    check_logits(&r, architecture, run);
    double loss = fixture_expects(architecture, test_format("%s/loss", run)).data[0];
    cr_assert_float_eq(batch_loss(&r, true), loss, tolerance * loss, "%s", architecture);
    for (int p = 0; p < model->param_count; p++)
        if (model->params[p].trainable)
            assert_close(gradient_of(&r, model, model->params[p].name),
                         expected_gradient(architecture, run, model, p), tolerance,
                         test_format("%s %s", architecture, model->params[p].name));
    baton_session_free(r.session);
}

Test(pytorch, each_architecture_has_its_logits_loss_and_gradients)
{
    for (const char *const *name = fixture_architectures; *name; name++)
        check_run(*name, "base", NULL);
}

Test(pytorch, each_architecture_has_them_with_an_adapter_from_peft)
{
    for (const char *const *name = fixture_architectures; *name; name++)
        check_run(*name, "lora", &(baton_model_options){.adapter = fixture_path(*name, "adapter")});
}

Test(pytorch, a_folded_model_has_the_logits_of_the_adapted_one)
{
    for (const char *const *name = fixture_architectures; *name; name++) {
        baton_model_options options = {.adapter = fixture_path(*name, "adapter")};
        assert_ok(baton_model_fold(NULL, load_model(fixture_path(*name, "model"), &options),
                                   scratch_path(*name), NULL, &test_error));
        runner r = start(load_model(scratch_path(*name), NULL), 0);
        check_logits(&r, *name, "lora");
        baton_session_free(r.session);
    }
}

Test(pytorch, the_ridge_adds_its_dense_value_and_gradients_in_training_alone)
{
    baton_model_options options = {.adapter = fixture_path("llama", "adapter"),
                                   .lora_ridge = FIXTURE_RIDGE};
    const baton_model *model = load_model(fixture_path("llama", "model"), &options);
    for (int micro_batch = 1; micro_batch <= FIXTURE_BATCH; micro_batch *= 4) {
        runner r = start(model, micro_batch);
        double plain = fixture_expects("llama", "lora/loss").data[0];
        double penalised = fixture_expects("llama", "ridge/loss").data[0];
        cr_assert_float_eq(batch_loss(&r, false), plain, tolerance * plain);
        cr_assert_float_eq(batch_loss(&r, true), penalised, tolerance * penalised);
        for (int p = 0; p < model->param_count; p++)
            if (model->params[p].trainable)
                assert_close(gradient_of(&r, model, model->params[p].name),
                             expected_gradient("llama", "ridge", model, p), tolerance,
                             model->params[p].name);
        baton_session_free(r.session);
    }
}

Test(pytorch, a_new_adapter_leaves_the_logits_as_they_were)
{
    baton_lora_options lora = {
        .size = sizeof lora, .rank = 2, .targets = "embed_tokens,q_proj,lm_head"};
    runner r = start(
        load_model(fixture_path("gemma2", "model"), &(baton_model_options){.lora = &lora}), 0);
    check_logits(&r, "gemma2", "base");
    baton_session_free(r.session);
}

Test(pytorch, pinned_rows_have_the_gradients_of_a_whole_table_that_is_zero_elsewhere)
{
    const char *folder = fixture_path("gpt2", "model");
    const char *u = "transformer.wte.lora_A.weight", *v = "transformer.wte.lora_B.weight";
    const int rows[] = {30, 3, 4, 5, 6, 7, 8, 9};
    baton_lora_options lora = {.size = sizeof lora, .rank = 2, .targets = "wte"};
    const baton_model *whole = load_model(folder, &(baton_model_options){.lora = &lora});
    lora.rows = "30,3-9";
    const baton_model *pinned = load_model(folder, &(baton_model_options){.lora = &lora});

    values pinned_u = read_param(pinned, u, 0), whole_u = new_values(2 * FIXTURE_VOCABULARY);
    values any_v = random_values(read_param(whole, v, 0).count, 1),
           want = new_values(pinned_u.count);
    for (int i = 0; i < pinned_u.count; i++)
        whole_u.data[i / BT_COUNT(rows) * FIXTURE_VOCABULARY + rows[i % BT_COUNT(rows)]] =
            pinned_u.data[i];
    runner a = start(pinned, 0), b = start(whole, 0);
    assert_ok(baton_session_set_weights(b.session, u, whole_u.data, whole_u.count, &test_error));
    assert_ok(baton_session_set_weights(b.session, v, any_v.data, any_v.count, &test_error));
    assert_ok(baton_session_set_weights(a.session, v, any_v.data, any_v.count, &test_error));

    cr_assert_float_eq(batch_loss(&a, true), batch_loss(&b, true), 1e-6);
    assert_close(gradient_of(&a, pinned, v), gradient_of(&b, whole, v), 1e-6, v);
    values whole_du = gradient_of(&b, whole, u);
    for (int i = 0; i < want.count; i++)
        want.data[i] =
            whole_du.data[i / BT_COUNT(rows) * FIXTURE_VOCABULARY + rows[i % BT_COUNT(rows)]];
    cr_assert_gt(relative_error(new_values(want.count), want), 0);
    assert_close(gradient_of(&a, pinned, u), want, 1e-6, u);
    baton_session_free(a.session);
    baton_session_free(b.session);
}
