/* One rank's file in a checkpoint: the trainable weights that it owns, and their optimizer state.
 * A tensor is named "<kind>/<parameter>", followed by "[first:end]" if it is only a part. */
#ifndef BT_RUNTIME_SAVING_SNAPSHOT_H
#define BT_RUNTIME_SAVING_SNAPSHOT_H

#include "runtime/optimizer.h"

baton_status bt_snapshot_write(uint64_t *checksum, const char *path, bt_engine *engine,
                               const bt_optimizer *optimizer, baton_error *err);

/* Reads the whole file, and fails unless it has this checksum. */
baton_status bt_snapshot_verify(const char *path, uint64_t checksum, baton_error *err);

/* Takes from the file what this rank holds, whatever plan wrote it. It adds to `found`, for each
 * parameter, the elements that the file has of its weights and state. */
baton_status bt_snapshot_load(int64_t *found, const char *path, bt_engine *engine,
                              const bt_optimizer *optimizer, baton_error *err);

#endif
