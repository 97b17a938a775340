/* Checkpoints. Each is a folder with a manifest, and a part for each rank that wrote it. With
 * several stores, all have the manifest, and a part lies in its writer's store and the next.
 *
 * The folder gets its name, "step-N", in one rename, and only when all of it is on the disks of all
 * stores. So a store that has the manifest also has the run's logs up to that step. */
#ifndef BT_RUNTIME_SAVING_CHECKPOINT_H
#define BT_RUNTIME_SAVING_CHECKPOINT_H

#include "runtime/saving/manifest.h"
#include "runtime/saving/stores.h"

/* One that was found; see search.h. */
typedef struct {
    char path[PATH_MAX];
    json_t *manifest;     /* NULL if there is no checkpoint; release it with json_decref */
    bt_progress progress; /* borrows from the manifest */

    bool *has_manifest; /* by store */
    bool *has_part;     /* by part, then by store; only intact ones count */
    /* Of this rank's store: `path`, unless a job was killed before it had renamed it there. */
    char own_path[PATH_MAX];
} bt_checkpoint;

static inline bool *bt_stores_with_part(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                        int part)
{
    return checkpoint->has_part + (size_t)part * (size_t)stores->count;
}

#endif
