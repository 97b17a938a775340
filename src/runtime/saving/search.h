/* Finding the checkpoint to resume from, among the stores that are present. Calls are collective,
 * and change no file. */
#ifndef BT_RUNTIME_SAVING_SEARCH_H
#define BT_RUNTIME_SAVING_SEARCH_H

#include "runtime/saving/checkpoint.h"

/* Fails if the stores hold checkpoints of different runs. The stranger is the one whose run does
 * not have these `settings`, or else not that of the first store. */
baton_status bt_checkpoint_check_runs(const bt_stores *stores, const char *folder,
                                      const json_t *settings, baton_error *err);

/* Finds the newest whole checkpoint, and warns of each other one on the way. It fails if there are
 * checkpoints, but no whole one. */
baton_status bt_checkpoint_find(bt_checkpoint *out, const bt_stores *stores, const char *folder,
                                bt_arena *arena, baton_error *err);

/* Looks at that step alone, and gives no manifest unless it is whole. */
baton_status bt_checkpoint_find_step(bt_checkpoint *out, const bt_stores *stores,
                                     const char *folder, int64_t step, bt_arena *arena,
                                     baton_error *err);

#endif
