/* Choosing the order of a layout's passes: the schedule, and a greedy one's settings. */
#ifndef BT_PLANNER_ORDERING_H
#define BT_PLANNER_ORDERING_H

#include "planner/simulator.h"

bt_order bt_default_order(const bt_schedule *schedule);

/* Settings that are worth trying, most often best first. They name no schedule. */
extern const bt_order bt_greedy_settings[];
extern const int bt_greedy_setting_count;

/* Sets the layout's order to the fastest that fits, under a schedule of the NULL-terminated list.
 * Of orders that are about as fast it takes the earliest schedule, then the least memory. Leaves
 * the pipeline built for it. False if memory ran out. */
bool bt_choose_order(bt_layout *layout, const bt_schedule *const *allowed, bt_pipeline *pipeline,
                     bt_simulator *simulator);

/* Which of `groups` groups of devices a shape gives a stage to. */
int bt_shape_group(bt_shape shape, int stage, int groups);
/* Whether the stages lie on separate groups of devices in that way. */
bool bt_follows_shape(const bt_pipeline *pipeline, bt_shape shape);

#endif
