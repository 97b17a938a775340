/* Samples for a language model. Position t reads token t, and its target is token t + 1. */
#ifndef BT_DATA_SEQUENCES_H
#define BT_DATA_SEQUENCES_H

#include "data/array.h"

/* Where the next sample's ids and targets go. */
typedef struct {
    int32_t *ids, *targets;
} bt_sequence;

bt_sequence bt_sequence_begin(const bt_language *language, const bt_samples *samples);
/* Ends a sample of `length` positions: drops those after the last target, or pads it for a model of
 * fixed length. Returns what a part's `read` returns. */
int bt_sequence_end(const bt_language *language, bt_sequence sequence, int length);

/* Cuts checked tokens into samples of the model's length. `noun` is "tokens" or "byte tokens". */
baton_status bt_add_token_stream(bt_loader *loader, const bt_array *tokens, const char *noun,
                                 baton_error *err);

/* Hugging Face's batch: labels are not shifted. `labels` and `mask` have NULL `data` if absent. */
typedef struct {
    bt_array ids, labels, mask;
} bt_token_rows;

/* Checks them and adds a sample for each row. Ids of one dimension are a stream instead. */
baton_status bt_add_token_rows(bt_loader *loader, const bt_token_rows *rows, baton_error *err);

#endif
