#include <math.h>

#include "model/architectures/lm.h"

typedef struct {
    int width, hidden, heads, blocks;
    const char *activation;
    double epsilon, init_std, attention_dropout, residual_dropout;
    bool scales_by_width, scales_by_depth;
} gpt2;

/* transformers accepts the names that other architectures use, and prefers them. */
static int read_size(bt_json config, const char *key, const char *alias, int fallback)
{
    return bt_config_size(config, alias, bt_config_size(config, key, fallback));
}

static gpt2 read_config(bt_json config)
{
    gpt2 model = {
        .width = read_size(config, "n_embd", "hidden_size", 768),
        .heads = read_size(config, "n_head", "num_attention_heads", 12),
        .blocks = read_size(config, "n_layer", "num_hidden_layers", 12),
        .activation = bt_config_activation(config, "activation_function", "gelu_new"),
        .epsilon = bt_config_positive(config, "layer_norm_epsilon", 1e-5),
        .init_std = bt_config_rate(config, "initializer_range", 0.02),
        .attention_dropout = bt_config_rate(config, "attn_pdrop", 0.1),
        .residual_dropout = bt_config_rate(config, "resid_pdrop", 0.1),
        .scales_by_width = bt_json_bool(bt_json_get(config, "scale_attn_weights"), true),
        .scales_by_depth =
            bt_json_bool(bt_json_get(config, "scale_attn_by_inverse_layer_idx"), false),
    };
    model.hidden = bt_config_size(config, "n_inner", 4 * model.width);
    if (model.width % model.heads)
        bt_json_fail(config, "n_embd (%d) is not a multiple of n_head (%d)", model.width,
                     model.heads);
    if (model.blocks > BT_LM_MAX_BLOCKS)
        bt_json_fail(config, "n_layer is over the limit of %d", BT_LM_MAX_BLOCKS);
    return model;
}

static const char *add_norm(bt_lm *lm, const gpt2 *model, const char *name, const char *x)
{
    return bt_lm_add(lm, name, "layer_norm", x, NULL,
                     json_pack("{s:f}", "epsilon", model->epsilon));
}

static json_t *conv1d(int out, double init_std)
{
    return json_pack("{s:i, s:s, s:f}", "out", out, "layout", "in_out", "init_std", init_std);
}

/* Projections back into the residual stream start smaller in a deeper model. */
static const char *add_projection(bt_lm *lm, const gpt2 *model, const char *name, const char *x,
                                  const char *residual)
{
    return bt_lm_add_residual(lm, name, x, residual, model->residual_dropout,
                              conv1d(model->width, model->init_std / sqrt(2.0 * model->blocks)));
}

static const char *add_attention(bt_lm *lm, const gpt2 *model, int block, const char *input)
{
    double scale = model->scales_by_width ? sqrt((double)model->heads / model->width) : 1;
    if (model->scales_by_depth)
        scale /= block + 1;
    bt_lm_begin_half(lm, "transformer.h", block, "attn", "attention");
    const char *x = add_norm(lm, model, "ln_1", input);
    x = bt_lm_add(lm, "attn.c_attn", "linear", x, NULL, conv1d(3 * model->width, model->init_std));
    x = bt_lm_add(lm, "attn.heads", "attention", x, NULL,
                  json_pack("{s:i, s:b, s:f, s:o}", "heads", model->heads, "causal", true, "scale",
                            scale, "dropout", bt_real_or_null(model->attention_dropout)));
    return add_projection(lm, model, "attn.c_proj", x, input);
}

static const char *add_mlp(bt_lm *lm, const gpt2 *model, int block, const char *input)
{
    bt_lm_begin_half(lm, "transformer.h", block, "mlp", "mlp");
    const char *x = add_norm(lm, model, "ln_2", input);
    x = bt_lm_add(lm, "mlp.c_fc", "linear", x, NULL, conv1d(model->hidden, model->init_std));
    x = bt_lm_add(lm, "mlp.act", model->activation, x, NULL, json_object());
    return add_projection(lm, model, "mlp.c_proj", x, input);
}

static void describe(bt_lm *lm, bt_json config)
{
    gpt2 model = read_config(config);
    bt_lm_head head = {
        .vocabulary = bt_config_size(config, "vocab_size", 50257),
        .tied = bt_json_bool(bt_json_get(config, "tie_word_embeddings"), true),
        .init_std = model.init_std,
    };
    lm->position_limit = read_size(config, "n_positions", "max_position_embeddings", 1024);
    lm->learns_positions = true;

    bt_lm_begin_node(lm, "transformer.", "wte", "embedding");
    const char *x =
        bt_lm_add(lm, "wte", "embedding", BT_LM_IDS, NULL,
                  json_pack("{s:i, s:i, s:i, s:f, s:{s:s}}", "rows", head.vocabulary, "width",
                            model.width, "positions", lm->position_limit, "init_std",
                            model.init_std, "weights", "positions", "transformer.wpe.weight"));
    x = bt_lm_add_dropout(lm, "drop", x, bt_config_rate(config, "embd_pdrop", 0.1));
    for (int block = 0; block < model.blocks && !bt_setup_failed(config); block++)
        x = add_mlp(lm, &model, block, add_attention(lm, &model, block, x));
    bt_lm_begin_node(lm, "", BT_HEAD_MODULE, "head");
    bt_lm_add_head(lm, add_norm(lm, &model, "transformer.ln_f", x), &head);
}

const bt_architecture bt_gpt2_architecture = {
    .model_type = "gpt2",
    .class_name = "GPT2LMHeadModel",
    .body = "transformer.",
    .embedding = "transformer.wte.weight",
    .lora_targets = "c_attn",
    .describe = describe,
};
