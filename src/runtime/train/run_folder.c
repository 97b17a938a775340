#include "runtime/train/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/common.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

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

/* The kernel drops the lock when its holder dies, so there is never a stale one to remove. A job
 * that was just killed may need a moment for that. */
static baton_status take_lock(bt_run_folder *folder, baton_error *err)
{
    enum { TRIES = 20, PAUSE_MICROSECONDS = 50000 }; /* a second, which a refusal also takes */
    char path[PATH_MAX];
    folder->lock =
        open(bt_path_join(path, folder->path, ".lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0)
        return bt_fail_errno(err, BATON_EINPUT, folder->path, "write to the folder");
    folder->held = true;
    for (int i = 0; i < TRIES; i++, usleep(PAUSE_MICROSECONDS))
        if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return BATON_OK; /* also on a file system that has no locks */
    return bt_fail_input(err, "%s: another job is running in this folder", folder->path);
}

/* What a killed run had not finished writing. */
static void remove_leftovers(const char *folder)
{
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX];
        const char *name = entry->d_name;
        if (bt_starts_with(name, ".shared-") ||
            (bt_ends_with(name, ".tmp") &&
             (bt_starts_with(name, "model.") || bt_starts_with(name, "adapter") ||
              bt_starts_with(name, "best.") || strstr(name, ".json."))))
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
    baton_status status = bt_make_folders(folder->path, err);
    if (status == BATON_OK)
        status = take_lock(folder, err);
    if (status == BATON_OK && !resumes)
        status = bt_run_folder_check_unused(folder, err);
    static const char *const written[] = {".", "model", "adapter", "best"};
    char path[PATH_MAX];
    for (int i = 0; status == BATON_OK && resumes && i < BT_COUNT(written); i++)
        remove_leftovers(bt_path_join(path, folder->path, written[i]));
    return status;
}

/* A network file system may take a moment to show a new name. */
static bool appears(const char *path)
{
    enum { TRIES = 30, PAUSE_MICROSECONDS = 100000 }; /* 3 s, which a refusal also takes */
    for (int i = 0; i < TRIES && !bt_path_exists(path); i++)
        usleep(PAUSE_MICROSECONDS);
    return bt_path_exists(path);
}

static baton_status check_shared(const bt_run_folder *folder, baton_team *team, baton_error *err)
{
    char name[40], path[PATH_MAX];
    uint64_t token = bt_random((uint64_t)getpid(), (uint64_t)(bt_now() * 1e9));
    baton_status status = bt_team_broadcast(team, &token, sizeof token, 0, err);
    bt_format(name, sizeof name, ".shared-%016" PRIx64, token);
    bt_path_join(path, folder->path, name);
    if (status == BATON_OK && team->rank == 0)
        status = bt_file_write(path, "", 0, err);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK && !appears(path))
        status = bt_fail_input(err,
                               "%s: is not the folder that rank 0 (%s) sees; checkpoints need one "
                               "that all hosts share, or use `checkpoint_every` 0",
                               folder->path, team->members[0].host_name);
    status = baton_team_agree(team, status, err);
    if (team->rank == 0)
        unlink(path);
    return status;
}

baton_status bt_run_folder_open(bt_run_folder *out, baton_team *team, const char *path,
                                bool resumes, bool must_be_shared, baton_error *err)
{
    *out = (bt_run_folder){.path = path, .logs = {-1, -1, -1}};
    baton_status status = team->rank == 0 ? claim(out, resumes, err) : BATON_OK;
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK && must_be_shared && team->size > 1)
        status = check_shared(out, team, err);
    return status;
}

void bt_run_folder_close(bt_run_folder *folder)
{
    if (!folder->held)
        return;
    for (int kind = 0; kind < BT_LOG_COUNT; kind++)
        if (folder->logs[kind] >= 0)
            close(folder->logs[kind]);
    close(folder->lock);
    folder->held = false;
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

baton_status bt_run_folder_rewind(bt_run_folder *folder, int64_t step, baton_error *err)
{
    for (int kind = 0; folder->held && kind < BT_LOG_COUNT; kind++) {
        char path[PATH_MAX];
        struct stat info;
        bt_path_join(path, folder->path, log_names[kind]);
        FILE *log = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "re") : NULL;
        if (!log)
            continue;
        off_t kept = length_until(log, step);
        fclose(log);
        if (truncate(path, kept) != 0)
            return bt_fail_errno(err, BATON_ESYSTEM, path, "shorten");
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

baton_status bt_run_folder_sync(bt_run_folder *folder, baton_error *err)
{
    char path[PATH_MAX];
    for (int kind = 0; folder->held && kind < BT_LOG_COUNT; kind++)
        if (folder->logs[kind] >= 0 && fsync(folder->logs[kind]) != 0 && errno != EINVAL)
            return bt_fail_errno(err, BATON_ESYSTEM,
                                 bt_path_join(path, folder->path, log_names[kind]), "write");
    return BATON_OK;
}
