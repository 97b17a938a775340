/* Runs a pass with a run of samples on each thread, so that a thread's data stays in its own cache.
 * For layers with one input and no ragged tensors, saved bytes, handoff or randomness. */
#ifndef BT_LAYERS_BY_SAMPLES_H
#define BT_LAYERS_BY_SAMPLES_H

#include "layers/setup.h"

typedef void bt_pass_function(const bt_layer *layer, const bt_call *call);

/* The scratch bytes for all threads, if one pass needs `own_bytes`. */
size_t bt_by_samples_scratch(const bt_layer *layer, int samples, size_t own_bytes);

/* With `writes_weights`, each thread has gradients of its own, which are then added in order. */
void bt_by_samples(const bt_layer *layer, const bt_call *call, bt_pass_function *pass,
                   size_t own_bytes, bool writes_weights);

#endif
