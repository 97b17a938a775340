/* In the cache, each copy has a folder that is named for the originals' version, and each run a
 * note for each input, which holds its inventory. A host's first rank acts for it. */
#include "runtime/saving/inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/saving/copier.h"
#include "runtime/saving/inventory.h"

enum { LARGEST_NOTE = 256 << 20 };

/* What a host can send. The highest wins, so originals go before copies, and these by their age. */
#define NO_OFFER INT64_C(-1)
#define OFFERS_ORIGINALS INT64_MAX

typedef struct {
    bt_input *input;
    baton_team *team;
    bt_arena *arena;
    int leader;          /* of this host */
    char note[PATH_MAX]; /* empty where none is kept */
    int64_t *by_rank;    /* room for what each tells */
    int source;          /* the rank that sends */
    bt_buffer text;      /* of the inventory */
    bt_inventory inventory;
    bt_inventory_place place;
} sharing;

static bool leads_host(const baton_team *team, int rank)
{
    return rank == 0 || team->members[rank - 1].host != team->members[rank].host;
}

static void name_note(sharing *s)
{
    char cache[PATH_MAX], working_folder[PATH_MAX] = "";
    const char *run = s->input->run.folder;
    if (!run || !bt_cache_folder(cache) || (run[0] != '/' && !getcwd(working_folder, PATH_MAX)))
        return;
    uint64_t key = bt_hash_text(bt_hash_text(bt_hash_text(0, working_folder), run), s->input->name);
    key = bt_hash_text(key, s->input->role);
    /* Hosts may share a cache, and yet lack different files. */
    key = bt_hash_text(key, s->team->members[s->team->rank].host_name);
    bt_format(s->note, sizeof s->note, "%s/" BT_COPIES_FOLDER "/%016" PRIx64 ".json", cache, key);
}

/* Whether the run has used a copy on this host, which is still whole and still needed. */
static bool read_note(sharing *s)
{
    char *text;
    if (!s->input->run.resumes || bt_text_read(&text, s->note, LARGEST_NOTE, NULL) != BATON_OK)
        return false;
    baton_status status =
        bt_inventory_parse(&s->inventory, text, strlen(text), s->note, s->arena, NULL);
    free(text);
    if (status != BATON_OK)
        return false;
    bt_inventory_locate(&s->place, &s->inventory);
    bool is_superseded = s->place.kind == BT_PLACE_AS_NAMED && s->input->files.count;
    return !is_superseded && s->place.whole_files == s->inventory.files.count;
}

static baton_status gather(sharing *s, int64_t own, baton_error *err)
{
    s->by_rank[s->team->rank] = own;
    return bt_team_gather(s->team, s->by_rank, sizeof own, err);
}

/* Leaves the best offer in the source's entry. */
static baton_status choose_source(sharing *s, baton_error *err)
{
    int64_t offer = s->team->rank != s->leader ? NO_OFFER
                    : read_note(s)             ? BT_MIN(s->inventory.taken_at, OFFERS_ORIGINALS - 1)
                    : s->input->files.count    ? OFFERS_ORIGINALS
                                               : NO_OFFER;
    baton_status status = gather(s, offer, err);
    for (int rank = 1; status == BATON_OK && rank < s->team->size; rank++)
        if (s->by_rank[rank] > s->by_rank[s->source])
            s->source = rank;
    return status;
}

static baton_status share_inventory(sharing *s, bool is_of_originals, baton_error *err)
{
    baton_team *team = s->team;
    baton_status status = BATON_OK;
    if (team->rank == s->source && is_of_originals)
        status = bt_inventory_take(&s->inventory, s->input->path, &s->input->files, err);
    if (team->rank == s->source && status == BATON_OK)
        bt_inventory_print(&s->text, &s->inventory);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_share_buffer(team, &s->text, s->source, err);
    if (status == BATON_OK)
        status = bt_inventory_parse(&s->inventory, s->text.data, s->text.length, s->input->name,
                                    s->arena, err);
    if (status == BATON_OK && team->rank == s->leader)
        bt_inventory_locate(&s->place, &s->inventory);
    if (status == BATON_OK && team->rank == s->leader && s->place.kind == BT_PLACE_COPY &&
        !s->place.root[0])
        status = bt_fail(err, BATON_ESYSTEM,
                         "%s: is not on this host, which has no cache for a copy; set BATON_CACHE",
                         s->input->name);
    return baton_team_agree(team, status, err);
}

/* Copies and notes are touched when they are used. */
static void remove_unused(const char *copy)
{
    char folder[PATH_MAX], path[PATH_MAX];
    bt_format(folder, sizeof folder, "%.*s", (int)(strrchr(copy, '/') - copy), copy);
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat info;
        if (entry->d_name[0] != '.' &&
            lstat(bt_path_join(path, folder, entry->d_name), &info) == 0 &&
            info.st_mtime < time(NULL) - BT_CACHE_UNUSED_SECONDS && strcmp(path, copy) != 0)
            bt_remove_tree(path, NULL);
    }
    if (listing)
        closedir(listing);
}

/* What killed jobs had not finished receiving. A job that lives has its file locked. */
static void remove_leftovers(const sharing *s)
{
    bt_file_list files = {.arena = s->arena};
    bt_file_list_add_tree(&files, s->place.root);
    for (int i = 0; i < files.count; i++) {
        char path[PATH_MAX];
        bool is_left = bt_ends_with(files.items[i].path, ".tmp");
        for (int j = 0; is_left && j < s->inventory.files.count; j++)
            is_left = strcmp(files.items[i].path,
                             bt_inventory_path(path, &s->inventory, &s->place,
                                               s->inventory.files.items[j].path)) != 0;
        int fd = is_left ? open(files.items[i].path, O_WRONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlink(files.items[i].path);
        if (fd >= 0)
            close(fd);
    }
}

/* The source, and the ranks whose hosts lack a file. */
static int list_ranks(int *ranks, const sharing *s, int file)
{
    int count = 0;
    ranks[count++] = s->source;
    for (int rank = 0; rank < s->team->size; rank++)
        if (rank != s->source && s->by_rank[rank] <= file)
            ranks[count++] = rank;
    return count;
}

static void log_sending(const sharing *s, int *ranks)
{
    double bytes = 0;
    int hosts = 0;
    for (int i = 0; i < s->inventory.files.count; i++) {
        hosts = list_ranks(ranks, s, i) - 1;
        bytes += hosts ? (double)s->inventory.sizes[i] : 0;
    }
    if (hosts)
        bt_team_log(s->team, "sending %s (%s) from %s to %d host%s", s->input->name,
                    bt_show_bytes(bytes).text, s->team->members[s->source].host_name, hosts,
                    hosts == 1 ? "" : "s");
}

static baton_status send_files(sharing *s, int *ranks, baton_error *err)
{
    const bt_file_list *files = &s->inventory.files;
    bool leads = s->team->rank == s->leader;
    bt_copier copier;
    baton_status status = gather(s, leads ? s->place.whole_files : files->count, err);
    if (status != BATON_OK || list_ranks(ranks, s, files->count - 1) == 1)
        return status;
    log_sending(s, ranks);
    if (leads && s->place.kind == BT_PLACE_COPY) {
        remove_unused(s->place.root);
        remove_leftovers(s);
    }
    status = bt_copier_begin(&copier, s->team, err);
    if (status != BATON_OK)
        return status;
    for (int i = 0; i < files->count; i++) {
        char path[PATH_MAX];
        bt_copy_along(&copier, ranks, list_ranks(ranks, s, i),
                      bt_inventory_path(path, &s->inventory, &s->place, files->items[i].path),
                      (bt_file_range){0, s->inventory.sizes[i]});
    }
    return bt_copier_end(&copier);
}

/* A snapshot from the hub may be there under the source's name for it, but not under the typed. */
static bool replaces_input(const sharing *s)
{
    return s->place.kind != BT_PLACE_AS_NAMED || strcmp(s->inventory.path, s->input->path) != 0;
}

static baton_status write_note(const sharing *s, baton_error *err)
{
    if (s->place.kind == BT_PLACE_COPY)
        utimensat(AT_FDCWD, s->place.root, NULL, 0);
    if (!s->note[0])
        return BATON_OK;
    if (!replaces_input(s)) {
        unlink(s->note);
        return BATON_OK;
    }
    baton_status status = bt_make_parent(s->note, err);
    if (status == BATON_OK)
        status = bt_file_write(s->note, s->text.data, s->text.length, err);
    return status == BATON_OK ? status : BATON_ESYSTEM;
}

static baton_status tell_host(sharing *s, baton_error *err)
{
    baton_team *team = s->team;
    if (team->rank != s->leader)
        return bt_team_receive(team, s->leader, &s->place, sizeof s->place, err);
    baton_status status = BATON_OK;
    for (int rank = team->rank + 1;
         status == BATON_OK && rank < team->size && !leads_host(team, rank); rank++)
        status = bt_team_send(team, rank, &s->place, sizeof s->place, err);
    return status == BATON_OK ? write_note(s, err) : status;
}

static baton_status replace_input(const sharing *s, baton_error *err)
{
    char path[PATH_MAX];
    bt_input *input = s->input;
    input->is_replaced = true;
    input->files = s->inventory.files;
    input->path = bt_arena_strdup(
        s->arena, bt_inventory_path(path, &s->inventory, &s->place, s->inventory.path));
    for (bt_listed_file *file = input->files.items; file < input->files.items + input->files.count;
         file++)
        file->path = bt_arena_strdup(s->arena,
                                     bt_inventory_path(path, &s->inventory, &s->place, file->path));
    return s->arena->failed ? bt_fail_memory(err) : BATON_OK;
}

static baton_status share(sharing *s, int *ranks, baton_error *err)
{
    baton_team *team = s->team;
    baton_status status = choose_source(s, err);
    if (status != BATON_OK)
        return status;
    bool is_of_originals = s->by_rank[s->source] == OFFERS_ORIGINALS;
    s->input->is_found = s->by_rank[s->source] != NO_OFFER;
    if (!s->input->is_found || (is_of_originals && team->host_count == 1)) {
        if (is_of_originals)
            unlink(s->note);
        return BATON_OK;
    }
    status = share_inventory(s, is_of_originals, err);
    if (status == BATON_OK && !is_of_originals)
        bt_team_log(team, "%s: taking the copy that %s has kept for this run", s->input->name,
                    team->members[s->source].host_name);
    if (status == BATON_OK)
        status = send_files(s, ranks, err);
    if (status != BATON_OK)
        return status;
    status = tell_host(s, err);
    if (status == BATON_OK && replaces_input(s))
        status = replace_input(s, err);
    return baton_team_agree(team, status, err);
}

baton_status bt_input_share(bt_input *input, baton_team *team, baton_error *err)
{
    sharing s = {input, team, input->files.arena, .leader = team->rank};
    while (!leads_host(team, s.leader))
        s.leader--;
    if (team->rank == s.leader)
        name_note(&s);
    s.by_rank = BT_NEW(s.arena, int64_t, team->size);
    int *ranks = BT_NEW(s.arena, int, team->host_count);
    baton_status status =
        baton_team_agree(team, s.arena->failed ? bt_fail_memory(err) : BATON_OK, err);
    if (status == BATON_OK)
        status = share(&s, ranks, err);
    bt_buffer_free(&s.text);
    return status;
}

baton_status bt_input_share_path(const char **path, const char *role, bt_file_lister *list,
                                 bt_input_run run, baton_team *team, bt_arena *arena,
                                 baton_error *err)
{
    const char *name = *path ? *path : "";
    bt_input input = {role, name, run, name, .files = {.arena = arena}};
    if (name[0])
        list(&input.files, name);
    baton_status status = bt_input_share(&input, team, err);
    if (status == BATON_OK && input.is_replaced && *path)
        *path = input.path;
    return status;
}
