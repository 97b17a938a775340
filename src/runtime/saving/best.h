/* The lowest validation loss of a run, and how long it has stood. */
#ifndef BT_RUNTIME_SAVING_BEST_H
#define BT_RUNTIME_SAVING_BEST_H

#include "base/json.h"

/* Starts as {0}. */
typedef struct {
    int64_t step; /* 0 until a validation has given a finite loss */
    double loss;
    int64_t stale;    /* validations in a row that did not improve on it by enough */
    uint64_t samples; /* a hash of what was validated on */
} bt_best;

void bt_best_note(bt_best *best, int64_t step, double loss, double min_improvement);

/* As a checkpoint's manifest holds it. An absent value reads as {0}. */
json_t *bt_best_to_json(const bt_best *best);
bt_best bt_best_from_json(bt_json at);

#endif
