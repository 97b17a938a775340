/* SGD, Adam and AdamW as PyTorch defines them. Each holder of a weight updates one shard of it. */
#ifndef BT_RUNTIME_OPTIMIZER_H
#define BT_RUNTIME_OPTIMIZER_H

#include "baton/optimizer.h"
#include "runtime/engine.h"

typedef struct bt_optimizer bt_optimizer;

/* Collective. Borrows `engine`. `total_steps` is where a decaying rate ends. */
baton_status bt_optimizer_create(bt_optimizer **out, bt_engine *engine,
                                 const baton_optimizer_options *options, int64_t total_steps,
                                 baton_error *err);
void bt_optimizer_free(bt_optimizer *optimizer);

/* Collective. Applies the gradients that the last backward routine left, whose norm was
 * `grad_norm`. `step` counts from 1. */
baton_status bt_optimizer_step(bt_optimizer *optimizer, int64_t step, double grad_norm,
                               baton_error *err);

#endif
