#include "runtime/saving/stores.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/file.h"
#include "base/random.h"

static bool leads_host(const baton_team *team)
{
    return team->rank == 0 || team->members[team->rank - 1].host != team->members[team->rank].host;
}

/* Of the hosts that share a folder, just one can create the file. No cache of a network file system
 * can hide that, so hosts that share none need not wait for a name to appear. */
static baton_status create_mark(const char *path, int64_t rank, const char *folder,
                                baton_error *err)
{
    bt_output mark = {.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    baton_status failure = bt_status_for_errno();
    if (mark.fd < 0)
        return errno == EEXIST ? BATON_OK
                               : bt_fail_errno(err, failure, folder, "write to the folder");
    bt_format(mark.path, sizeof mark.path, "%s", path);
    return bt_output_close(&mark, bt_output_write(&mark, &rank, sizeof rank, err), err);
}

/* A network file system may take a moment to show a new file. */
static bool read_mark(int64_t *rank, const char *path)
{
    enum { TRIES = 30, PAUSE_MICROSECONDS = 100000 }; /* 3 s, which a refusal also takes */
    for (int i = 0; i < TRIES; i++, usleep(PAUSE_MICROSECONDS)) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        bool is_read = fd >= 0 && read(fd, rank, sizeof *rank) == sizeof *rank;
        if (fd >= 0)
            close(fd);
        if (is_read)
            return true;
    }
    return false;
}

static baton_status mark_folder(int64_t *identity, baton_team *team, const char *folder,
                                baton_error *err)
{
    char name[40], path[PATH_MAX];
    uint64_t token = bt_random((uint64_t)getpid(), (uint64_t)(bt_now() * 1e9));
    baton_status status = bt_team_broadcast(team, &token, sizeof token, 0, err);
    bt_format(name, sizeof name, BT_STORE_MARK "%016" PRIx64, token);
    bt_path_join(path, folder, name);
    if (status == BATON_OK && leads_host(team))
        status = bt_make_folders(folder, err);
    if (status == BATON_OK && leads_host(team))
        status = create_mark(path, team->rank, folder, err);
    /* If rank 0 can use the name, the trouble is this host's. */
    if (status != BATON_OK && team->rank > 0)
        status = BATON_ESYSTEM;
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK && !read_mark(identity, path))
        status = bt_fail_input(err,
                               "%s: is not the folder that the first rank on %s sees; whether or "
                               "not all hosts share one, the ranks of a host must",
                               folder, team->members[team->rank].host_name);
    status = baton_team_agree(team, status, err);
    if (leads_host(team))
        unlink(path);
    return status;
}

static int64_t guess_identity(const char *folder)
{
    struct stat info;
    if (stat(folder, &info) != 0)
        return 0;
    const int64_t facts[] = {(int64_t)info.st_ino, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    return (int64_t)bt_hash(0, facts, sizeof facts);
}

static void group_ranks(bt_stores *stores, const int64_t *identities, int ranks)
{
    const baton_team *team = stores->team;
    for (int rank = 0; rank < team->size; rank++) {
        int store = 0;
        while (store < stores->count && identities[stores->keepers[store]] != identities[rank])
            store++;
        if (store == stores->count && rank < ranks)
            stores->keepers[stores->count++] = rank;
        stores->of_rank[rank] = rank < ranks ? store : -1;
    }
    stores->own = stores->of_rank[team->rank];
    stores->is_keeper = stores->own >= 0 && stores->keepers[stores->own] == team->rank;
}

baton_status bt_stores_find(bt_stores *out, baton_team *team, const char *folder,
                            bt_store_search search, bt_arena *arena, baton_error *err)
{
    *out = (bt_stores){team, .keepers = BT_NEW(arena, int, team->size),
                       .of_rank = BT_NEW(arena, int, team->size)};
    int64_t *identities = BT_NEW(arena, int64_t, team->size);
    baton_status status = arena->failed ? bt_fail_memory(err) : BATON_OK;
    if (status == BATON_OK && team->rank == 0 && search != BT_STORES_READ_ONLY)
        status = bt_make_folders(folder, err);
    status = baton_team_agree(team, status, err);
    if (status != BATON_OK || arena->failed)
        return status;
    if (search == BT_STORES_READ_ONLY)
        identities[team->rank] = guess_identity(folder);
    else if (search == BT_STORES_CREATED && team->size > 1)
        status = mark_folder(&identities[team->rank], team, folder, err);
    if (status == BATON_OK)
        status = bt_team_gather(team, identities, sizeof *identities, err);
    if (status == BATON_OK)
        group_ranks(out, identities, search == BT_STORES_OF_RANK_0 ? 1 : team->size);
    return status;
}

baton_status bt_stores_gather(const bt_stores *stores, int64_t *all, const int64_t *own, int count,
                              baton_error *err)
{
    size_t total = (size_t)stores->count * (size_t)count;
    memset(all, 0, total * sizeof *all);
    if (stores->is_keeper)
        memcpy(all + stores->own * count, own, (size_t)count * sizeof *own);
    return bt_team_sum(stores->team, all, total, err);
}
