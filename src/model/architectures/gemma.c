#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 256000,
        .width = 3072,
        .hidden = 24576,
        .blocks = 28,
        .heads = 16,
        .kv_heads = 16,
        .head_width = 256,
        .positions = 8192,
        .epsilon = 1e-6,
        .tied = true,
        .has_padding = true,
    };
    bt_decoder_read(&model, config);
    /* The released configs say "gelu", and mean its tanh form. */
    model.activation = bt_config_activation(config, "hidden_act", "gelu");
    if (strcmp(model.activation, "gelu") == 0)
        model.activation = "gelu_tanh";
    model.qkv_bias = model.output_bias = bt_json_bool(bt_json_get(config, "attention_bias"), false);
    model.scales_embedding = true;
    model.norm_offset = 1;
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_gemma_architecture = {
    .model_type = "gemma",
    .class_name = "GemmaForCausalLM",
    .lora_targets = "q_proj,v_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
