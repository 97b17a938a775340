/* What a run's folder says of its plans. All is for the rank that holds the folder. */
#ifndef BT_RUNTIME_TRAIN_PLAN_LOG_H
#define BT_RUNTIME_TRAIN_PLAN_LOG_H

#include "runtime/planning/run_plan.h"
#include "runtime/train/run_folder.h"

/* A line of plans.jsonl. */
typedef struct {
    int64_t step; /* the plan's first */
    int number;
    const char *cause; /* of a switch; NULL for the plan that a job starts with */
    double earlier_step_seconds, move_seconds, moved_bytes;
} bt_plan_entry;

/* The number of a plan that a job starts with: that of the log's last, or one more if it differs.
 */
int bt_plan_log_number(const bt_run_folder *folder, const baton_plan *plan);

/* Adds the line, and writes plan.json, profile.json and cluster.json. The plan before it becomes
 * plan-N.json. A new run renames a user's files of those names. */
baton_status bt_plan_log_add(bt_run_folder *folder, const bt_run_plan *run_plan,
                             const bt_plan_entry *entry, bool is_new_run, baton_error *err);

/* Writes the plan as priced on corrected figures. */
baton_status bt_plan_log_correct(const bt_run_folder *folder, const baton_plan *plan,
                                 baton_error *err);

#endif
