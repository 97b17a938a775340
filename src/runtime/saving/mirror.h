/* Keeping the same file or folder in several stores. Calls are collective, and their failures go to
 * the copier. `path` is as this rank sees it. */
#ifndef BT_RUNTIME_SAVING_MIRROR_H
#define BT_RUNTIME_SAVING_MIRROR_H

#include "runtime/saving/copier.h"
#include "runtime/saving/stores.h"

/* Makes the first `copies` stores hold what the first store that `is_current` and has it holds.
 * Each changes in one rename. The others lose theirs once that is done. */
void bt_mirror(bt_copier *copier, const bt_stores *stores, const char *path, bool is_current,
               int copies);

/* For a file that only grows: gives all stores the first `bytes` of rank 0's. */
void bt_mirror_growth(bt_copier *copier, const bt_stores *stores, const char *path, int64_t bytes);

/* Not collective. A file or a folder loses its name first, so that a crash leaves no half of it. */
baton_status bt_discard(const char *path, baton_error *err);

#endif
