/* The flags that commands which plan have in common. Both groups fill a baton_plan_options. */
#ifndef CLI_PLANNING_PLAN_FLAGS_H
#define CLI_PLANNING_PLAN_FLAGS_H

#include "baton/plan.h"
#include "cli.h"

extern const cli_flag cli_cost_flags[];
/* Without --global-batch, which each command reads in its own way. */
extern const cli_flag cli_search_flags[];

/* Prints a priced plan in one of its views and, for people on a terminal, its timeline. */
baton_status cli_print_plan(const baton_plan *plan, const struct baton_profile *profile,
                            const struct baton_cluster *cluster, baton_plan_view view,
                            baton_error *err);

#endif
