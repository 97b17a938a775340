/* Putting the stores in order around the checkpoint that a run resumes from. Calls are collective,
 * and a kill at any moment leaves that checkpoint whole. */
#ifndef BT_RUNTIME_SAVING_REPAIR_H
#define BT_RUNTIME_SAVING_REPAIR_H

#include "runtime/saving/checkpoint.h"

/* Makes it the newest in every store: later ones, which are not whole, are set aside, and what is
 * unfinished goes. Call it before the logs are cut back, also if there is no checkpoint. */
baton_status bt_checkpoint_clear_later(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                       const char *folder, baton_error *err);

/* Gives every store the manifest, and two stores each part. Call it once all have the logs. */
baton_status bt_checkpoint_restore_copies(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                          const char *folder, baton_error *err);

#endif
