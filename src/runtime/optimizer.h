/* SGD, Adam and AdamW as PyTorch defines them. Each holder of a weight updates one shard of it. */
#ifndef BT_RUNTIME_OPTIMIZER_H
#define BT_RUNTIME_OPTIMIZER_H

#include "baton/optimizer.h"
#include "runtime/engine.h"

typedef struct bt_optimizer bt_optimizer;

/* Copies the caller's options, which may be NULL, over the defaults, settles those that depend on
 * the optimizer, and checks them all. Not collective. */
baton_status bt_optimizer_settle(baton_optimizer_options *out, const baton_optimizer_options *given,
                                 baton_error *err);

/* How many numbers it keeps for each trainable weight, given settled options. */
int bt_optimizer_state_count(const baton_optimizer_options *options);

/* Collective. Borrows `engine`. `total_steps` is where a decaying rate ends. */
baton_status bt_optimizer_create(bt_optimizer **out, bt_engine *engine,
                                 const baton_optimizer_options *options, int64_t total_steps,
                                 baton_error *err);
void bt_optimizer_free(bt_optimizer *optimizer);

/* For a hollow engine's, once a move has filled its state. */
void bt_optimizer_finish_hollow(bt_optimizer *optimizer);

/* Collective. Applies the gradients that the last backward routine left, whose norm was
 * `grad_norm`. `step` counts from 1, and sets the rate. */
baton_status bt_optimizer_step(bt_optimizer *optimizer, int64_t step, double grad_norm,
                               baton_error *err);

/* The learning rate at a step, before any group's multiple. */
double bt_optimizer_rate(const bt_optimizer *optimizer, int64_t step);

/* One kind of state for the spans that this rank owns, under PyTorch's name for it. The name is
 * NULL past the last kind. */
typedef struct {
    const char *name;
    float *values;
} bt_optimizer_state;

bt_optimizer_state bt_optimizer_state_at(const bt_optimizer *optimizer, int index);

/* How many steps have updated each parameter, which is what Adam's bias correction goes by. The
 * same on every rank. NULL for an optimizer that does not depend on it. */
int64_t *bt_optimizer_update_counts(const bt_optimizer *optimizer);

#endif
