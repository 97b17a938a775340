/* All ranks take turns on one thread. The linker's --wrap brings baton's calls
 * here, so that its code runs unchanged.
 *
 * A rank's clock advances by the processor time of its turns, and by its waits in SimGrid. Where
 * baton would poll, the rank sleeps until a message completes: polls would take hours to simulate.
 * So a rank has no polling thread, times out on nothing, and saves its checkpoints in line.
 */
#include "host.h"

#include <jansson.h>
#include <malloc.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__)

int smpi_nanosleep(const struct timespec *time, struct timespec *left);

enum { MOST_REQUESTS = 1 << 14, MOST_MAPPINGS = 64, MOST_KEYS = 64 };

/* What baton takes for an MPI_Request. */
typedef struct {
    bool done;
    MPI_Status status;
} ticket;

typedef struct {
    char name[MPI_MAX_PROCESSOR_NAME];
    double clock, processor_seconds; /* when it last left MPI */
    double resumed_at;               /* on the thread's clock */
    int64_t messages, message_bytes;
    atomic_llong held_bytes, peak_bytes;
    void *thread_values[MOST_KEYS];
    void *mappings[MOST_MAPPINGS];
    MPI_Request requests[MOST_REQUESTS]; /* under way */
    ticket *tickets[MOST_REQUESTS];
    int request_count;
    bool is_up_to_date; /* no request has completed since it last looked */
} simulated_host;

static _Thread_local simulated_host *host; /* of the rank whose turn it is */
static _Thread_local bool is_rank;         /* and not a thread that a rank has started */

int __real_clock_gettime(clockid_t clock, struct timespec *out);

static double thread_seconds(void)
{
    struct timespec used;
    __real_clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static struct timespec to_timespec(double seconds)
{
    return (struct timespec){(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
}

/* Lets simulated time catch up with what the rank has computed. Other ranks then take turns, so
 * the result must go to leave_mpi. */
static simulated_host *enter_mpi(void)
{
    simulated_host *own = host;
    double computed = thread_seconds() - own->resumed_at;
    struct timespec time = to_timespec(computed);
    own->processor_seconds += computed;
    smpi_nanosleep(&time, NULL);
    return host = own;
}

static void leave_mpi(simulated_host *own)
{
    host = own;
    host->clock = MPI_Wtime();
    host->resumed_at = thread_seconds();
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *out)
{
    if (!is_rank || clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, out);
    *out = to_timespec(host->clock + thread_seconds() - host->resumed_at);
    return 0;
}

/* Memory */

static void count_bytes(int64_t change)
{
    if (!host)
        return;
    int64_t held = atomic_fetch_add(&host->held_bytes, change) + change;
    if (held > host->peak_bytes)
        host->peak_bytes = held;
}

static void *counted(void *block)
{
    count_bytes((int64_t)malloc_usable_size(block));
    return block;
}

WRAP(void *, malloc, size_t bytes)
{
    return counted(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return counted(__real_calloc(count, bytes));
}

/* Not by its usable size, which has up to `alignment` of slack. baton keeps these to the end. */
WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    count_bytes((int64_t)bytes);
    return __real_aligned_alloc(alignment, bytes);
}

WRAP(char *, strdup, const char *text)
{
    return counted(__real_strdup(text));
}

WRAP(void *, realloc, void *block, size_t bytes)
{
    count_bytes(-(int64_t)malloc_usable_size(block));
    return counted(__real_realloc(block, bytes));
}

WRAP(void, free, void *block)
{
    count_bytes(-(int64_t)malloc_usable_size(block));
    __real_free(block);
}

static bool replace_mapping(const void *old, void *new)
{
    for (int i = 0; host && i < MOST_MAPPINGS; i++) {
        if (host->mappings[i] == old) {
            host->mappings[i] = new;
            return true;
        }
    }
    return false;
}

/* The pages of files are the system's to take back, so they do not count. */
WRAP(void *, mmap64, void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *pages = __real_mmap64(at, bytes, protection, flags, file, offset);
    if (pages != MAP_FAILED && flags & MAP_ANONYMOUS && replace_mapping(NULL, pages))
        count_bytes((int64_t)bytes);
    return pages;
}

WRAP(int, munmap, void *pages, size_t bytes)
{
    if (replace_mapping(pages, NULL))
        count_bytes(-(int64_t)bytes);
    return __real_munmap(pages, bytes);
}

/* It would walk the heaps of all ranks. */
WRAP(int, malloc_trim, size_t pad)
{
    (void)pad;
    return 0;
}

/* Messages */

static MPI_Request *issue_ticket(MPI_Request *out, int bytes)
{
    ticket *issued = __real_calloc(1, sizeof *issued);
    if (!issued || host->request_count == MOST_REQUESTS)
        abort();
    *out = (MPI_Request)issued;
    host->messages++;
    host->message_bytes += bytes;
    host->tickets[host->request_count] = issued;
    return &host->requests[host->request_count++];
}

static void complete(int index, MPI_Status status)
{
    int last = --host->request_count;
    *host->tickets[index] = (ticket){true, status};
    host->tickets[index] = host->tickets[last];
    host->requests[index] = host->requests[last];
}

static void look_for_completions(void)
{
    /* Less computing than this is not worth a turn of the simulator. */
    const double resolution = 20e-6;
    if (host->is_up_to_date && thread_seconds() - host->resumed_at < resolution)
        return;
    simulated_host *own = enter_mpi();
    for (int found = 1, index; found && host->request_count;) {
        MPI_Status status;
        MPI_Testany(host->request_count, host->requests, &index, &found, &status);
        host = own;
        if (found)
            complete(index, status);
    }
    host->is_up_to_date = true;
    leave_mpi(own);
}

static bool redeem(MPI_Request *request, MPI_Status *status)
{
    ticket *held = (ticket *)*request;
    if (*request == MPI_REQUEST_NULL || !held->done)
        return false;
    if (status != MPI_STATUS_IGNORE)
        *status = held->status;
    __real_free(held);
    *request = MPI_REQUEST_NULL;
    return true;
}

WRAP(int, MPI_Issend, const void *data, int count, MPI_Datatype type, int to, int tag,
     MPI_Comm comm, MPI_Request *request)
{
    simulated_host *own = enter_mpi();
    int code = __real_MPI_Issend(data, count, type, to, tag, comm, issue_ticket(request, count));
    leave_mpi(own);
    return code;
}

WRAP(int, MPI_Irecv, void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
     MPI_Request *request)
{
    simulated_host *own = enter_mpi();
    int code = __real_MPI_Irecv(data, count, type, from, tag, comm, issue_ticket(request, count));
    leave_mpi(own);
    return code;
}

WRAP(int, MPI_Test, MPI_Request *request, int *done, MPI_Status *status)
{
    look_for_completions();
    *done = redeem(request, status);
    return MPI_SUCCESS;
}

WRAP(int, MPI_Testsome, int count, MPI_Request *requests, int *done, int *which,
     MPI_Status *statuses)
{
    (void)statuses;
    look_for_completions();
    *done = 0;
    for (int i = 0; i < count; i++)
        if (redeem(&requests[i], MPI_STATUS_IGNORE))
            which[(*done)++] = i;
    return MPI_SUCCESS;
}

WRAP(int, MPI_Cancel, MPI_Request *request)
{
    simulated_host *own = host;
    for (int i = 0; i < host->request_count; i++) {
        if (host->tickets[i] == (ticket *)*request) {
            __real_MPI_Cancel(&host->requests[i]);
            host = own;
            complete(i, (MPI_Status){0});
        }
    }
    return MPI_SUCCESS;
}

/* baton waits so only for what it has cancelled. */
WRAP(int, MPI_Wait, MPI_Request *request, MPI_Status *status)
{
    return redeem(request, status) ? MPI_SUCCESS : MPI_ERR_REQUEST;
}

WRAP(int, MPI_Comm_dup, MPI_Comm comm, MPI_Comm *out)
{
    simulated_host *own = enter_mpi();
    int code = __real_MPI_Comm_dup(comm, out);
    leave_mpi(own);
    return code;
}

/* OpenMP keeps its state by thread, so a rank cannot give up its turn in a parallel region. */
WRAP(void, bt_transport_poll, void *transport)
{
    if (omp_get_level() == 0)
        __real_bt_transport_poll(transport);
}

static void sleep_in_simulation(double seconds)
{
    struct timespec time = to_timespec(seconds);
    simulated_host *own = enter_mpi();
    smpi_nanosleep(&time, NULL);
    own->is_up_to_date = false;
    leave_mpi(own);
}

WRAP(int, sched_yield, void)
{
    if (!is_rank)
        return __real_sched_yield();
    /* One request is always open, for heartbeats. */
    if (host->request_count < 2) {
        sleep_in_simulation(100e-6);
        return 0;
    }
    int index;
    MPI_Status status;
    simulated_host *own = enter_mpi();
    MPI_Waitany(host->request_count, host->requests, &index, &status);
    leave_mpi(own);
    complete(index, status);
    return 0;
}

WRAP(int, nanosleep, const struct timespec *time, struct timespec *left)
{
    return is_rank ? __wrap_sched_yield() : __real_nanosleep(time, left);
}

/* The machine */

WRAP(int, gethostname, char *out, size_t size)
{
    strncpy(out, host->name, size);
    return 0;
}

WRAP(uint64_t, bt_machine_id, void)
{
    return strtoull(host->name + strlen("host"), NULL, 10);
}

/* Every rank would time the same core, one after another. */
WRAP(double, bt_measure_flops, float *memory, int precision, double seconds)
{
    const double any_rate = 1e11;
    (void)memory;
    (void)precision;
    sleep_in_simulation(seconds);
    return any_rate;
}

WRAP(void *, pthread_getspecific, pthread_key_t key)
{
    return is_rank && key < MOST_KEYS ? host->thread_values[key] : __real_pthread_getspecific(key);
}

WRAP(int, pthread_setspecific, pthread_key_t key, const void *value)
{
    if (!is_rank || key >= MOST_KEYS)
        return __real_pthread_setspecific(key, value);
    host->thread_values[key] = (void *)value;
    return 0;
}

typedef struct {
    simulated_host *host;
    void *(*run)(void *);
    void *argument;
} thread_start;

static void *run_on_host(void *context)
{
    thread_start start = *(thread_start *)context;
    __real_free(context);
    host = start.host;
    return start.run(start.argument);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
    thread_start *start = __real_malloc(sizeof *start);
    if (!start)
        abort();
    *start = (thread_start){host, run, argument};
    return __real_pthread_create(thread, attributes, run_on_host, start);
}

void host_enter(void)
{
    host = __real_calloc(1, sizeof *host);
    if (!host)
        abort();
    is_rank = true;
    MPI_Get_processor_name(host->name, &(int){0});
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
    leave_mpi(host);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

host_meters host_read(void)
{
    leave_mpi(enter_mpi());
    host_meters meters = {host->clock,         host->processor_seconds, host->messages,
                          host->message_bytes, host->held_bytes,        host->peak_bytes};
    host->peak_bytes = host->held_bytes;
    return meters;
}
