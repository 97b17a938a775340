/* Predicting a plan's time and memory. */
#ifndef BT_PLANNER_PRICE_H
#define BT_PLANNER_PRICE_H

#include "planner/priced.h"

/* baton_plan_price, with a framework that stands in for the options' target unless it is NULL. */
baton_status bt_plan_price_with(baton_plan *plan, const baton_profile *profile,
                                const baton_cluster *cluster, const baton_plan_options *options,
                                const bt_framework *target, baton_error *err);

/* What a plan was last priced on. Release both also after a failure. */
baton_status bt_plan_inputs(baton_profile **profile, baton_cluster **cluster,
                            const baton_plan *plan, baton_error *err);

typedef struct {
    double seconds, peak_bytes; /* the step, and the most on any device */
} bt_forecast;

/* What a complete plan would be priced at under another calibration, and under another target
 * unless that is NULL. It changes nothing, and does not verify the programs again. */
baton_status bt_plan_forecast(bt_forecast *out, const baton_plan *plan,
                              const baton_profile *profile, const baton_cluster *cluster,
                              const bt_framework *target, const bt_calibration *calibration,
                              baton_error *err);

/* The complete, priced plan of one of a problem's layouts. */
baton_status bt_plan_of_layout(baton_plan **out, const bt_problem *problem, const bt_layout *layout,
                               baton_error *err);

/* Says which stage lacks how much on the device that is furthest short. False if all fit. */
bool bt_show_shortfall(char *text, size_t size, const baton_plan *plan,
                       const baton_cluster *cluster);

#endif
