#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 32000,
        .width = 4096,
        .hidden = 11008,
        .blocks = 32,
        .heads = 32,
        .positions = 2048,
        .epsilon = 1e-6,
    };
    bt_decoder_read(&model, config);
    model.activation = bt_config_activation(config, "hidden_act", "silu");
    model.qkv_bias = model.output_bias = bt_json_bool(bt_json_get(config, "attention_bias"), false);
    model.mlp_bias = bt_json_bool(bt_json_get(config, "mlp_bias"), false);
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_llama_architecture = {
    .model_type = "llama",
    .class_name = "LlamaForCausalLM",
    .lora_targets = "q_proj,v_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
