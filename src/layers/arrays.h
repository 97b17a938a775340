/* Threaded passes over whole tensors. An output may be the same array as an input. */
#ifndef BT_LAYERS_ARRAYS_H
#define BT_LAYERS_ARRAYS_H

#include <stdint.h>

/* out = factor * x + addend, which may be NULL. */
void bt_array_scale(float *out, const float *x, float factor, const float *addend, int64_t count);
void bt_array_clear(float *out, int64_t count);

#endif
