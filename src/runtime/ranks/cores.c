#include "runtime/ranks/cores.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/common.h"
#include "base/random.h"
#include "kernels/kernels.h"

struct bt_cores {
    hwloc_topology_t topology;
    int depth;                     /* of the cores */
    hwloc_bitmap_t allowed, share; /* processors */
    int threads_before;
    bool bound;
};

/* Under $OMP_PROC_BIND, OpenMP has already narrowed the process to the first of its places. */
static void add_openmp_places(hwloc_bitmap_t set)
{
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cpus[CPU_SETSIZE], count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < count; i++)
            hwloc_bitmap_set(set, (unsigned)cpus[i]);
    }
}

baton_status bt_cores_open(bt_cores **out, cpu_set_t *allowed, baton_error *err)
{
    bt_cores *cores = *out = calloc(1, sizeof *cores);
    if (!cores)
        return bt_fail_memory(err);
    cores->allowed = hwloc_bitmap_alloc();
    cores->share = hwloc_bitmap_alloc();
    if (!cores->allowed || !cores->share || hwloc_topology_init(&cores->topology) != 0 ||
        hwloc_topology_load(cores->topology) != 0) {
        bt_cores_close(cores);
        *out = NULL;
        return bt_fail(err, BATON_ESYSTEM, "hwloc cannot read this machine's topology");
    }
    cores->depth = hwloc_get_type_or_below_depth(cores->topology, HWLOC_OBJ_CORE);
    if (hwloc_get_cpubind(cores->topology, cores->allowed, HWLOC_CPUBIND_PROCESS) != 0)
        hwloc_bitmap_copy(cores->allowed, hwloc_topology_get_allowed_cpuset(cores->topology));
    add_openmp_places(cores->allowed);
    hwloc_cpuset_to_glibc_sched_affinity(cores->topology, cores->allowed, allowed, sizeof *allowed);
    return BATON_OK;
}

static hwloc_obj_t next_core(const bt_cores *cores, hwloc_const_bitmap_t set, hwloc_obj_t previous)
{
    return hwloc_get_next_obj_covering_cpuset_by_depth(cores->topology, set, cores->depth,
                                                       previous);
}

static bool may_use(const cpu_set_t *allowed, const struct hwloc_obj *core)
{
    for (int cpu = hwloc_bitmap_first(core->cpuset); cpu >= 0 && cpu < CPU_SETSIZE;
         cpu = hwloc_bitmap_next(core->cpuset, cpu))
        if (CPU_ISSET(cpu, allowed))
            return true;
    return false;
}

/* The ranks that may use a core. */
typedef struct {
    uint64_t hash;
    int count, own_place;
} core_users;

static core_users find_users(const struct hwloc_obj *core, const cpu_set_t *allowed, int count,
                             int own)
{
    core_users users = {0};
    for (int rank = 0; rank < count; rank++) {
        if (!may_use(&allowed[rank], core))
            continue;
        users.hash = bt_random(users.hash, (uint64_t)rank);
        users.count++;
        users.own_place += rank < own;
    }
    return users;
}

/* The cores that the same ranks may use are dealt to them in equal, contiguous runs. A rank that
 * finds fewer such cores than ranks gets none. */
static bool falls_to_own(const core_users *users, int cores, int core)
{
    int alike = 0, core_place = 0;
    for (int other = 0; other < cores; other++) {
        alike += users[other].hash == users[core].hash;
        core_place += users[other].hash == users[core].hash && other < core;
    }
    return alike >= users[core].count &&
           core_place * users[core].count / BT_MAX(alike, 1) == users[core].own_place;
}

/* Returns how many it took. */
static int take_cores(bt_cores *cores, const cpu_set_t *allowed, int ranks, int own)
{
    core_users users[CPU_SETSIZE];
    int count = 0, taken = 0;
    hwloc_obj_t core = NULL;
    while (count < CPU_SETSIZE && (core = next_core(cores, cores->allowed, core)))
        users[count++] = find_users(core, allowed, ranks, own);
    core = NULL;
    for (int i = 0; i < count; i++) {
        core = next_core(cores, cores->allowed, core);
        if (falls_to_own(users, count, i)) {
            hwloc_bitmap_or(cores->share, cores->share, core->cpuset);
            taken++;
        }
    }
    return taken;
}

/* With `one_each`, thread i gets the i-th core of `set`; otherwise all may use all of it. */
static void bind_threads(const bt_cores *cores, hwloc_const_bitmap_t set, bool one_each)
{
#pragma omp parallel num_threads(bt_threads())
    {
        hwloc_bitmap_t own = hwloc_bitmap_dup(set);
        hwloc_obj_t core = NULL;
        for (int i = 0; one_each && i <= omp_get_thread_num(); i++)
            core = next_core(cores, set, core);
        if (own && core)
            hwloc_bitmap_and(own, own, core->cpuset);
        if (own)
            hwloc_set_cpubind(cores->topology, own, HWLOC_CPUBIND_THREAD);
        hwloc_bitmap_free(own);
    }
}

static int default_threads(int cores, bt_neighbours neighbours)
{
    const char *text = getenv("OMP_NUM_THREADS");
    long asked = text ? strtol(text, NULL, 10) : 0;
    double quota = floor(bt_processor_share(neighbours));
    int threads = (int)fmax(1, fmin(cores, quota));
    return asked > 0 ? (int)BT_MIN(asked, threads) : threads;
}

static void describe_machine(bt_core_share *share, const bt_cores *cores)
{
    hwloc_topology_t topology = cores->topology;
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
    bt_format(share->processor, sizeof share->processor, "%s", model ? model : "unknown processor");
    share->machine_cores = (int)hwloc_get_nbobjs_by_depth(topology, cores->depth);
    share->packages = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE);
    share->numa_nodes = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
    hwloc_bitmap_list_snprintf(share->cpus, sizeof share->cpus, cores->share);
}

bt_core_share bt_cores_claim(bt_cores *cores, const cpu_set_t *allowed, bt_neighbours neighbours,
                             int own, int threads, bool binds)
{
    bt_core_share share = {.cores = take_cores(cores, allowed, neighbours.count, own)};
    share.shared = share.cores == 0;
    if (share.shared)
        hwloc_bitmap_copy(cores->share, cores->allowed);
    hwloc_bitmap_and(cores->share, cores->share, cores->allowed);
    share.threads = threads > 0 ? threads : default_threads(share.cores, neighbours);
    describe_machine(&share, cores);

    cores->threads_before = bt_threads();
    cores->bound = binds;
    bt_set_threads(share.threads);
    /* Fewer threads than cores stay free to move: another job may be on the first ones. */
    if (binds)
        bind_threads(cores, cores->share, share.threads == share.cores);
    return share;
}

void bt_cores_close(bt_cores *cores)
{
    if (!cores)
        return;
    if (cores->bound) {
        bind_threads(cores, cores->allowed, false);
        bt_set_threads(cores->threads_before);
    }
    if (cores->topology)
        hwloc_topology_destroy(cores->topology);
    hwloc_bitmap_free(cores->allowed);
    hwloc_bitmap_free(cores->share);
    free(cores);
}
