/* What the operating system lets this process have, and large blocks of memory. */
#ifndef BT_RUNTIME_RANKS_RESOURCES_H
#define BT_RUNTIME_RANKS_RESOURCES_H

#include "base/error.h"

/* Equal for all processes under one running kernel. */
uint64_t bt_machine_id(void);

/* The control groups that may limit a process's memory and time, with their ancestors. */
typedef struct {
    int64_t count;
    uint64_t ids[31]; /* equal for the same group on one machine */
} bt_control_groups;

void bt_read_control_groups(bt_control_groups *out);

/* The ranks on this machine, this one included. A limit is divided among those that it binds: a
 * job's among all, and that of one task or container not at all. */
typedef struct {
    const bt_control_groups *groups;
    int count;
} bt_neighbours;

/* How many cores' worth of time falls to this rank; INFINITY without a limit. */
double bt_processor_share(bt_neighbours neighbours);
/* Bytes of free memory that fall to this rank, within the process's own limits. */
double bt_memory_share(bt_neighbours neighbours);
/* Bytes that this process could still take, if no other took any. */
double bt_machine_room(void);

typedef struct {
    double resident, peak; /* bytes */
    double from_files;     /* of the resident ones; the system takes these back when it must */
} bt_memory_use;

/* Also returns the heap's free pages to the system, so that they do not count. */
bt_memory_use bt_measure_memory(void);

/* Zeroed memory on huge pages where the system has them. The rank's own threads touch it first,
 * so it lies on their NUMA nodes and no step pays for page faults. Starts as {0}. */
typedef struct {
    void *data;
    size_t bytes;
} bt_pages;

/* `what` names the contents for the message. */
baton_status bt_pages_create(bt_pages *out, size_t bytes, const char *what, baton_error *err);
void bt_pages_free(bt_pages *pages);

/* The same in steps: addresses that take no memory yet, memory for some of them, and huge pages
 * once all have memory. */
baton_status bt_pages_reserve(bt_pages *out, size_t bytes, const char *what, baton_error *err);
void bt_pages_touch(void *data, size_t bytes);
void bt_pages_join(bt_pages *pages);
/* Gives back the memory of the whole pages in a range, whose contents are lost. */
void bt_pages_release(void *data, size_t bytes);

#endif
