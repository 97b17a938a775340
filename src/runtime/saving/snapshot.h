/* One rank's part of a checkpoint: the trainable weights that it owns, and their optimizer state.
 * A tensor is named "<kind>/<parameter>", followed by "[first:end]" if it is only a range. */
#ifndef BT_RUNTIME_SAVING_SNAPSHOT_H
#define BT_RUNTIME_SAVING_SNAPSHOT_H

#include "runtime/optimizer.h"
#include "runtime/saving/background.h"

/* A tensor in the file: the elements `first` to `end - 1` of one kind of one parameter. */
typedef struct {
    int kind, param;
    int64_t first, end;
} bt_extent;

/* Points at the live values, and copies none. */
typedef struct {
    bt_extent *extents;
    bt_stored_tensor *tensors;
    struct bt_snapshot_span {
        const float *values;
        int64_t count;
        int extent;
    } * spans;
    int count, span_count;
} bt_snapshot;

/* If memory runs out, the arena says so. */
void bt_snapshot_take(bt_snapshot *out, bt_engine *engine, const bt_optimizer *optimizer,
                      bt_arena *arena);

/* Hands all values to the system, after which they may change. After a success, and only then,
 * call bt_safetensors_end, which waits for the disk. */
baton_status bt_snapshot_write(bt_safetensors_writer *writer, uint64_t *checksum,
                               const bt_snapshot *snapshot, const char *path,
                               const bt_background *background, baton_error *err);

/* Reads the whole file, and fails unless it has this checksum. */
baton_status bt_snapshot_verify(const char *path, uint64_t checksum, baton_error *err);

/* Gives an extent for each of the file's tensors. */
baton_status bt_snapshot_list(bt_extent *out, const bt_safetensors *file, const baton_model *model,
                              const bt_optimizer *optimizer, baton_error *err);

/* A file, on this host or another. */
typedef struct {
    bt_extent *extents;
    int count;
    baton_status (*read)(void *context, int tensor, int64_t first, int64_t count, float *out,
                         baton_error *err);
    void *context;
} bt_snapshot_source;

/* Takes from the file what this rank holds, whatever plan wrote it. It adds to `found`, for each
 * parameter, the elements that the file has of its weights and state. */
baton_status bt_snapshot_load(int64_t *found, const bt_snapshot_source *source, bt_engine *engine,
                              const bt_optimizer *optimizer, baton_error *err);

#endif
