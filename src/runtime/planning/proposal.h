/* A switch to another plan, worked out on rank 0 before any rank acts on it. */
#ifndef BT_RUNTIME_PLANNING_PROPOSAL_H
#define BT_RUNTIME_PLANNING_PROPOSAL_H

#include "runtime/planning/run_plan.h"

/* What a later plan leaves free for the heap that searches and earlier engines have cut up. About
 * twice what was measured. */
#define BT_SWITCH_RESIDUE_BYTES 4e6

/* Starts as {0}. */
typedef struct {
    bt_run_plan next;
    int *order; /* as in bt_move_order */
    double moved_bytes, move_seconds;
} bt_proposal;

/* Prices a copy of `plan` on copies of the profile and the cluster, and plans the move to it. Fails
 * if either does not fit in memory. Release `*out` with bt_proposal_free, also after a failure. */
baton_status bt_propose(bt_proposal *out, const bt_run_plan *current, const baton_plan *plan,
                        const baton_profile *profile, const baton_cluster *cluster,
                        baton_error *err);
void bt_proposal_free(bt_proposal *proposal);

#endif
