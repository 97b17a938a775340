/* The samples that a rank holds for a step. */
#ifndef BT_RUNTIME_TRAIN_BATCH_H
#define BT_RUNTIME_TRAIN_BATCH_H

#include "baton/train.h"

/* Before there is a plan: gives `samples` room for one example. Not collective. */
baton_status bt_run_batch_create(baton_trainer *trainer, baton_error *err);

/* The mean length of the first samples, rounded so that similar data shares a cached profile. */
int bt_typical_length(baton_trainer *trainer);

/* Collective. After each new engine has its routines. */
baton_status bt_run_batch_follow_plan(baton_trainer *trainer, baton_error *err);

/* Collective. Makes `samples` this rank's part of the next step's batch. */
baton_status bt_run_batch_load(baton_trainer *trainer, baton_error *err);

/* Of the whole step that ran last; samples for a model without sequences. */
double bt_run_batch_tokens(const baton_trainer *trainer);

#endif
