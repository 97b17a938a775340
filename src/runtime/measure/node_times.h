/* Timing a model's nodes as a step would meet them. */
#ifndef BT_RUNTIME_MEASURE_NODE_TIMES_H
#define BT_RUNTIME_MEASURE_NODE_TIMES_H

#include "runtime/measure/node_trial.h"
#include "runtime/ranks/team.h"

/* Fills in every node's costs. It holds at most the largest node and `cycled_bytes` more. */
baton_status bt_time_nodes(baton_profile *profile, baton_team *team,
                           const bt_trial_options *options, baton_error *err);

#endif
