/* A search for a plan, on a thread of its own beside the training. */
#ifndef BT_RUNTIME_PLANNING_SEARCH_JOB_H
#define BT_RUNTIME_PLANNING_SEARCH_JOB_H

#include "cluster/cluster.h"
#include "plan/plan.h"

typedef struct bt_search_job bt_search_job;

/* Copies the profile and the cluster, and borrows what the options point to. NULL if it cannot
 * start. */
bt_search_job *bt_search_job_start(const baton_profile *profile, const baton_cluster *cluster,
                                   const baton_plan_options *options, double overhead_bytes);

bool bt_search_job_is_done(const bt_search_job *job);

/* Waits for the job and frees it. Returns its plan, or NULL if it found none. `seconds`, the
 * processor time that it took, may be NULL. */
baton_plan *bt_search_job_end(bt_search_job *job, double *seconds);

#endif
