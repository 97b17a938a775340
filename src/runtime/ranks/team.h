/* The ranks of one job. A team of one makes no MPI calls, so it works without mpirun.
 * Calls marked collective must be made by every rank, in the same order. */
#ifndef BT_RUNTIME_RANKS_TEAM_H
#define BT_RUNTIME_RANKS_TEAM_H

#include "base/error.h"
#include "base/memory.h"
#include "baton/team.h"
#include "runtime/ranks/cores.h"
#include "runtime/ranks/transport.h"

typedef struct {
    char host_name[64];
    int host;         /* numbered from 0; a host's ranks are consecutive */
    uint64_t machine; /* equal where ranks run under one kernel, and so share cores and memory */
    bt_core_share share;
} bt_member;

struct baton_team {
    bt_arena arena;
    int rank, size, host_count;
    bt_member *members; /* by rank */
    bt_neighbours neighbours;
    bt_transport *transport;
    bt_cores *cores;
    baton_team_options options;
};

/* Makes layers use this team's thread count, whatever other teams the process has used since. */
void bt_team_use_threads(const baton_team *team);

/* Passes a line to the team's log, on rank 0 alone. */
void bt_team_log(const baton_team *team, const char *format, ...) BT_PRINTF(2, 3);
/* Logs ranks, threads, cores and kernels, with a warning where they do not match. */
void bt_team_log_layout(const baton_team *team);

/* Blocking messages between two ranks. */
baton_status bt_team_send(baton_team *team, int to, const void *data, size_t bytes,
                          baton_error *err);
baton_status bt_team_receive(baton_team *team, int from, void *data, size_t bytes,
                             baton_error *err);

/* Collective. */
baton_status bt_team_broadcast(baton_team *team, void *data, size_t bytes, int root,
                               baton_error *err);

/* Collective. Leaves the sums over all ranks on every rank. Does not allocate. */
baton_status bt_team_sum(baton_team *team, int64_t *values, size_t count, baton_error *err);
baton_status bt_team_barrier(baton_team *team, baton_error *err);

/* Collective. Brings each rank's `bytes` to rank 0. `own` begins with this rank's, and has room for
 * those of bt_team_collected ranks, which on rank 0 are all. */
baton_status bt_team_collect(baton_team *team, void *own, size_t bytes, baton_error *err);
int bt_team_collected(const baton_team *team);

/* Collective. `all` has `bytes` for each rank, and the caller has filled its own part. */
baton_status bt_team_gather(baton_team *team, void *all, size_t bytes, baton_error *err);

/* Collective. Gives the other ranks a copy of rank 0's text, to be released with free. */
baton_status bt_team_share_text(baton_team *team, char **text, baton_error *err);

#endif
