#include "profile/transformer.h"

#include <math.h>

#include "base/names.h"

enum { MAX_CONFIG_BYTES = 16 << 20, MAX_LAYERS = 10000, MAX_SIZE = 1 << 24 };

enum { GPT2, LLAMA, MISTRAL, MIXTRAL, QWEN2, QWEN3, GEMMA, GEMMA2, PHI3 };
static const char *const model_types[] = {"gpt2",  "llama", "mistral", "mixtral", "qwen2",
                                          "qwen3", "gemma", "gemma2",  "phi3",    NULL};

static double size_or(bt_json config, const char *key, double fallback)
{
    return (double)bt_json_int(bt_json_get(config, key), 1, MAX_SIZE, (int64_t)fallback);
}

static double size_of(bt_json config, const char *key)
{
    return (double)bt_json_int(bt_json_need(config, key), 1, MAX_SIZE, 1);
}

static bool flag(bt_json config, const char *key, bool fallback)
{
    return bt_json_bool(bt_json_get(config, key), fallback);
}

static void read_gpt2(bt_transformer *t, bt_json config)
{
    *t = (bt_transformer){
        .embedding = "transformer.wte",
        .blocks = "transformer.h",
        .attention = "attn",
        .mlp = "mlp",
        .norms = 2, /* a scale and a shift */
        .final_norms = 2,
        .learned_positions = true,
        .qkv_bias = true,
        .output_bias = true,
        .mlp_bias = true,
    };
    t->layers = (int)bt_json_int(bt_json_need(config, "n_layer"), 1, MAX_LAYERS, 1);
    t->width = size_of(config, "n_embd");
    t->heads = t->kv_heads = size_of(config, "n_head");
    t->head_width = t->width / t->heads;
    t->mlp_width = size_or(config, "n_inner", 4 * t->width);
    t->positions = size_or(config, "n_positions", 1024);
    t->tied = flag(config, "tie_word_embeddings", true);
}

static void read_llama_like(bt_transformer *t, bt_json config, int type)
{
    bool is_gemma = type == GEMMA || type == GEMMA2;
    *t = (bt_transformer){
        .embedding = "model.embed_tokens",
        .blocks = "model.layers",
        .attention = "self_attn",
        .mlp = "mlp",
        .norms = type == GEMMA2 ? 2 : 1,
        .final_norms = 1,
        .gated = true,
        .qk_norm = type == QWEN3,
    };
    t->layers = (int)bt_json_int(bt_json_need(config, "num_hidden_layers"), 1, MAX_LAYERS, 1);
    t->width = size_of(config, "hidden_size");
    t->mlp_width = size_of(config, "intermediate_size");
    t->heads = size_of(config, "num_attention_heads");
    t->kv_heads = size_or(config, "num_key_value_heads", t->heads);
    t->head_width = size_or(config, "head_dim",
                            is_gemma        ? 256
                            : type == QWEN3 ? 128
                                            : floor(t->width / t->heads));
    t->positions = size_or(config, "max_position_embeddings", 2048);
    t->tied = flag(config, "tie_word_embeddings", is_gemma);
    t->output_bias =
        (type == LLAMA || type == QWEN3 || is_gemma) && flag(config, "attention_bias", false);
    t->qkv_bias = t->output_bias || type == QWEN2;
    t->mlp_bias = type == LLAMA && flag(config, "mlp_bias", false);
    if (type == MISTRAL || type == MIXTRAL || type == PHI3)
        t->window = size_or(config, "sliding_window", 0);
    if (type == MIXTRAL) {
        t->experts = size_or(config, "num_local_experts", 8);
        t->active_experts = size_or(config, "num_experts_per_tok", 2);
    }
}

baton_status bt_transformer_read(bt_transformer *out, const char *path, baton_error *err)
{
    json_t *root;
    baton_status status = bt_json_load(&root, path, MAX_CONFIG_BYTES, err);
    if (status != BATON_OK)
        return status;
    bt_json_reader reader = {.file = path, .err = err};
    bt_json config = bt_json_root(&reader, root), at = bt_json_need(config, "model_type");
    baton_error cause;
    int type = LLAMA;
    if (bt_choose(&type, bt_json_string(at, ""), model_types, "model type", &cause) != BATON_OK)
        bt_json_fail(at, "%s; baton-torch can profile any PyTorch model", cause.message);
    if (type == GPT2)
        read_gpt2(out, config);
    else
        read_llama_like(out, config, type);
    out->vocabulary = size_of(config, "vocab_size");
    json_decref(root);
    return reader.status;
}
