/* The keys of config.json that Llama and its relatives share. */
#include "model/architectures/decoder.h"

static void read_heads(bt_decoder *model, bt_json config)
{
    model->heads = bt_config_size(config, "num_attention_heads", model->heads);
    if (!model->kv_heads || json_is_null(json_object_get(config.value, "num_key_value_heads")))
        model->kv_heads = model->heads;
    model->kv_heads = bt_config_size(config, "num_key_value_heads", model->kv_heads);
    model->head_width = bt_config_size(
        config, "head_dim", model->head_width ? model->head_width : model->width / model->heads);
    if (model->heads % model->kv_heads)
        bt_json_fail(config,
                     "num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)",
                     model->heads, model->kv_heads);
    if (model->head_width == 0 || (int64_t)model->heads * model->head_width > BT_MAX_DIM / 4)
        bt_json_fail(config, "%d attention heads of width %d are not possible", model->heads,
                     model->head_width);
}

static void read_padding(bt_decoder *model, bt_json config)
{
    bt_json at = bt_json_get(config, "pad_token_id");
    if (json_object_get(config.value, "pad_token_id"))
        model->has_padding = at.value != NULL;
    int64_t row = bt_json_int(at, -model->vocabulary, model->vocabulary - 1, model->padding_row);
    model->padding_row = (int)(row < 0 ? row + model->vocabulary : row);
}

void bt_decoder_read(bt_decoder *model, bt_json config)
{
    model->vocabulary = bt_config_size(config, "vocab_size", model->vocabulary);
    model->width = bt_config_size(config, "hidden_size", model->width);
    model->hidden = bt_config_size(config, "intermediate_size", model->hidden);
    model->blocks = (int)bt_json_int(bt_json_get(config, "num_hidden_layers"), 1, BT_LM_MAX_BLOCKS,
                                     model->blocks);
    model->positions = bt_config_size(config, "max_position_embeddings", model->positions);
    model->epsilon = bt_config_positive(config, "rms_norm_eps", model->epsilon);
    model->tied = bt_json_bool(bt_json_get(config, "tie_word_embeddings"), model->tied);
    model->init_std = bt_config_rate(config, "initializer_range", 0.02);
    model->attention_dropout = bt_config_rate(config, "attention_dropout", 0);
    read_heads(model, config);
    read_padding(model, config);
}

void bt_decoder_read_layer_types(bt_decoder *model, bt_json config)
{
    static const char *const types[] = {"full_attention", "sliding_attention", NULL};
    bt_json list = bt_json_get(config, "layer_types");
    if (!list.value)
        return;
    if (bt_json_length(list) != model->blocks)
        bt_json_fail(list, "has %d entries for %d layers", bt_json_length(list), model->blocks);
    for (int i = 0; i < model->blocks; i++) {
        model->slides[i] = bt_json_choice(bt_json_at(list, i), types, 0) == 1;
        if (model->slides[i] && !model->window)
            bt_json_fail(bt_json_at(list, i), "needs a sliding_window, and none is in use");
    }
}
