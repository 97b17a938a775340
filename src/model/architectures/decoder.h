/* The decoder that Llama and its relatives share: RMS norms, rotary grouped-query attention and a
 * gated MLP. An architecture fills in its defaults, reads the config over them, sets what is
 * special about it, and describes the result. */
#ifndef BT_MODEL_ARCHITECTURES_DECODER_H
#define BT_MODEL_ARCHITECTURES_DECODER_H

#include "model/architectures/lm.h"

/* The fields of a bt_architecture that all these models share. */
#define BT_DECODER_NAMES .body = "model.", .embedding = "model.embed_tokens.weight"

typedef struct {
    /* Read by bt_decoder_read. For `kv_heads` and `head_width`, a default of 0 means that they
     * follow from the other sizes. */
    int vocabulary, width, hidden, blocks, heads, kv_heads, head_width, positions;
    double epsilon;
    bool tied;
    bool has_padding;
    int padding_row;
    double init_std, attention_dropout;

    /* Left to the architecture. All may stay 0, except the activation. */
    const char *activation;
    bool qkv_bias, output_bias, mlp_bias;
    bool fused_projections; /* q, k and v are one weight, and so are gate and up */
    bool scales_embedding;  /* by the root of the width */
    double norm_offset;     /* added to each norm's weight */
    bool norms_outputs;     /* each half of a block also ends with a norm */
    double residual_dropout;
    double attention_scale, attention_softcap, logit_softcap;
    int window;
    bool slides[BT_LM_MAX_BLOCKS]; /* which blocks attend through the window */
} bt_decoder;

void bt_decoder_read(bt_decoder *model, bt_json config);
/* Replaces `slides` by the config's "layer_types", if it has them. */
void bt_decoder_read_layer_types(bt_decoder *model, bt_json config);
void bt_decoder_describe(bt_lm *lm, const bt_decoder *model, bt_json config);

#endif
