/* What the readers of profile files share. */
#ifndef BT_PROFILE_FORMATS_H
#define BT_PROFILE_FORMATS_H

#include "profile/profile.h"

/* Fills an empty profile from PipeDream's text format, cutting `text` up. It is not finished. */
baton_status bt_profile_parse_pipedream(baton_profile *profile, char *text, int profile_batch,
                                        baton_error *err);

/* The cost model's rule for a backward pass that was timed as a whole. */
static inline void bt_cost_split_backward(bt_node_cost *cost, double seconds, bool has_weights)
{
    cost->backward_weight = has_weights ? seconds / 2 : 0;
    cost->backward_input = seconds - cost->backward_weight;
}

#endif
