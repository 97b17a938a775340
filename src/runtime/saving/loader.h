/* Reading a checkpoint into the weights and the optimizer's state, under any plan. */
#ifndef BT_RUNTIME_SAVING_LOADER_H
#define BT_RUNTIME_SAVING_LOADER_H

#include "runtime/saving/checkpoint.h"

/* Collective. A rank reads the parts that its store has. Of the others it asks a keeper for just
 * the ranges that it holds. */
baton_status bt_checkpoint_load(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err);

#endif
