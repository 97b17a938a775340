#include "model/architectures/decoder.h"

#include <math.h>

typedef struct {
    bt_lm *lm;
    const bt_decoder *model;
    json_t *rope;
} builder;

static json_t *describe_rope_scaling(bt_json parameters, const bt_decoder *model)
{
    bt_json kind = bt_json_get(parameters, "rope_type");
    if (!kind.value)
        kind = bt_json_get(parameters, "type");
    const char *name = bt_json_string(kind, "default");
    if (strcmp(name, "default") == 0)
        return json_object();
    if (strcmp(name, "linear") != 0 && strcmp(name, "llama3") != 0)
        bt_json_fail(kind, "'%.100s' is not supported (supported: default, linear, llama3)", name);
    double factor = bt_json_number(bt_json_need(parameters, "factor"), 1e-9, 1e9, 1);
    if (strcmp(name, "linear") == 0)
        return json_pack("{s:s, s:f}", "scaling", name, "factor", factor);
    return json_pack(
        "{s:s, s:f, s:f, s:f, s:i}", "scaling", name, "factor", factor, "low_freq_factor",
        bt_config_positive(parameters, "low_freq_factor", 1), "high_freq_factor",
        bt_config_positive(parameters, "high_freq_factor", 4), "original_positions",
        bt_config_size(parameters, "original_max_position_embeddings", model->positions));
}

/* transformers 4 has rope_scaling beside the other keys; 5 has them all in rope_parameters. */
static json_t *describe_rope(bt_json config, const bt_decoder *model)
{
    bt_json parameters = bt_json_get(config, "rope_scaling");
    if (!parameters.value)
        parameters = bt_json_get(config, "rope_parameters");
    bt_config_refuse(parameters, "full_attention");
    bt_config_refuse(parameters, "sliding_attention");
    bt_config_refuse(config, "rope_interleaved");
    double theta = bt_config_positive(parameters, "rope_theta",
                                      bt_config_positive(config, "rope_theta", 10000));
    double share = bt_config_rate(parameters, "partial_rotary_factor",
                                  bt_config_rate(config, "partial_rotary_factor", 1));
    json_t *rope =
        json_pack("{s:f, s:i}", "theta", theta, "dims", (int)(model->head_width * share));
    if (json_object_update_new(rope, describe_rope_scaling(parameters, model)) == 0)
        return rope;
    json_decref(rope);
    return NULL;
}

static const char *add_norm(const builder *b, const char *name, const char *x)
{
    return bt_lm_add(b->lm, name, "rms_norm", x, NULL,
                     json_pack("{s:f, s:o}", "epsilon", b->model->epsilon, "offset",
                               bt_real_or_null(b->model->norm_offset)));
}

static json_t *describe_linear(const builder *b, int out, bool bias)
{
    return json_pack("{s:i, s:b, s:f}", "out", out, "bias", bias, "init_std", b->model->init_std);
}

/* Several modules of `parent` as one layer. Takes over `parts`. */
static json_t *describe_parts(const builder *b, const char *parent, bool bias, json_t *parts)
{
    return json_pack("{s:s, s:b, s:f, s:o}", "module", bt_lm_name(b->lm, parent), "bias", bias,
                     "init_std", b->model->init_std, "parts", parts);
}

static json_t *describe_part(const char *name, int out)
{
    return json_pack("{s:s, s:i}", "name", name, "out", out);
}

static json_t *describe_qkv(const builder *b)
{
    const bt_decoder *model = b->model;
    int queries = model->heads * model->head_width, keys = model->kv_heads * model->head_width;
    if (model->fused_projections)
        return describe_linear(b, queries + 2 * keys, model->qkv_bias);
    return describe_parts(b, "self_attn", model->qkv_bias,
                          json_pack("[o, o, o]", describe_part("q_proj", queries),
                                    describe_part("k_proj", keys), describe_part("v_proj", keys)));
}

static json_t *describe_gate_up(const builder *b)
{
    const bt_decoder *model = b->model;
    if (model->fused_projections)
        return describe_linear(b, 2 * model->hidden, model->mlp_bias);
    return describe_parts(b, "mlp", model->mlp_bias,
                          json_pack("[o, o]", describe_part("gate_proj", model->hidden),
                                    describe_part("up_proj", model->hidden)));
}

typedef struct {
    const char *projection, *norm, *sum;
} ending_names;

/* Projects `x` back to the model's width and adds it to the residual stream. */
static const char *end_half(const builder *b, ending_names names, bool bias, const char *x,
                            const char *residual)
{
    json_t *linear = describe_linear(b, b->model->width, bias);
    if (!b->model->norms_outputs)
        return bt_lm_add_residual(b->lm, names.projection, x, residual, b->model->residual_dropout,
                                  linear);
    x = add_norm(b, names.norm, bt_lm_add(b->lm, names.projection, "linear", x, NULL, linear));
    return bt_lm_add(b->lm, names.sum, "add", x, residual, json_object());
}

static const char *add_attention(const builder *b, int block, const char *input)
{
    const bt_decoder *model = b->model;
    bt_lm_begin_half(b->lm, "model.layers", block, "self_attn", "attention");
    const char *x = add_norm(b, "input_layernorm", input);
    x = bt_lm_add(b->lm, "self_attn.qkv_proj", "linear", x, NULL, describe_qkv(b));
    x = bt_lm_add(b->lm, "self_attn.heads", "attention", x, NULL,
                  json_pack("{s:i, s:i, s:b, s:o, s:o, s:o, s:o, s:O}", "heads", model->heads,
                            "kv_heads", model->kv_heads, "causal", true, "window",
                            bt_integer_or_null(model->slides[block] ? model->window : 0), "scale",
                            bt_real_or_null(model->attention_scale), "softcap",
                            bt_real_or_null(model->attention_softcap), "dropout",
                            bt_real_or_null(model->attention_dropout), "rope", b->rope));
    ending_names names = {"self_attn.o_proj", "post_attention_layernorm", "self_attn.sum"};
    return end_half(b, names, model->output_bias, x, input);
}

static const char *add_mlp(const builder *b, int block, const char *input)
{
    const bt_decoder *model = b->model;
    bt_lm_begin_half(b->lm, "model.layers", block, "mlp", "mlp");
    const char *x = add_norm(
        b, model->norms_outputs ? "pre_feedforward_layernorm" : "post_attention_layernorm", input);
    x = bt_lm_add(b->lm, "mlp.gate_up_proj", "linear", x, NULL, describe_gate_up(b));
    x = bt_lm_add(b->lm, "mlp.act_fn", "gated", x, NULL,
                  json_pack("{s:s}", "activation", model->activation));
    ending_names names = {"mlp.down_proj", "post_feedforward_layernorm", "mlp.sum"};
    return end_half(b, names, model->mlp_bias, x, input);
}

static const char *add_embedding(bt_lm *lm, const bt_decoder *model)
{
    bt_lm_begin_node(lm, "model.", "embed_tokens", "embedding");
    return bt_lm_add(
        lm, "embed_tokens", "embedding", BT_LM_IDS, NULL,
        json_pack("{s:i, s:i, s:f, s:o, s:o}", "rows", model->vocabulary, "width", model->width,
                  "init_std", model->init_std, "scale",
                  bt_real_or_null(model->scales_embedding ? sqrt(model->width) : 0), "padding_row",
                  model->has_padding ? json_integer(model->padding_row) : json_null()));
}

void bt_decoder_describe(bt_lm *lm, const bt_decoder *model, bt_json config)
{
    builder b = {lm, model, describe_rope(config, model)};
    bt_lm_head head = {model->vocabulary, model->tied, model->init_std, model->logit_softcap};
    lm->position_limit = model->positions;

    const char *x = add_embedding(lm, model);
    for (int block = 0; block < model->blocks && !bt_setup_failed(config); block++)
        x = add_mlp(&b, block, add_attention(&b, block, x));
    bt_lm_begin_node(lm, "", BT_HEAD_MODULE, "head");
    bt_lm_add_head(lm, add_norm(&b, "model.norm", x), &head);
    json_decref(b.rope);
}
