/* Handing a plan from rank 0 to the others. */
#ifndef BT_RUNTIME_PROGRAM_PLAN_SHARING_H
#define BT_RUNTIME_PROGRAM_PLAN_SHARING_H

#include "plan/plan.h"
#include "runtime/ranks/team.h"

/* Collective. Rank 0 has `*plan`, and `status` says whether it got one. It must be verified,
 * as a searched or priced plan is. The other ranks get the excerpt with their own pipeline. */
baton_status bt_share_plan(baton_plan **plan, baton_team *team, baton_status status,
                           baton_error *err);

#endif
