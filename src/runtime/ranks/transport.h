/* Point-to-point messages, which keep moving while the rank computes, and waits that notice a
 * silent peer. All of the library's traffic goes through here.
 *
 * Every send is synchronous, so nothing relies on MPI's buffering. The first failure sticks: later
 * posts do nothing, and every wait returns it. */
#ifndef BT_RUNTIME_RANKS_TRANSPORT_H
#define BT_RUNTIME_RANKS_TRANSPORT_H

#include <mpi.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct bt_transport bt_transport;

/* Messages that are under way at once from one rank to another must differ in channel or number. */
typedef enum {
    BT_CHANNEL_CONTROL,
    BT_CHANNEL_TENSOR,
    BT_CHANNEL_GRADIENT,
    BT_CHANNEL_WEIGHT,
    BT_CHANNEL_MOVE,       /* to the ranks of a new plan */
    BT_CHANNEL_BACKGROUND, /* see bt_transport_set_background */
    BT_CHANNEL_HEARTBEAT,  /* the transport's own */
    BT_CHANNEL_COUNT,
} bt_channel;

/* Of one message. More keep a fast network busy from one poll to the next, but MPI may have to hold
 * that many for a receiver that is late. These make 3.9 MB: a millisecond at 31 Gbit/s. */
enum { BT_PARTS_IN_FLIGHT = 64 };

/* The caller sets the first six fields. It and its data must stay put until `done`. */
typedef struct bt_transfer {
    bool sends;
    int peer;
    bt_channel channel;
    int number;
    void *data;
    size_t bytes; /* the same at both ends */

    atomic_bool done;
    double posted_at, done_at;
    size_t part_bytes, parts, started_parts;
    bool has_moved; /* a part has arrived */
    MPI_Request requests[BT_PARTS_IN_FLIGHT];
    struct bt_transfer *next;
} bt_transfer;

/* Collective. Duplicates `comm`; with MPI_COMM_NULL or one rank it makes no more MPI calls. */
baton_status bt_transport_create(bt_transport **out, MPI_Comm comm, double timeout_seconds,
                                 baton_error *err);
/* Collects the answers to its own questions. The ranks must then meet before any of them frees
 * its transport, so that no stray message outlives the communicator. */
void bt_transport_drain(bt_transport *transport);
void bt_transport_free(bt_transport *transport);

int bt_transport_rank(const bt_transport *transport);
int bt_transport_size(const bt_transport *transport);
bool bt_transport_failed(const bt_transport *transport);

/* From now on, rank i is the communicator's rank `order[i]`. No transfer may be under way. */
void bt_transport_renumber(bt_transport *transport, const int *order);

/* Says that `rank` is on another host. It must say the same of this rank, before the next message
 * between the two. */
void bt_transport_mark_remote(bt_transport *transport, int rank);

/* Starts the thread that moves messages during long computations, if MPI allows one: it asks
 * less of MPI where the transport `is_only_caller`. A waiting rank that `shares_cores` sleeps at
 * once, where another would spin for a moment. */
void bt_transport_start(bt_transport *transport, bool shares_cores, bool is_only_caller);

/* Whether other threads than its creator may use it. */
bool bt_transport_allows_threads(const bt_transport *transport);

/* While this is set, the calling thread's messages go on a channel of their own. So one
 * thread of each rank can make collective calls, beside those of the main threads. */
void bt_transport_set_background(bt_transport *transport, bool is_set);

void bt_transport_post(bt_transport *transport, bt_transfer *transfer);

/* Moves what can be moved now. It never blocks. */
void bt_transport_poll(bt_transport *transport);

/* `what` completes "rank 1 waited for rank 0 to ...". */
baton_status bt_transport_wait(bt_transport *transport, const bt_transfer *transfer,
                               const char *what, baton_error *err);

/* What has crossed the network so far in one direction, and in how long. A message counts from the
 * arrival of its first part, so that no wait for its peer does. */
typedef struct {
    double bytes, seconds;
} bt_link_meter;

bt_link_meter bt_transport_meter(bt_transport *transport, bool sends);

/* Work that reacts to finished transfers by posting more. `advance` runs in every poll, on any
 * thread but never on two at once. It returns the rank that it waits for, or one of these. */
enum { BT_TASK_FINISHED = -1, BT_TASK_WAITS_HERE = -2 };
typedef int bt_transport_task(void *context);

/* One task at a time. Finishing waits for it and removes it. */
void bt_transport_begin_task(bt_transport *transport, bt_transport_task *advance, void *context);
baton_status bt_transport_finish_task(bt_transport *transport, const char *what, baton_error *err);

#endif
