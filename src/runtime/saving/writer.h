/* Writing a checkpoint beside the training, straight from the live weights. */
#ifndef BT_RUNTIME_SAVING_WRITER_H
#define BT_RUNTIME_SAVING_WRITER_H

#include "runtime/saving/background.h"
#include "runtime/saving/checkpoint.h"
#include "runtime/saving/snapshot.h"

typedef struct {
    char path[PATH_MAX];
    int64_t bytes; /* that rank 0 has written up to the checkpoint; -1 if it has no such file */
} bt_log_extent;

/* The caller sets the first five fields, and the rest starts as zeros. */
typedef struct {
    const bt_stores *stores;
    const char *folder;
    int keep; /* so many of the newest stay, and the best */
    const bt_log_extent *logs;
    int log_count;

    bt_arena arena;
    int64_t step, best_step;
    json_t *manifest;
    bt_snapshot snapshot;
    uint64_t *checksums; /* by rank */
    baton_error warning; /* once the job has ended: about an old checkpoint that is still there */
} bt_checkpoint_writer;

/* Collective. Starts the job, which is lent the weights and the optimizer's state. If it fails, the
 * earlier checkpoints are as they were. */
baton_status bt_checkpoint_writer_start(bt_checkpoint_writer *writer, bt_background *background,
                                        const bt_progress *progress, bt_engine *engine,
                                        const bt_optimizer *optimizer, baton_error *err);

/* Once the job is finished, or has failed to start. */
void bt_checkpoint_writer_free(bt_checkpoint_writer *writer);

#endif
