/* A run's training and validation data. All calls are collective. */
#ifndef BT_RUNTIME_TRAIN_RUN_DATA_H
#define BT_RUNTIME_TRAIN_RUN_DATA_H

#include "runtime/train/trainer.h"

/* Gives the hosts that lack it the plan file, if there is one, since any may get rank 0. */
baton_status bt_run_share_plan(baton_trainer *trainer, baton_error *err);

/* Sets the trainer's `data` and `eval_data`, where the options name them. Hosts that lack the files
 * get them first. */
baton_status bt_run_data_open(baton_trainer *trainer, baton_error *err);

/* Not collective. Prepares the feeder and the validation for pairs, if the data has them. */
baton_status bt_run_data_pair(baton_trainer *trainer, baton_error *err);

/* If baton 0.1 began the run and read its files differently, reads them that way again. Changes
 * nothing where that does not give the data of the `saved` settings either. */
baton_status bt_run_data_follow(baton_trainer *trainer, const json_t *saved, baton_error *err);

bt_evaluator_options bt_run_validation(const baton_trainer *trainer);
/* Refuses validation data without targets, and warns of samples that are trained on too. */
baton_status bt_run_data_check(baton_trainer *trainer, baton_error *err);

#endif
