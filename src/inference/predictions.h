/* A file of a method's outputs, with a row for each sample. */
#ifndef BT_INFERENCE_PREDICTIONS_H
#define BT_INFERENCE_PREDICTIONS_H

#include "runtime/evaluate.h"

typedef struct bt_predictions bt_predictions;

/* For the samples that `run` takes, which it borrows. Not collective, like the rest. */
baton_status bt_predictions_open(bt_predictions **out, const char *path,
                                 const bt_evaluator_options *run, bool labelled, baton_error *err);
baton_status bt_predictions_add(bt_predictions *file, int64_t first, const bt_samples *samples,
                                void *const *outputs, baton_error *err);
/* Keeps the file if `status` is BATON_OK. Returns the first failure. Accepts NULL. */
baton_status bt_predictions_close(bt_predictions *file, baton_status status, baton_error *err);

#endif
