/* When a run saves, and what. Calls are collective unless a comment says otherwise. */
#ifndef BT_RUNTIME_TRAIN_SAVER_H
#define BT_RUNTIME_TRAIN_SAVER_H

#include <limits.h>

#include "baton/train.h"

/* Starts as {0}. */
typedef struct {
    char checkpoints[PATH_MAX];
    int64_t saved_step; /* of the newest checkpoint */
    double saved_at, save_seconds, all_save_seconds;
    bool is_due; /* a checkpoint follows the step that is under way */
    bool has_saved_model;
} bt_saver;

/* Before the first step. */
baton_status bt_saver_begin(baton_trainer *trainer, baton_error *err);

/* Before the weights or the optimizer's state change or move. Not collective. */
baton_status bt_saver_before_change(baton_trainer *trainer, baton_error *err);

/* This rank's vote for a checkpoint after the next step. Not collective. */
bool bt_saver_wants_checkpoint(const baton_trainer *trainer);
/* A checkpoint `is_wanted` if any rank voted for it. */
baton_status bt_saver_after_step(baton_trainer *trainer, bool is_last, bool is_wanted,
                                 baton_error *err);

/* Saves the model or the adapter, once. */
baton_status bt_save_result(baton_trainer *trainer, baton_error *err);

/* After the last step: the last checkpoint, and the result. */
baton_status bt_saver_end(baton_trainer *trainer, baton_error *err);

/* Not collective. */
void bt_saver_free(bt_saver *saver);

#endif
