/* When a run saves, and what. Calls are collective unless a comment says otherwise. */
#ifndef BT_RUNTIME_TRAIN_SAVER_H
#define BT_RUNTIME_TRAIN_SAVER_H

#include <limits.h>

#include "baton/train.h"
#include "runtime/train/run_folder.h"

/* Starts as {0}. */
typedef struct {
    char checkpoints[PATH_MAX];
    int64_t saved_step;      /* of the newest checkpoint that is finished */
    double saved_at, period; /* when the last began, and the seconds to the next by default */
    double save_seconds;     /* that one takes from start to finish */
    double all_save_seconds; /* for which saving has held the training up */
    bool is_due;             /* a checkpoint follows the step that is under way */
    bool is_busy;            /* one is written beside that step; the same on every rank */
    bool has_saved_model;

    bt_background background;
    bt_checkpoint_writer writer; /* in use while it has stores */
    bt_log_extent logs[BT_LOG_COUNT];
    double stall_seconds; /* the part of `all_save_seconds` that is the newest checkpoint's */
} bt_saver;

/* The default seconds between checkpoints. One takes `cost` seconds from the training, lasts
 * `seconds` in all, and puts `bytes` on each disk. Not collective. */
double bt_checkpoint_period(double cost, double seconds, double bytes);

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

/* Lets a checkpoint that is under way finish, and makes no other collective call. */
void bt_saver_free(bt_saver *saver);

#endif
