/* The ranks of one job. A team of one makes no MPI calls, so it works without mpirun.
 * Calls marked collective must be made by every rank, in the same order. */
#ifndef BT_RUNTIME_TEAM_H
#define BT_RUNTIME_TEAM_H

#include "base/error.h"
#include "baton/team.h"

/* Collective. */
baton_status bt_team_broadcast(baton_team *team, void *data, size_t bytes, int root,
                               baton_error *err);

#endif
