/* How a run comes by its plan: probe the ranks, profile the model, then search or price. */
#ifndef BT_RUNTIME_PLANNING_RUN_PLAN_H
#define BT_RUNTIME_PLANNING_RUN_PLAN_H

#include "baton/train.h"
#include "cluster/cluster.h"
#include "model/model.h"
#include "plan/plan.h"
#include "runtime/program/placement.h"
#include "runtime/ranks/team.h"

/* What all plans of a run have in common. */
typedef struct {
    baton_team *team;
    const baton_model *model;
    const baton_train_options *options;
    int typical_length; /* as in baton_measure_options */
    bool has_pairs;     /* the batches count them */

    /* Set by bt_run_plan_settle, on rank 0 but for the first. */
    double unit_flops;    /* of a device of speed 1 */
    double process_bytes; /* what a rank holds besides its plan's needs */
    uint64_t cache_key;
} bt_run_setting;

/* Starts as {0}. */
typedef struct {
    bt_run_setting setting;
    baton_plan *plan;       /* on every rank */
    baton_profile *profile; /* on rank 0 */
    baton_cluster *cluster; /* on rank 0 */
    baton_cluster *probed;  /* on rank 0, for a run's first plan: before any correction */
    double search_seconds;  /* on rank 0 */
    bool is_searched;       /* on rank 0: a search on these very figures found it */
    bool keeps_rounded;     /* as in bt_routine_options; the predicted memory includes them */
} bt_run_plan;

/* Collective. Reads the options' plan file, if they name one, and refuses options that contradict
 * it. Settles the global batch. */
baton_status bt_run_plan_read(bt_run_plan *run_plan, baton_team *team, const baton_model *model,
                              baton_train_options *options, baton_error *err);

/* Collective. Leaves a priced plan that fits. The caller has filled in the setting's first part. */
baton_status bt_run_plan_settle(bt_run_plan *run_plan, baton_error *err);

/* Collective. Gives the other ranks rank 0's plan. `status` says whether that has one. */
baton_status bt_run_plan_share(bt_run_plan *run_plan, baton_status status, baton_error *err);

/* The rest is for rank 0. */

/* The limits that the user has set on any search. */
baton_plan_options bt_run_search_options(const baton_train_options *options);

/* Another plan for the same run, priced on other figures. It copies all three, and may not fit.
 * Release `*out` also after a failure. */
baton_status bt_run_plan_derive(bt_run_plan *out, const bt_run_plan *like, const baton_plan *plan,
                                const baton_profile *profile, const baton_cluster *cluster,
                                baton_error *err);

baton_status bt_run_plan_place(bt_layer_placement *out, const bt_run_plan *run_plan,
                               bt_arena *arena, baton_error *err);

void bt_log_plan(const bt_run_plan *run_plan);

/* Without its inputs. NULL if memory ran out. */
baton_plan *bt_plan_copy(const baton_plan *plan);

void bt_run_plan_free(bt_run_plan *run_plan);

#endif
