/* A batch of a model's inputs in memory. */
#ifndef BT_MODEL_SAMPLES_H
#define BT_MODEL_SAMPLES_H

#include "model/model.h"

typedef struct {
    int count;
    int32_t *offsets; /* [count + 1], as in bt_batch; all 0 if the model has no ragged input */
    void **inputs;    /* a tensor for each of the model's inputs; NULL if it is not kept */
    int left_out;     /* of a rank's local batch: the samples that only other ranks hold */
} bt_samples;

/* Makes room for `capacity` samples at full length, with defaults filled in. `count` starts at 0.
 */
baton_status bt_samples_create(bt_samples *out, const baton_model *model, int capacity,
                               bt_arena *arena, baton_error *err);

/* The same for only the inputs that `kept` marks; NULL marks all. */
baton_status bt_samples_create_for(bt_samples *out, const baton_model *model, const bool *kept,
                                   int capacity, bt_arena *arena, baton_error *err);

/* Appends the first sample of `from`, which has every input. */
void bt_samples_append(bt_samples *samples, const bt_samples *from, const baton_model *model);

static inline int bt_whole_count(const bt_samples *samples)
{
    return samples->count + samples->left_out;
}

#endif
