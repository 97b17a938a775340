/* The folder that a run writes to. Rank 0 holds it, and writes its logs and results. Where hosts
 * have folders of their own, the others keep copies. */
#ifndef BT_RUNTIME_TRAIN_RUN_FOLDER_H
#define BT_RUNTIME_TRAIN_RUN_FOLDER_H

#include "runtime/saving/writer.h"

/* Logs have a JSON line for a step, which begins with its number. */
typedef enum { BT_LOG_METRICS, BT_LOG_STATS, BT_LOG_PLANS, BT_LOG_COUNT } bt_log_kind;

/* Starts as {0}. Where `held` is false, writing does nothing. */
typedef struct {
    const char *path;
    bt_stores stores;
    bool held, is_locked, has_ousted;
    int lock, logs[BT_LOG_COUNT];
} bt_run_folder;

/* Collective. Creates and locks the folder on each host that has a store. Unless it `resumes`, it
 * refuses one that holds an earlier run. */
baton_status bt_run_folder_open(bt_run_folder *out, baton_team *team, const char *path,
                                bool resumes, bt_store_search search, bt_arena *arena,
                                baton_error *err);
void bt_run_folder_close(bt_run_folder *folder);

/* Fails if it holds an earlier run. Needs only the `path`. */
baton_status bt_run_folder_check_unused(const bt_run_folder *folder, baton_error *err);

/* Whether it holds the model or adapter of a run that came to its end. */
bool bt_run_folder_is_finished(const bt_run_folder *folder);

/* Drops the lines after `step` from the logs of the store that this rank keeps. */
baton_status bt_run_folder_rewind(bt_run_folder *folder, int64_t step, baton_error *err);
baton_status bt_run_folder_log(bt_run_folder *folder, bt_log_kind kind, const char *line,
                               baton_error *err);
/* How long the logs are now. */
void bt_run_folder_measure_logs(const bt_run_folder *folder, bt_log_extent out[BT_LOG_COUNT]);

/* What a resume needs besides the checkpoint. */
typedef enum { BT_RECORD_LOGS = 1, BT_RECORD_BEST = 2, BT_RECORD_REFERENCES = 4 } bt_record_kind;

/* Collective. Copies those kinds from a store that `is_current` to all that should have them. */
baton_status bt_run_folder_mirror(const bt_run_folder *folder, int kinds, bool is_current,
                                  baton_error *err);

/* Removes the summary and, `with_weights`, the model or adapter that an earlier attempt left. */
baton_status bt_run_folder_drop_result(const bt_run_folder *folder, bool with_weights,
                                       baton_error *err);

#endif
