/* Checkpoints. Each is a folder with a file for each rank that wrote it, and a manifest. It gets
 * its name, "step-N", in one rename after all of it is on the disk. All calls are collective. */
#ifndef BT_RUNTIME_SAVING_CHECKPOINT_H
#define BT_RUNTIME_SAVING_CHECKPOINT_H

#include <limits.h>

#include "runtime/optimizer.h"
#include "runtime/saving/best.h"

typedef struct {
    int64_t step;
    int64_t position; /* how many samples have been used */
    json_t *settings; /* see settings.h */
    bt_best best;
} bt_progress;

/* Keeps the newest `keep` in `folder`, and the best. A failure leaves the earlier ones as they
 * were. */
baton_status bt_checkpoint_save(const char *folder, const bt_progress *progress, int keep,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err);

typedef struct {
    char path[PATH_MAX];
    json_t *manifest;     /* NULL if there is no checkpoint; release it with json_decref */
    bt_progress progress; /* borrows from the manifest */
} bt_checkpoint;

/* Finds the newest whole checkpoint, and warns of each damaged one on the way. It fails if there
 * are only damaged ones. */
baton_status bt_checkpoint_find(bt_checkpoint *out, const char *folder, baton_team *team,
                                baton_error *err);

/* Also sets newer checkpoints aside, which are damaged, so that they do not count as kept. */
baton_status bt_checkpoint_load(const bt_checkpoint *checkpoint, const char *folder,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err);

#endif
