#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 32000,
        .width = 4096,
        .hidden = 14336,
        .blocks = 32,
        .heads = 32,
        .kv_heads = 8,
        .positions = 131072,
        .epsilon = 1e-6,
    };
    bt_decoder_read(&model, config);
    model.activation = bt_config_activation(config, "hidden_act", "silu");
    model.window = (int)bt_config_nullable(config, "sliding_window", 4096);
    for (int i = 0; i < model.blocks; i++)
        model.slides[i] = true;
    bt_decoder_read_layer_types(&model, config);
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_mistral_architecture = {
    .model_type = "mistral",
    .class_name = "MistralForCausalLM",
    .lora_targets = "q_proj,v_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
