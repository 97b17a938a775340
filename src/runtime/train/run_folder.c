#include "runtime/train/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/common.h"
#include "base/file.h"
#include "base/text.h"
#include "runtime/saving/mirror.h"

static const char *const log_names[BT_LOG_COUNT] = {"metrics.jsonl", "stats.jsonl", "plans.jsonl"};

static bool holds(const bt_run_folder *folder, const char *name)
{
    char path[PATH_MAX];
    return bt_path_exists(bt_path_join(path, folder->path, name));
}

static bool has_result(const bt_run_folder *folder)
{
    return holds(folder, "model") || holds(folder, "adapter");
}

/* A run that was killed between saving its result and its summary may start again. */
bool bt_run_folder_is_finished(const bt_run_folder *folder)
{
    return has_result(folder) && (holds(folder, "summary.json") || !holds(folder, "plan.json"));
}

/* All jobs of one `baton launch` have this name, which the lock's holder writes into it. */
static const char *launch_name(void)
{
    return getenv("BATON_LAUNCH_ID") ?: "";
}

static bool is_of_own_launch(int lock)
{
    char name[NAME_MAX + 1] = "";
    return pread(lock, name, NAME_MAX, 0) > 0 && strcmp(name, launch_name()) == 0;
}

static baton_status open_lock(bt_run_folder *folder, const char *path, baton_error *err)
{
    folder->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    folder->is_locked = folder->lock >= 0;
    if (folder->is_locked)
        return BATON_OK;
    baton_status status = bt_status_for_errno();
    return bt_fail_errno(err, status, folder->path, "write to the folder");
}

/* The kernel drops the lock when its holder dies, though a job that was just killed may need a
 * moment for that. Only a job that its launch has given up, as on a host that hangs, is ousted. */
static baton_status take_lock(bt_run_folder *folder, baton_error *err)
{
    enum { TRIES = 20, PAUSE_MICROSECONDS = 50000 }; /* a second, which a refusal also takes */
    char path[PATH_MAX];
    baton_status status = open_lock(folder, bt_path_join(path, folder->path, ".lock"), err);
    for (int i = 0; status == BATON_OK && i < TRIES; i++) {
        /* It also goes on where the file system has no locks. */
        if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
            if (ftruncate(folder->lock, 0) == 0)
                (void)!pwrite(folder->lock, launch_name(), strlen(launch_name()), 0);
            return BATON_OK;
        }
        if (is_of_own_launch(folder->lock) && unlink(path) == 0) {
            close(folder->lock);
            folder->has_ousted = true;
            status = open_lock(folder, path, err);
        } else {
            usleep(PAUSE_MICROSECONDS);
        }
    }
    return status != BATON_OK
               ? status
               : bt_fail_input(err, "%s: another job is running in this folder", folder->path);
}

/* What a killed run had not finished writing. */
static void remove_leftovers(const char *folder)
{
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX];
        const char *name = entry->d_name;
        if (bt_starts_with(name, BT_STORE_MARK) ||
            (bt_ends_with(name, ".tmp") &&
             (bt_starts_with(name, "model.") || bt_starts_with(name, "adapter") ||
              bt_starts_with(name, "best.") || strstr(name, ".json.") || strstr(name, ".jsonl."))))
            bt_remove_tree(bt_path_join(path, folder, name), NULL);
    }
    if (listing)
        closedir(listing);
}

baton_status bt_run_folder_check_unused(const bt_run_folder *folder, baton_error *err)
{
    if (has_result(folder) || holds(folder, log_names[BT_LOG_METRICS]) ||
        holds(folder, "checkpoints"))
        return bt_fail_input(err,
                             "%s: holds an earlier run; add `resume` to go on with it, or choose "
                             "another folder",
                             folder->path);
    return BATON_OK;
}

static baton_status claim(bt_run_folder *folder, bool resumes, baton_error *err)
{
    baton_status status = take_lock(folder, err);
    /* Rank 0 can use its own, so that is this host's trouble. */
    if (status != BATON_OK && !folder->held)
        return BATON_ESYSTEM;
    if (status == BATON_OK && !resumes)
        status = bt_run_folder_check_unused(folder, err);
    static const char *const written[] = {".", "model", "adapter", "best"};
    char path[PATH_MAX];
    for (int i = 0; status == BATON_OK && resumes && i < BT_COUNT(written); i++)
        remove_leftovers(bt_path_join(path, folder->path, written[i]));
    return status;
}

baton_status bt_run_folder_open(bt_run_folder *out, baton_team *team, const char *path,
                                bool resumes, bt_store_search search, bt_arena *arena,
                                baton_error *err)
{
    *out = (bt_run_folder){.path = path};
    for (int kind = 0; kind < BT_LOG_COUNT; kind++)
        out->logs[kind] = -1;
    baton_status status = bt_stores_find(&out->stores, team, path, search, arena, err);
    if (status != BATON_OK || search == BT_STORES_READ_ONLY)
        return status;
    out->held = team->rank == 0;
    return baton_team_agree(team, out->stores.is_keeper ? claim(out, resumes, err) : BATON_OK, err);
}

void bt_run_folder_close(bt_run_folder *folder)
{
    for (int kind = 0; folder->held && kind < BT_LOG_COUNT; kind++)
        if (folder->logs[kind] >= 0)
            close(folder->logs[kind]);
    if (folder->is_locked)
        close(folder->lock);
    folder->held = folder->is_locked = false;
}

/* The length of the whole lines at the start of a log whose steps are at most `step`. */
static off_t length_until(FILE *log, int64_t step)
{
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    for (ssize_t length; (length = getline(&line, &capacity, log)) > 0; kept += length) {
        const char *colon = strchr(line, ':');
        if (line[length - 1] != '\n' || (colon && strtoll(colon + 1, NULL, 10) > step))
            break;
    }
    free(line);
    return kept;
}

/* A job that was ousted may wake up and write on, so it is left with the old file. */
static baton_status shorten(const bt_run_folder *folder, const char *path, off_t length,
                            baton_error *err)
{
    bt_mapping log;
    if (!folder->has_ousted)
        return truncate(path, length) == 0 ? BATON_OK
                                           : bt_fail_errno(err, BATON_ESYSTEM, path, "shorten");
    baton_status status = bt_file_map(&log, path, err);
    if (status == BATON_OK)
        status = bt_file_write(path, log.data, BT_MIN((size_t)length, log.size), err);
    bt_file_unmap(&log);
    return status;
}

baton_status bt_run_folder_rewind(bt_run_folder *folder, int64_t step, baton_error *err)
{
    for (int kind = 0; folder->is_locked && kind < BT_LOG_COUNT; kind++) {
        char path[PATH_MAX];
        bt_path_join(path, folder->path, log_names[kind]);
        FILE *log = bt_file_size(path) >= 0 ? fopen(path, "re") : NULL;
        if (!log)
            continue;
        off_t kept = length_until(log, step);
        fclose(log);
        baton_status status = shorten(folder, path, kept, err);
        if (status != BATON_OK)
            return status;
    }
    return BATON_OK;
}

baton_status bt_run_folder_log(bt_run_folder *folder, bt_log_kind kind, const char *line,
                               baton_error *err)
{
    if (!folder->held)
        return BATON_OK;
    bt_output log;
    bt_path_join(log.path, folder->path, log_names[kind]);
    if (folder->logs[kind] < 0)
        folder->logs[kind] = open(log.path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    log.fd = folder->logs[kind];
    if (log.fd < 0)
        return bt_fail_errno(err, BATON_ESYSTEM, log.path, "write");
    return bt_output_write(&log, line, strlen(line), err);
}

void bt_run_folder_measure_logs(const bt_run_folder *folder, bt_log_extent out[BT_LOG_COUNT])
{
    for (int kind = 0; kind < BT_LOG_COUNT; kind++) {
        bt_path_join(out[kind].path, folder->path, log_names[kind]);
        out[kind].bytes = folder->held ? bt_file_size(out[kind].path) : -1;
    }
}

baton_status bt_run_folder_mirror(const bt_run_folder *folder, int kinds, bool is_current,
                                  baton_error *err)
{
    static const char *const references[] = {"reference.json", "eval-reference.json"};
    const bt_stores *stores = &folder->stores;
    char path[PATH_MAX];
    bt_copier copier;
    if (stores->count == 1)
        return BATON_OK;
    baton_status status = bt_copier_begin(&copier, stores->team, err);
    if (status != BATON_OK)
        return status;
    for (int i = 0; kinds & BT_RECORD_LOGS && i < BT_LOG_COUNT; i++)
        bt_mirror(&copier, stores, bt_path_join(path, folder->path, log_names[i]), is_current,
                  stores->count);
    for (int i = 0; kinds & BT_RECORD_REFERENCES && i < BT_COUNT(references); i++)
        bt_mirror(&copier, stores, bt_path_join(path, folder->path, references[i]), is_current,
                  stores->count);
    if (kinds & BT_RECORD_BEST)
        bt_mirror(&copier, stores, bt_path_join(path, folder->path, "best"), is_current, BT_COPIES);
    return bt_copier_end(&copier);
}

baton_status bt_run_folder_drop_result(const bt_run_folder *folder, bool with_weights,
                                       baton_error *err)
{
    static const char *const names[] = {"summary.json", "model", "adapter"};
    char path[PATH_MAX];
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < (with_weights ? BT_COUNT(names) : 1); i++)
        status = bt_discard(bt_path_join(path, folder->path, names[i]), err);
    return status;
}
