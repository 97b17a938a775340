/* The sizes of a decoder-only transformer, from its Hugging Face config. This reads more models
 * than baton can train, since an estimate needs only their shapes. */
#ifndef BT_PROFILE_TRANSFORMER_H
#define BT_PROFILE_TRANSFORMER_H

#include "base/json.h"

/* Counts are doubles, which hold their products exactly at any real size. */
typedef struct {
    const char *embedding, *blocks, *attention, *mlp; /* module names; static strings */
    int layers;
    double vocabulary, width, mlp_width, heads, kv_heads, head_width;
    double positions;
    double window;                  /* how far back every layer attends; 0 for no limit */
    double experts, active_experts; /* 0 for a plain MLP */
    double norms;                   /* weight vectors of norms in each half of a block */
    double final_norms;
    bool learned_positions, gated, tied;
    bool qkv_bias, output_bias, mlp_bias;
    bool qk_norm; /* queries and keys have a norm over each head */
} bt_transformer;

baton_status bt_transformer_read(bt_transformer *out, const char *path, baton_error *err);

#endif
