/* Reviews a run's steps: corrects its prediction, and switches to a better plan. Calls are
 * collective unless a comment says otherwise. */
#ifndef BT_RUNTIME_TRAIN_REPLANNER_H
#define BT_RUNTIME_TRAIN_REPLANNER_H

#include "runtime/train/trainer.h"

/* Before the first step. Also records the plan in the run's folder. */
baton_status bt_replanner_create(baton_trainer *trainer, baton_error *err);
/* Not collective. */
void bt_replanner_free(bt_replanner *replanner);

/* After the engine's activity log has been cleared. Not collective. */
void bt_replanner_before_step(baton_trainer *trainer);

/* After a step has been accounted for. Updates the trainer's `predicted_seconds`. */
baton_status bt_replanner_after_step(baton_trainer *trainer, baton_error *err);

/* If another step follows. Switches if the last review said so. */
baton_status bt_replanner_between_steps(baton_trainer *trainer, baton_error *err);

/* After the last step: leaves the corrected figures in the folder and the cache. For rank 0. */
baton_status bt_replanner_end(baton_trainer *trainer, baton_error *err);

#endif
