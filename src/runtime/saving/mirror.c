#include "runtime/saving/mirror.h"

#include <stdio.h>

#include "base/buffer.h"
#include "base/common.h"
#include "base/file_list.h"
#include "base/random.h"
#include "data/cache.h"

/* What each keeper tells of its own. */
enum { DIGEST, IS_CURRENT, FACTS };
enum { ABSENT = 0 }; /* as a digest */

baton_status bt_discard(const char *path, baton_error *err)
{
    char old[PATH_MAX];
    if (!bt_path_exists(path))
        return BATON_OK;
    bt_format(old, sizeof old, "%s.old.tmp", path);
    baton_status status = bt_remove_tree(old, err);
    if (status == BATON_OK)
        status = bt_rename(path, old, err);
    return status == BATON_OK ? bt_remove_tree(old, err) : status;
}

static int64_t digest_of(const bt_file_list *files, const char *path)
{
    uint64_t digest = 0;
    for (int i = 0; i < files->count; i++) {
        bt_mapping file;
        digest = bt_hash_text(digest, files->items[i].path + strlen(path));
        if (bt_file_map(&file, files->items[i].path, NULL) == BATON_OK)
            digest = bt_hash_mapped(digest, &file);
        bt_file_unmap(&file);
    }
    return files->count ? (int64_t)(digest >> 1 | 1) : ABSENT;
}

/* Returns whether no rank has failed so far. */
static bool agree(bt_copier *copier, baton_status status)
{
    if (copier->status == BATON_OK)
        copier->status = status;
    int64_t failures = copier->status != BATON_OK;
    status = bt_team_sum(copier->team, &failures, 1, copier->err);
    if (status != BATON_OK)
        copier->status = status;
    return status == BATON_OK && failures == 0;
}

/* `files` is the first rank's. A folder is filled under another name. */
static void copy_tree(bt_copier *copier, const int *ranks, int count, const bt_file_list *files,
                      const char *path)
{
    baton_team *team = copier->team;
    char staging[PATH_MAX];
    bool receives = false, is_whole = true;
    for (int i = 1; i < count; i++)
        receives |= ranks[i] == team->rank;
    bt_format(staging, sizeof staging, "%s.new.tmp", path);
    if (receives && copier->status == BATON_OK)
        copier->status = bt_remove_tree(staging, copier->err);
    for (int i = 0;; i++) {
        struct {
            bool exists;
            char ending[PATH_MAX];
        } next = {.exists = team->rank == ranks[0] && i < files->count};
        char file[PATH_MAX];
        if (next.exists)
            bt_format(next.ending, PATH_MAX, "%s", files->items[i].path + strlen(path));
        if (bt_team_broadcast(team, &next, sizeof next, ranks[0], NULL) != BATON_OK)
            return;
        if (!next.exists)
            break;
        bt_format(file, sizeof file, "%s%s", receives ? staging : path, next.ending);
        is_whole &= bt_copy_along(copier, ranks, count, file, BT_WHOLE_FILE);
    }
    if (receives && is_whole && bt_is_folder(staging))
        copier->status = bt_discard(path, copier->err);
    if (receives && is_whole && copier->status == BATON_OK)
        copier->status = bt_rename(staging, path, copier->err);
    if (receives)
        bt_remove_tree(staging, NULL);
}

void bt_mirror(bt_copier *copier, const bt_stores *stores, const char *path, bool is_current,
               int copies)
{
    bt_arena arena = {0};
    bt_file_list files = {.arena = &arena};
    int64_t(*facts)[FACTS] = bt_arena_alloc(&arena, (size_t)stores->count, sizeof *facts);
    int *ranks = BT_NEW(&arena, int, stores->count), count = 0, source = 0;
    if (stores->is_keeper)
        bt_file_list_add_tree(&files, path);
    const int64_t own[FACTS] = {digest_of(&files, path), is_current};
    if (!agree(copier, arena.failed ? bt_fail_memory(copier->err) : BATON_OK) || arena.failed ||
        bt_stores_gather(stores, *facts, own, FACTS, NULL) != BATON_OK)
        goto done;
    while (source < stores->count &&
           (facts[source][DIGEST] == ABSENT || !facts[source][IS_CURRENT]))
        source++;
    if (source < stores->count) {
        ranks[count++] = stores->keepers[source];
        for (int store = 0; store < BT_MIN(copies, stores->count); store++)
            if (facts[store][DIGEST] != facts[source][DIGEST])
                ranks[count++] = stores->keepers[store];
    }
    if (count > 1)
        copy_tree(copier, ranks, count, &files, path);
    if (agree(copier, BATON_OK) && files.count && (stores->own >= copies || count == 0))
        copier->status = bt_discard(path, copier->err);
done:
    bt_arena_free(&arena);
}

void bt_mirror_growth(bt_copier *copier, const bt_stores *stores, const char *path, int64_t bytes)
{
    bt_arena arena = {0};
    int64_t *sizes = BT_NEW(&arena, int64_t, stores->count);
    int64_t own = stores->own == 0 ? bytes : bt_file_size(path);
    if (agree(copier, sizes ? BATON_OK : bt_fail_memory(copier->err)) && sizes &&
        bt_stores_gather(stores, sizes, &own, 1, NULL) == BATON_OK) {
        bt_file_range range = {sizes[0], sizes[0]};
        for (int store = 1; store < stores->count; store++)
            range.start = BT_MIN(range.start, BT_MAX(sizes[store], 0));
        if (range.start < range.end)
            bt_copy_along(copier, stores->keepers, stores->count, path, range);
    }
    bt_arena_free(&arena);
}
