/* Where a run begins: its folder, and the checkpoint that it goes on from. */
#ifndef BT_RUNTIME_TRAIN_RESUME_H
#define BT_RUNTIME_TRAIN_RESUME_H

#include "runtime/train/trainer.h"

/* Turns the options' epochs into steps. */
void bt_count_steps(baton_trainer *trainer, const bt_progress *from);

/* Collective. Claims the folder and, if the run resumes, takes its progress from the newest whole
 * checkpoint. */
baton_status bt_resume_find(baton_trainer *trainer, bt_checkpoint *checkpoint, baton_error *err);

/* Collective. Loads that checkpoint, if there is one, cuts the logs back to it, and makes the
 * copies that hosts have lost or missed. */
baton_status bt_resume_load(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                            baton_error *err);

#endif
