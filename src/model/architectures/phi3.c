#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 32064,
        .width = 3072,
        .hidden = 8192,
        .blocks = 32,
        .heads = 32,
        .positions = 4096,
        .epsilon = 1e-5,
        .has_padding = true,
        .padding_row = 32000,
    };
    bt_decoder_read(&model, config);
    model.activation = bt_config_activation(config, "hidden_act", "silu");
    model.fused_projections = true;
    model.residual_dropout = bt_config_rate(config, "resid_pdrop", 0);
    model.window = (int)bt_config_nullable(config, "sliding_window", 0);
    for (int i = 0; i < model.blocks; i++)
        model.slides[i] = true;
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_phi3_architecture = {
    .model_type = "phi3",
    .class_name = "Phi3ForCausalLM",
    .lora_targets = "qkv_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
