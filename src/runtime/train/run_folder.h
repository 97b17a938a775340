/* The folder that a run writes to. Rank 0 alone holds it, and writes its logs. */
#ifndef BT_RUNTIME_TRAIN_RUN_FOLDER_H
#define BT_RUNTIME_TRAIN_RUN_FOLDER_H

#include "runtime/ranks/team.h"

/* Logs have a JSON line for a step, which begins with its number. */
typedef enum { BT_LOG_METRICS, BT_LOG_STATS, BT_LOG_PLANS, BT_LOG_COUNT } bt_log_kind;

/* Starts as {0}. Where `held` is false, writing does nothing. */
typedef struct {
    const char *path;
    bool held;
    int lock, logs[BT_LOG_COUNT];
} bt_run_folder;

/* Collective. Creates and locks the folder. Unless it `resumes`, it refuses one that holds an
 * earlier run. If it `must_be_shared`, every rank has to see the same folder. */
baton_status bt_run_folder_open(bt_run_folder *out, baton_team *team, const char *path,
                                bool resumes, bool must_be_shared, baton_error *err);
void bt_run_folder_close(bt_run_folder *folder);

/* Fails if it holds an earlier run. Needs only the `path`. */
baton_status bt_run_folder_check_unused(const bt_run_folder *folder, baton_error *err);

/* Whether it holds the model or adapter of a run that came to its end. */
bool bt_run_folder_is_finished(const bt_run_folder *folder);

/* Drops the lines after `step` from the logs. */
baton_status bt_run_folder_rewind(bt_run_folder *folder, int64_t step, baton_error *err);
baton_status bt_run_folder_log(bt_run_folder *folder, bt_log_kind kind, const char *line,
                               baton_error *err);
/* Puts the logs on the disk. */
baton_status bt_run_folder_sync(bt_run_folder *folder, baton_error *err);

#endif
