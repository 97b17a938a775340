/* Putting a plan to work: the run's first, and each that replaces it. Calls are collective. */
#ifndef BT_RUNTIME_TRAIN_PLAN_SWITCH_H
#define BT_RUNTIME_TRAIN_PLAN_SWITCH_H

#include "runtime/planning/proposal.h"
#include "runtime/train/trainer.h"

/* Builds the engine, the optimizer and the routines for the trainer's plan. */
baton_status bt_start_plan(baton_trainer *trainer, bool resumes, baton_error *err);

/* Between two steps. `proposal` is rank 0's, and starts as {0} on the others. Where a rank lacks
 * the memory, the run keeps its plan, `*switched` is false, and the log says why. A failure ends
 * the run. */
baton_status bt_switch_plan(bool *switched, baton_trainer *trainer, bt_proposal *proposal,
                            baton_error *err);

#endif
