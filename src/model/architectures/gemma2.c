#include <math.h>

#include "model/architectures/decoder.h"

static void describe(bt_lm *lm, bt_json config)
{
    bt_decoder model = {
        .vocabulary = 256000,
        .width = 2304,
        .hidden = 9216,
        .blocks = 26,
        .heads = 8,
        .kv_heads = 4,
        .head_width = 256,
        .positions = 8192,
        .epsilon = 1e-6,
        .tied = true,
        .has_padding = true,
    };
    bt_decoder_read(&model, config);
    model.activation = bt_config_activation(config, "hidden_activation", "gelu_pytorch_tanh");
    model.qkv_bias = model.output_bias = bt_json_bool(bt_json_get(config, "attention_bias"), false);
    model.scales_embedding = true;
    model.norm_offset = 1;
    model.norms_outputs = true;
    model.attention_scale = 1 / sqrt(bt_config_positive(config, "query_pre_attn_scalar", 256));
    model.attention_softcap = bt_config_nullable(config, "attn_logit_softcapping", 50);
    model.logit_softcap = bt_config_nullable(config, "final_logit_softcapping", 30);
    model.window = (int)bt_config_nullable(config, "sliding_window", 4096);
    for (int i = 0; i < model.blocks; i++)
        model.slides[i] = i % 2 == 0;
    bt_decoder_read_layer_types(&model, config);
    bt_decoder_describe(lm, &model, config);
}

const bt_architecture bt_gemma2_architecture = {
    .model_type = "gemma2",
    .class_name = "Gemma2ForCausalLM",
    .lora_targets = "q_proj,v_proj",
    .describe = describe,
    BT_DECODER_NAMES,
};
