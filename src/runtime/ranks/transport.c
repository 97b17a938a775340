#include "runtime/ranks/transport.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/units.h"

/* A message goes as parts. Inside a host they are only there because MPI's counts are ints. */
enum { LOCAL_PART_BYTES = 1 << 30 };

/* Between hosts a part stays under Open MPI's eager limit for TCP, 64 KiB with its header. A larger
 * one waits for the receiver's reply, which queues behind all that the receiver is sending, so the
 * two directions of a link take turns: bench-link shows half the rate with parts of 128 KiB or
 * more. Smaller parts would only cost more calls. */
enum { NETWORK_PART_BYTES = 60 << 10 };

/* A rank that has waited a while asks its peer for a sign of life. So only a silent rank runs into
 * the timeout, and never one that is slow or waits for a third. */
enum { HEARTBEAT_QUESTION, HEARTBEAT_ANSWER };
static const int heartbeats[] = {HEARTBEAT_QUESTION, HEARTBEAT_ANSWER};
/* It asks after this part of the timeout, which leaves the rest for the answer. */
#define QUESTIONS_PER_TIMEOUT 8

/* These trade processor time, taken from layers or from other ranks, against how late a message is
 * noticed. They are estimates, and were not searched for.
 *
 * A wait spins for about a short pass. Then it sleeps, each time for a share of what it has waited
 * so far, so that it is late by no more than that share. */
#define SPIN_SECONDS 2e-3
#define SHORTEST_SLEEP 30e-6
#define LONGEST_SLEEP 500e-6
#define SLEEP_SHARE 0.005
/* A wait in the background takes its time from layers, and delays no step. */
#define LONGEST_BACKGROUND_SLEEP 5e-3
#define BACKGROUND_SLEEP_SHARE 0.1
/* Socket buffers need emptying often; shared memory mostly moves when the receiver asks. */
#define NETWORK_POLL_PERIOD 1e-3
#define LOCAL_POLL_PERIOD 5e-3
/* A poll that used this much processor time moved data, so more follow at once, up to a limit. */
#define BUSY_POLL_SECONDS 25e-6
enum { LONGEST_BURST = 16 };

typedef struct {
    double heard_at;
    bool owes_answer, is_remote;
} peer_state;

struct bt_transport {
    MPI_Comm comm;
    int rank, size, numbers_per_channel;
    int *comm_rank;    /* by our rank */
    peer_state *peers; /* by the communicator's rank */
    double timeout_seconds, spin_seconds, poll_period;
    bool asks_questions;

    pthread_mutex_t lock; /* guards MPI and all below; recursive, since tasks post */
    bt_transfer *pending;
    bt_transport_task *task;
    void *task_context;
    int task_state;
    MPI_Request heartbeat_request;
    int heartbeat;
    bt_link_meter meters[2]; /* by `sends` */
    double tested_at;
    bool has_background;
    pthread_t background;
    atomic_bool failed;
    baton_error failure;

    pthread_t thread;
    atomic_bool thread_runs;
};

static void sleep_for(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

static peer_state *peer_of(const bt_transport *transport, int rank)
{
    return &transport->peers[transport->comm_rank[rank]];
}

/* How many of its requests a transfer uses. */
static int request_count(const bt_transfer *transfer)
{
    return (int)BT_MIN(transfer->parts, (size_t)BT_PARTS_IN_FLIGHT);
}

/* Releases pending transfers, whose owners are about to free them. */
static void mark_failed(bt_transport *transport)
{
    for (bt_transfer *transfer = transport->pending; transfer; transfer = transfer->next)
        for (int i = 0; !transfer->sends && i < request_count(transfer); i++)
            if (transfer->requests[i] != MPI_REQUEST_NULL)
                MPI_Cancel(&transfer->requests[i]);
    transport->pending = NULL;
    transport->failed = true;
}

static bool succeeded(bt_transport *transport, int code)
{
    if (code != MPI_SUCCESS && !transport->failed) {
        char text[MPI_MAX_ERROR_STRING];
        int length;
        MPI_Error_string(code, text, &length);
        bt_error_set(&transport->failure, BATON_ESYSTEM, "MPI failed on rank %d: %s",
                     transport->rank, text);
        mark_failed(transport);
    }
    return code == MPI_SUCCESS;
}

/* Gives each free request the next part. The parts share a tag, so MPI matches them in order.
 * Returns whether any is under way. */
static bool start_parts(bt_transport *transport, bt_transfer *transfer)
{
    int peer = transport->comm_rank[transfer->peer];
    int tag = transfer->number % transport->numbers_per_channel * BT_CHANNEL_COUNT +
              (int)transfer->channel;
    bool under_way = false;
    for (int i = 0; i < request_count(transfer) && !transport->failed; i++) {
        MPI_Request *request = &transfer->requests[i];
        if (*request == MPI_REQUEST_NULL && transfer->started_parts < transfer->parts) {
            size_t offset = transfer->started_parts++ * transfer->part_bytes;
            char *at = (char *)transfer->data + offset;
            int bytes = (int)BT_MIN(transfer->bytes - offset, transfer->part_bytes);
            succeeded(transport,
                      transfer->sends
                          ? MPI_Issend(at, bytes, MPI_BYTE, peer, tag, transport->comm, request)
                          : MPI_Irecv(at, bytes, MPI_BYTE, peer, tag, transport->comm, request));
        }
        under_way |= *request != MPI_REQUEST_NULL;
    }
    return under_way;
}

bool bt_transport_allows_threads(const bt_transport *transport)
{
    return transport->size == 1 || transport->thread_runs;
}

void bt_transport_set_background(bt_transport *transport, bool is_set)
{
    pthread_mutex_lock(&transport->lock);
    transport->has_background = is_set;
    transport->background = pthread_self();
    pthread_mutex_unlock(&transport->lock);
}

static bool is_in_background(const bt_transport *transport)
{
    return transport->has_background && pthread_equal(transport->background, pthread_self());
}

void bt_transport_post(bt_transport *transport, bt_transfer *transfer)
{
    pthread_mutex_lock(&transport->lock);
    if (is_in_background(transport))
        transfer->channel = BT_CHANNEL_BACKGROUND;
    size_t part_bytes =
        peer_of(transport, transfer->peer)->is_remote ? NETWORK_PART_BYTES : LOCAL_PART_BYTES;
    transfer->done = false;
    transfer->posted_at = bt_now();
    transfer->part_bytes = part_bytes;
    transfer->parts = BT_MAX((transfer->bytes + part_bytes - 1) / part_bytes, (size_t)1);
    transfer->started_parts = 0;
    transfer->has_moved = false;
    for (int i = 0; i < request_count(transfer); i++)
        transfer->requests[i] = MPI_REQUEST_NULL;
    if (!transport->failed) {
        transfer->next = transport->pending;
        transport->pending = transfer;
        start_parts(transport, transfer);
    }
    pthread_mutex_unlock(&transport->lock);
}

static void send_heartbeat(bt_transport *transport, int comm_rank, int kind)
{
    MPI_Request request;
    if (succeeded(transport, MPI_Isend(&heartbeats[kind], 1, MPI_INT, comm_rank,
                                       BT_CHANNEL_HEARTBEAT, transport->comm, &request)))
        MPI_Request_free(&request);
}

static void listen_for_heartbeat(bt_transport *transport)
{
    succeeded(transport,
              MPI_Irecv(&transport->heartbeat, 1, MPI_INT, MPI_ANY_SOURCE, BT_CHANNEL_HEARTBEAT,
                        transport->comm, &transport->heartbeat_request));
}

static void serve_heartbeat(bt_transport *transport)
{
    int arrived;
    MPI_Status status;
    if (!succeeded(transport, MPI_Test(&transport->heartbeat_request, &arrived, &status)) ||
        !arrived)
        return;
    transport->peers[status.MPI_SOURCE].heard_at = bt_now();
    if (transport->heartbeat == HEARTBEAT_QUESTION)
        send_heartbeat(transport, status.MPI_SOURCE, HEARTBEAT_ANSWER);
    else
        transport->peers[status.MPI_SOURCE].owes_answer = false;
    listen_for_heartbeat(transport);
}

static void take_results(bt_transport *transport, bt_transfer *transfer, const MPI_Request *tested)
{
    size_t arrived = 0;
    for (int i = 0; i < request_count(transfer); i++) {
        arrived += transfer->requests[i] != tested[i];
        transfer->requests[i] = tested[i];
    }
    if (!arrived)
        return;
    peer_state *peer = peer_of(transport, transfer->peer);
    peer->heard_at = bt_now();
    if (transfer->has_moved)
        transport->meters[transfer->sends].bytes +=
            (double)(arrived * transfer->bytes) / (double)transfer->parts;
    transfer->has_moved = peer->is_remote;
}

static void meter_time(bt_transport *transport)
{
    bool is_busy[2] = {false, false};
    double now = bt_now();
    for (const bt_transfer *transfer = transport->pending; transfer; transfer = transfer->next)
        is_busy[transfer->sends] |= transfer->has_moved;
    for (int sends = 0; sends < 2; sends++)
        transport->meters[sends].seconds += is_busy[sends] ? now - transport->tested_at : 0;
    transport->tested_at = now;
}

/* Clears the request of each finished part. Tests go in batches, since each costs a system call. */
static void test_pending(bt_transport *transport)
{
    enum { BATCH = 8 * BT_PARTS_IN_FLIGHT };
    for (bt_transfer *first = transport->pending; first;) {
        MPI_Request requests[BATCH];
        int count = 0, finished, which[BATCH];
        bt_transfer *end = first;
        for (; end && count + request_count(end) <= BATCH; end = end->next)
            for (int i = 0; i < request_count(end); i++)
                requests[count++] = end->requests[i];
        int code = MPI_Testsome(count, requests, &finished, which, MPI_STATUSES_IGNORE);
        for (const MPI_Request *tested = requests; first != end; first = first->next) {
            take_results(transport, first, tested);
            tested += request_count(first);
        }
        if (!succeeded(transport, code))
            return;
    }
}

static void collect_finished(bt_transport *transport)
{
    meter_time(transport);
    test_pending(transport);
    for (bt_transfer **link = &transport->pending; *link;) {
        bt_transfer *transfer = *link;
        bool under_way = start_parts(transport, transfer);
        if (transport->failed)
            return;
        if (under_way) {
            link = &transfer->next;
        } else {
            *link = transfer->next;
            transfer->done_at = bt_now();
            transfer->done = true;
        }
    }
}

static void poll_locked(bt_transport *transport)
{
    if (transport->size > 1 && !transport->failed)
        serve_heartbeat(transport);
    collect_finished(transport);
    if (transport->task && !transport->failed && !is_in_background(transport))
        transport->task_state = transport->task(transport->task_context);
}

void bt_transport_poll(bt_transport *transport)
{
    if (pthread_mutex_trylock(&transport->lock) != 0)
        return;
    poll_locked(transport);
    pthread_mutex_unlock(&transport->lock);
}

bt_link_meter bt_transport_meter(bt_transport *transport, bool sends)
{
    pthread_mutex_lock(&transport->lock);
    bt_link_meter meter = transport->meters[sends];
    pthread_mutex_unlock(&transport->lock);
    return meter;
}

static void *keep_polling(void *context)
{
    bt_transport *transport = context;
    while (transport->thread_runs) {
        sleep_for(transport->poll_period);
        for (int i = 0; i < LONGEST_BURST; i++) {
            double before = bt_thread_seconds();
            bt_transport_poll(transport);
            if (bt_thread_seconds() - before < BUSY_POLL_SECONDS)
                break;
        }
    }
    return NULL;
}

static void check_on_peer(bt_transport *transport, int rank, double since, const char *what)
{
    int comm_rank = transport->comm_rank[rank];
    peer_state *peer = &transport->peers[comm_rank];
    double silence = bt_now() - BT_MAX(since, peer->heard_at);
    if (silence > transport->timeout_seconds) {
        bt_error_set(&transport->failure, BATON_ESYSTEM,
                     "rank %d waited %s for rank %d to %s, with no sign of life: rank %d is dead, "
                     "stopped or unreachable",
                     transport->rank, bt_show_seconds(transport->timeout_seconds).text, rank, what,
                     rank);
        mark_failed(transport);
    } else if (silence > transport->timeout_seconds / QUESTIONS_PER_TIMEOUT && !peer->owes_answer &&
               transport->asks_questions) {
        peer->owes_answer = true;
        send_heartbeat(transport, comm_rank, HEARTBEAT_QUESTION);
    }
}

/* `awaited` runs under the lock, and answers like a task. */
static baton_status wait_until(bt_transport *transport, bt_transport_task *awaited, void *context,
                               const char *what, baton_error *err)
{
    double start = bt_now(), since = start, last_turn = start;
    for (int last_peer = BT_TASK_FINISHED;;) {
        pthread_mutex_lock(&transport->lock);
        poll_locked(transport);
        int peer = awaited(context);
        /* After a pause of its own, as when the whole job was suspended, it starts counting anew.
         */
        double now = bt_now();
        if (peer != last_peer || now - last_turn > transport->timeout_seconds / 2)
            since = now;
        last_peer = peer;
        last_turn = now;
        if (peer >= 0 && !transport->failed)
            check_on_peer(transport, peer, since, what);
        bool in_background = is_in_background(transport);
        pthread_mutex_unlock(&transport->lock);

        if (transport->failed)
            return bt_fail(err, BATON_ESYSTEM, "%s", transport->failure.message);
        if (peer == BT_TASK_FINISHED)
            return BATON_OK;
        double waited = bt_now() - start;
        if (in_background)
            sleep_for(
                BT_MIN(SHORTEST_SLEEP + waited * BACKGROUND_SLEEP_SHARE, LONGEST_BACKGROUND_SLEEP));
        else if (waited < transport->spin_seconds)
            sched_yield();
        else
            sleep_for(BT_MIN(SHORTEST_SLEEP + waited * SLEEP_SHARE, LONGEST_SLEEP));
    }
}

static int awaited_by_transfer(void *context)
{
    const bt_transfer *transfer = context;
    return transfer->done ? BT_TASK_FINISHED : transfer->peer;
}

baton_status bt_transport_wait(bt_transport *transport, const bt_transfer *transfer,
                               const char *what, baton_error *err)
{
    if (transfer->done && !transport->failed)
        return BATON_OK;
    return wait_until(transport, awaited_by_transfer, (void *)transfer, what, err);
}

void bt_transport_begin_task(bt_transport *transport, bt_transport_task *advance, void *context)
{
    pthread_mutex_lock(&transport->lock);
    transport->task = advance;
    transport->task_context = context;
    transport->task_state = BT_TASK_WAITS_HERE;
    poll_locked(transport);
    pthread_mutex_unlock(&transport->lock);
}

static int awaited_by_task(void *context)
{
    return ((bt_transport *)context)->task_state;
}

baton_status bt_transport_finish_task(bt_transport *transport, const char *what, baton_error *err)
{
    baton_status status = wait_until(transport, awaited_by_task, transport, what, err);
    pthread_mutex_lock(&transport->lock);
    transport->task = NULL;
    pthread_mutex_unlock(&transport->lock);
    return status;
}

static int awaited_for_answer(void *context)
{
    const bt_transport *transport = context;
    for (int rank = 0; rank < transport->size; rank++)
        if (peer_of(transport, rank)->owes_answer)
            return rank;
    return BT_TASK_FINISHED;
}

void bt_transport_drain(bt_transport *transport)
{
    transport->asks_questions = false;
    wait_until(transport, awaited_for_answer, transport, "answer", NULL);
}

static baton_status join_comm(bt_transport *transport, MPI_Comm comm, baton_error *err)
{
    if (MPI_Comm_dup(comm, &transport->comm) != MPI_SUCCESS)
        return bt_fail(err, BATON_ESYSTEM, "MPI cannot duplicate the communicator");
    MPI_Comm_set_errhandler(transport->comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(transport->comm, &transport->rank);
    int *largest_tag, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    transport->numbers_per_channel = (found ? *largest_tag : INT16_MAX) / BT_CHANNEL_COUNT;
    listen_for_heartbeat(transport);
    return BATON_OK;
}

static baton_status count_ranks(int *out, MPI_Comm comm, baton_error *err)
{
    int started, ended;
    *out = 1;
    if (comm == MPI_COMM_NULL)
        return BATON_OK;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return bt_fail_input(err, "a team on a communicator needs MPI_Init first");
    MPI_Comm_size(comm, out);
    return BATON_OK;
}

baton_status bt_transport_create(bt_transport **out, MPI_Comm comm, double timeout_seconds,
                                 baton_error *err)
{
    int size;
    *out = NULL;
    baton_status status = count_ranks(&size, comm, err);
    if (status != BATON_OK)
        return status;
    bt_transport *transport = malloc(sizeof *transport);
    if (!transport)
        return bt_fail_memory(err);
    *transport = (bt_transport){
        .comm = MPI_COMM_NULL,
        .size = size,
        .comm_rank = calloc((size_t)size, sizeof(int)),
        .peers = calloc((size_t)size, sizeof(peer_state)),
        .timeout_seconds = timeout_seconds,
        .poll_period = LOCAL_POLL_PERIOD,
        .asks_questions = true,
        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
    };
    if (!transport->comm_rank || !transport->peers)
        status = bt_fail_memory(err);
    for (int rank = 0; status == BATON_OK && rank < size; rank++)
        transport->comm_rank[rank] = rank;
    if (status == BATON_OK && size > 1)
        status = join_comm(transport, comm, err);
    if (status == BATON_OK)
        *out = transport;
    else
        bt_transport_free(transport);
    return status;
}

void bt_transport_renumber(bt_transport *transport, const int *order)
{
    int own = transport->comm_rank[transport->rank];
    for (int rank = 0; rank < transport->size; rank++) {
        transport->comm_rank[rank] = order[rank];
        if (order[rank] == own)
            transport->rank = rank;
    }
}

void bt_transport_mark_remote(bt_transport *transport, int rank)
{
    peer_of(transport, rank)->is_remote = true;
    transport->poll_period = NETWORK_POLL_PERIOD;
}

void bt_transport_start(bt_transport *transport, bool shares_cores, bool is_only_caller)
{
    int level = MPI_THREAD_SINGLE;
    transport->spin_seconds = shares_cores ? 0 : SPIN_SECONDS;
    if (transport->size > 1)
        MPI_Query_thread(&level);
    /* The lock orders the transport's own calls, but not those of the program around it. */
    if (level < (is_only_caller ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE))
        return;

    /* The program's signals are not for this thread. Without it, polls between layers remain. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    transport->thread_runs = true;
    if (pthread_create(&transport->thread, NULL, keep_polling, transport) != 0)
        transport->thread_runs = false;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void bt_transport_free(bt_transport *transport)
{
    if (!transport)
        return;
    if (atomic_exchange(&transport->thread_runs, false))
        pthread_join(transport->thread, NULL);
    /* After a failure the peers may be gone, and freeing a communicator is collective. */
    if (transport->comm != MPI_COMM_NULL && !transport->failed) {
        MPI_Cancel(&transport->heartbeat_request);
        MPI_Wait(&transport->heartbeat_request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&transport->comm);
    }
    free(transport->comm_rank);
    free(transport->peers);
    free(transport);
}

int bt_transport_rank(const bt_transport *transport)
{
    return transport->rank;
}

int bt_transport_size(const bt_transport *transport)
{
    return transport->size;
}

bool bt_transport_failed(const bt_transport *transport)
{
    return transport->failed;
}
