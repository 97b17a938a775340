/* The files in a folder of checkpoints, and the manifest that describes each checkpoint. Nothing
 * here is collective. */
#ifndef BT_RUNTIME_SAVING_MANIFEST_H
#define BT_RUNTIME_SAVING_MANIFEST_H

#include <limits.h>

#include "runtime/optimizer.h"
#include "runtime/saving/best.h"

#define BT_MANIFEST_FILE "checkpoint.json"
/* Where a checkpoint is written, and where an old one is taken apart. */
#define BT_UNFINISHED_FOLDER "unfinished"

enum { BT_NO_STEP = -1 };

/* These write a path to `out`, and return it. `mark` goes before "step-N". */
const char *bt_step_path(char out[PATH_MAX], const char *folder, int64_t step, const char *mark);
const char *bt_unfinished_path(char out[PATH_MAX], const char *folder, int64_t step);
const char *bt_part_path(char out[PATH_MAX], const char *checkpoint, int part);

/* The newest step before `limit` that has a folder. */
int64_t bt_newest_step_before(const char *folder, int64_t limit);

/* The checkpoint loses its name first, so that a crash leaves no half of one. */
baton_status bt_remove_step(const char *folder, int64_t step, baton_error *err);

typedef struct {
    int64_t step;
    int64_t position; /* how many samples have been used */
    json_t *settings; /* see settings.h */
    bt_best best;
    /* Tells this run's folders from those of others. It is 0 until the run has had several. */
    uint64_t run;
} bt_progress;

/* Its `run`, or else the one that it would get. */
uint64_t bt_run_identity(const bt_progress *progress);

/* All but the checksums. It borrows nothing. NULL if memory ran out. */
json_t *bt_manifest_create(const bt_progress *progress, const baton_model *model,
                           const bt_optimizer *optimizer);
baton_status bt_manifest_write(const char *checkpoint, const json_t *manifest,
                               const uint64_t *checksums, int parts, baton_error *err);

/* Gives NULL after a failure. One that `is_foreign` is intact, but of a later release. */
baton_status bt_manifest_read(json_t **out, bool *is_foreign, const char *checkpoint, int64_t step,
                              baton_error *err);

/* These take a manifest that was read. The progress borrows from it. */
bt_progress bt_manifest_progress(json_t *manifest);
uint64_t bt_manifest_checksum(const json_t *manifest);
int bt_manifest_parts(const json_t *manifest);
uint64_t bt_manifest_part_checksum(const json_t *manifest, int part);
baton_status bt_manifest_load_counts(json_t *manifest, const char *checkpoint,
                                     const baton_model *model, const bt_optimizer *optimizer,
                                     baton_error *err);

#endif
