/* Between plans and layouts: writing programs, and pricing what was written. */
#ifndef BT_PLANNER_PRICE_H
#define BT_PLANNER_PRICE_H

#include "planner/simulator.h"

/* A plan laid out for the simulator. It must not move once opened. */
typedef struct {
    bt_arena arena;
    bt_problem problem;
    bt_layout layout;
    bt_pipeline pipeline;
    bt_simulator simulator;
} bt_priced;

/* Checks a plan's stages and builds its pipeline, with the options that the plan records. Close
 * `*out` also after a failure. */
baton_status bt_priced_open(bt_priced *out, const baton_plan *plan, const baton_profile *profile,
                            const baton_cluster *cluster, baton_error *err);
void bt_priced_close(bt_priced *priced);

/* Gives a plan the programs that a pipeline of its stages runs. */
baton_status bt_write_programs(baton_plan *plan, const bt_pipeline *pipeline,
                               bt_simulator *simulator, baton_error *err);

/* The complete, priced plan of a layout. */
baton_status bt_plan_from_layout(baton_plan **out, const bt_layout *layout, baton_error *err);

/* Says which stage lacks how much on the device that is furthest short. False if all fit. */
bool bt_show_shortfall(char *text, size_t size, const baton_plan *plan,
                       const baton_cluster *cluster);

#endif
