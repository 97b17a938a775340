#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 151936,
        .width = 4096,
        .hidden = 22016,
        .blocks = 32,
        .heads = 32,
        .kv_heads = 32,
        .positions = 32768,
        .epsilon = 1e-6,
    };
    bt_decoder_read(&model, config);
    model.activation = bt_config_activation(config, "hidden_act", "silu");
    model.qkv_bias = true;
    if (bt_json_bool(bt_json_get(config, "use_sliding_window"), false))
        model.window = (int)bt_config_nullable(config, "sliding_window", 4096);
    int64_t full_blocks = bt_json_int(bt_json_get(config, "max_window_layers"), 0, INT32_MAX, 28);
    for (int i = 0; i < model.blocks; i++)
        model.slides[i] = i >= full_blocks;
    bt_decoder_read_layer_types(&model, config);
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_qwen2_architecture = {
    .model_type = "qwen2",
    .class_name = "Qwen2ForCausalLM",
    .lora_targets = "q_proj,v_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
