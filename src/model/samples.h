/* A batch of a model's inputs in memory. */
#ifndef BT_MODEL_SAMPLES_H
#define BT_MODEL_SAMPLES_H

#include "model/model.h"

typedef struct {
    int count;
    int32_t *offsets; /* [count + 1], as in bt_batch; all 0 if the model has no ragged input */
    void **inputs;    /* a tensor for each of the model's inputs */
} bt_samples;

/* Makes room for `capacity` samples at full length, with defaults filled in. `count` starts at 0.
 */
baton_status bt_samples_create(bt_samples *out, const baton_model *model, int capacity,
                               bt_arena *arena, baton_error *err);

#endif
