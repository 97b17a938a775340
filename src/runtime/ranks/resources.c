#include "runtime/ranks/resources.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/common.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "kernels/kernels.h"

enum {
    KIB = 1024,
    SMALL_PAGE = 4 * KIB,
    /* Above this, memory is checked for and touched by all threads. Each costs some tens of
     * microseconds or more, which smaller blocks would not repay. An estimate. */
    LARGE_BLOCK = 16 * KIB * KIB,
    SYSTEM_FILE_LIMIT = 8 * KIB
};

static bool read_system_file(char out[SYSTEM_FILE_LIMIT], const char *folder, const char *name)
{
    char path[PATH_MAX];
    FILE *file = fopen(bt_path_join(path, folder, name), "re");
    out[file ? fread(out, 1, SYSTEM_FILE_LIMIT - 1, file) : 0] = '\0';
    return file && fclose(file) == 0;
}

/* The number after `key` in a file, or `fallback` where there is none, as for "max". */
static double read_figure(const char *folder, const char *name, const char *key, double fallback)
{
    char text[SYSTEM_FILE_LIMIT], *end;
    const char *at = read_system_file(text, folder, name) ? strstr(text, key) : NULL;
    if (!at)
        return fallback;
    at += strlen(key);
    double figure = bt_strtod(at, &end);
    return end == at || figure < 0 ? fallback : figure;
}

uint64_t bt_machine_id(void)
{
    char text[SYSTEM_FILE_LIMIT];
    if (!read_system_file(text, "/proc/sys/kernel/random", "boot_id"))
        gethostname(text, sizeof text - 1);
    return XXH3_64bits(text, strlen(text));
}

/* Visits the folders of the process's control groups and of their ancestors. `controller` names the
 * version 1 hierarchy. */
static void visit_groups(const char *controller, void (*visit)(const char *folder, void *context),
                         void *context)
{
    char text[SYSTEM_FILE_LIMIT], *cursor = text;
    read_system_file(text, "/proc/self", "cgroup");
    for (char *line; (line = bt_next_line(&cursor));) {
        char *names = strchr(line, ':'), *group = names ? strchr(++names, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (*names && !strstr(names, controller))
            continue;
        for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
            char folder[PATH_MAX];
            *slash = '\0';
            bt_format(folder, sizeof folder, "/sys/fs/cgroup/%s%s", names, group);
            visit(folder, context);
        }
    }
}

/* Not from its path: each container sees its own group at the root. 0 if there is no such group. */
static uint64_t group_id(const char *folder)
{
    struct stat info;
    if (stat(folder, &info) != 0)
        return 0;
    const uint64_t identity[] = {info.st_dev, info.st_ino};
    return XXH3_64bits(identity, sizeof identity);
}

static bool has_group(const bt_control_groups *groups, uint64_t id)
{
    for (int i = 0; i < groups->count; i++)
        if (groups->ids[i] == id)
            return true;
    return false;
}

static void add_group(const char *folder, void *context)
{
    bt_control_groups *groups = context;
    uint64_t id = group_id(folder);
    if (id && !has_group(groups, id) && groups->count < BT_COUNT(groups->ids))
        groups->ids[groups->count++] = id;
}

void bt_read_control_groups(bt_control_groups *out)
{
    *out = (bt_control_groups){0};
    visit_groups("memory", add_group, out);
    visit_groups("cpu", add_group, out);
}

typedef struct {
    double (*limit)(const char *folder);
    bt_neighbours neighbours;
    double least;
} limit_search;

static void take_share(const char *folder, void *context)
{
    limit_search *search = context;
    uint64_t id = group_id(folder);
    int members = 0;
    for (int rank = 0; rank < search->neighbours.count; rank++)
        members += has_group(&search->neighbours.groups[rank], id);
    /* A group that no rank has listed, as after a move, may hold them all. */
    members = members ? members : BT_MAX(search->neighbours.count, 1);
    search->least = fmin(search->least, search->limit(folder) / members);
}

/* The least share of what `limit` finds in a group, among the neighbours in that same group. */
static double tightest_share(const char *controller, double (*limit)(const char *folder),
                             bt_neighbours neighbours)
{
    limit_search search = {limit, neighbours, INFINITY};
    visit_groups(controller, take_share, &search);
    return search.least;
}

static double group_quota(const char *folder)
{
    return fmin(read_figure(folder, "cpu.max", "", INFINITY) /
                    read_figure(folder, "cpu.max", " ", 1),
                read_figure(folder, "cpu.cfs_quota_us", "", INFINITY) /
                    read_figure(folder, "cpu.cfs_period_us", "", 1));
}

double bt_processor_share(bt_neighbours neighbours)
{
    return tightest_share("cpu", group_quota, neighbours);
}

/* Cached files count towards a group's use, but give way, so only anonymous memory is taken off. */
static double group_room(const char *folder)
{
    return fmin(read_figure(folder, "memory.max", "", INFINITY) -
                    read_figure(folder, "memory.stat", "anon ", 0),
                read_figure(folder, "memory.limit_in_bytes", "", INFINITY) -
                    read_figure(folder, "memory.stat", "total_rss ", 0));
}

static double machine_share(bt_neighbours neighbours)
{
    return fmin(KIB * read_figure("/proc", "meminfo", "MemAvailable:", INFINITY) /
                    BT_MAX(neighbours.count, 1),
                tightest_share("memory", group_room, neighbours));
}

double bt_machine_room(void)
{
    return machine_share((bt_neighbours){0});
}

static double own_bytes(const char *key)
{
    return KIB * read_figure("/proc/self", "status", key, 0);
}

static double room_under(int resource, const char *use)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur - own_bytes(use);
}

double bt_memory_share(bt_neighbours neighbours)
{
    double own = fmin(room_under(RLIMIT_AS, "VmSize:"), room_under(RLIMIT_DATA, "VmData:"));
    return fmax(0, fmin(machine_share(neighbours), own));
}

bt_memory_use bt_measure_memory(void)
{
    malloc_trim(0);
    return (bt_memory_use){own_bytes("VmRSS:"), own_bytes("VmHWM:"), own_bytes("RssFile:")};
}

baton_status bt_pages_reserve(bt_pages *out, size_t bytes, const char *what, baton_error *err)
{
    *out = (bt_pages){0};
    bytes = BT_MAX(bytes, (size_t)1);
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return bt_fail(err, BATON_ENOMEM, "out of memory: no room for %s of %s",
                       bt_show_bytes((double)bytes).text, what);
    /* A huge page would take far more than what is touched of it. */
    madvise(data, bytes, MADV_NOHUGEPAGE);
    *out = (bt_pages){data, bytes};
    return BATON_OK;
}

void bt_pages_touch(void *data, size_t bytes)
{
#pragma omp parallel for num_threads(bt_threads()) if (bytes > LARGE_BLOCK)
    for (size_t at = 0; at < bytes; at += SMALL_PAGE)
        ((char *)data)[at] = 0;
}

baton_status bt_pages_create(bt_pages *out, size_t bytes, const char *what, baton_error *err)
{
    *out = (bt_pages){0};
    /* mmap would promise it, and the kernel would then kill the process for taking it. */
    if (bytes > LARGE_BLOCK && (double)bytes > bt_machine_room())
        return bt_fail_input(err, "the job does not fit: %s of %s, with only %s of memory left",
                             bt_show_bytes((double)bytes).text, what,
                             bt_show_bytes(bt_machine_room()).text);
    baton_status status = bt_pages_reserve(out, bytes, what, err);
    if (status == BATON_OK)
        madvise(out->data, out->bytes, MADV_HUGEPAGE);
    bt_pages_touch(out->data, out->bytes);
    return status;
}

void bt_pages_join(bt_pages *pages)
{
    enum { COLLAPSE = 25 }; /* MADV_COLLAPSE; before Linux 6.1 the kernel takes its time instead */
    madvise(pages->data, pages->bytes, MADV_HUGEPAGE);
    madvise(pages->data, pages->bytes, COLLAPSE);
}

void bt_pages_release(void *data, size_t bytes)
{
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)data % page;
    if (bytes >= skipped + page)
        madvise((char *)data + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

void bt_pages_free(bt_pages *pages)
{
    if (pages->data)
        munmap(pages->data, pages->bytes);
    *pages = (bt_pages){0};
}
