/* The fit behind baton_calibrate, for a run that is under way. */
#ifndef BT_PLANNER_CALIBRATE_H
#define BT_PLANNER_CALIBRATE_H

#include "cluster/cluster.h"
#include "cost/calibration.h"
#include "plan/plan.h"

/* Fits the constants of time to a step of a complete plan, whose profile and speeds are those that
 * were measured in that step. */
baton_status bt_calibrate_step(bt_calibration *out, const baton_plan *plan, baton_profile *profile,
                               baton_cluster *cluster, double seconds, baton_error *err);

#endif
