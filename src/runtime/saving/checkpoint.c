#include "runtime/saving/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "runtime/engine_state.h"
#include "runtime/saving/snapshot.h"

static const char format[] = "baton-checkpoint", manifest_name[] = "checkpoint.json";
/* Where a checkpoint is written, and where an old one is taken apart. */
static const char unfinished_name[] = "unfinished";
enum { PLAIN_VERSION = 1, VERSION_WITH_UPDATE_COUNTS = 2 };
enum { LARGEST_MANIFEST = 64 << 20, NO_STEP = -1 };

static const char *step_path(char out[PATH_MAX], const char *folder, int64_t step, const char *mark)
{
    char name[64];
    bt_format(name, sizeof name, "%sstep-%08" PRId64, mark, step);
    return bt_path_join(out, folder, name);
}

static const char *part_path(char out[PATH_MAX], const char *checkpoint, int rank)
{
    char name[64];
    bt_format(name, sizeof name, "rank-%05d.safetensors", rank);
    return bt_path_join(out, checkpoint, name);
}

/* The newest step before `limit` that has a folder. */
static int64_t newest_before(const char *folder, int64_t limit)
{
    int64_t newest = NO_STEP;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX];
        if (!bt_starts_with(entry->d_name, "step-"))
            continue;
        int64_t step = strtoll(entry->d_name + strlen("step-"), NULL, 10);
        if (step < limit && step > newest &&
            strcmp(step_path(path, "", step, "") + 1, entry->d_name) == 0)
            newest = step;
    }
    if (listing)
        closedir(listing);
    return newest;
}

/* Covers every other key, as one line of text. */
static json_t *checksum_of(const json_t *manifest)
{
    bt_buffer text = {0};
    json_t *others = json_copy((json_t *)manifest);
    json_object_del(others, "checksum");
    bt_json_print(&text, others, 0);
    json_t *sum = text.failed ? NULL : json_sprintf("%016" PRIx64, bt_hash_text(0, text.data));
    json_decref(others);
    bt_buffer_free(&text);
    return sum;
}

/* Lists the trainable parameters that some steps did not update. */
static json_t *update_counts_to_json(const baton_model *model, const bt_optimizer *optimizer,
                                     int64_t step)
{
    const int64_t *counts = bt_optimizer_update_counts(optimizer);
    json_t *listed = json_object();
    for (int param = 0; counts && param < model->param_count; param++)
        if (model->params[param].trainable && counts[param] != step)
            bt_json_put(&listed, model->params[param].name, json_integer(counts[param]));
    return listed;
}

static baton_status write_manifest(const char *checkpoint, const bt_progress *progress,
                                   const uint64_t *checksums, const bt_engine *engine,
                                   const bt_optimizer *optimizer, baton_error *err)
{
    char path[PATH_MAX];
    json_t *counts = update_counts_to_json(engine->model, optimizer, progress->step);
    if (!counts)
        return bt_fail_memory(err);
    int version = json_object_size(counts) ? VERSION_WITH_UPDATE_COUNTS : PLAIN_VERSION;
    json_t *parts = json_array();
    for (int rank = 0; rank < engine->team->size; rank++)
        bt_json_push(&parts, json_sprintf("%016" PRIx64, checksums[rank]));
    json_t *manifest =
        json_pack("{s:s, s:i, s:I, s:I, s:O, s:o}", "format", format, "version", version, "step",
                  (json_int_t)progress->step, "position", (json_int_t)progress->position,
                  "settings", progress->settings, "part_checksums", parts);
    if (version == VERSION_WITH_UPDATE_COUNTS)
        bt_json_put(&manifest, "update_counts", json_incref(counts));
    json_decref(counts);
    if (progress->best.step || progress->best.stale)
        bt_json_put(&manifest, "best", bt_best_to_json(&progress->best));
    bt_json_put(&manifest, "checksum", checksum_of(manifest));
    baton_status status =
        bt_json_save(bt_path_join(path, checkpoint, manifest_name), manifest, 2, err);
    json_decref(manifest);
    return status;
}

/* An old checkpoint loses its name first, so that a crash leaves no half of one. */
static void remove_old(const char *folder, int keep, int64_t best, const baton_team *team)
{
    for (int64_t step = newest_before(folder, INT64_MAX); step != NO_STEP;
         step = newest_before(folder, step)) {
        char path[PATH_MAX], unfinished[PATH_MAX], renamed[PATH_MAX];
        baton_error err;
        if (keep-- > 0 || step == best)
            continue;
        step_path(renamed, bt_path_join(unfinished, folder, unfinished_name), step, "old-");
        if (bt_rename(step_path(path, folder, step, ""), renamed, &err) != BATON_OK ||
            bt_remove_tree(renamed, &err) != BATON_OK)
            bt_team_log(team, "warning: cannot remove %s: %s", path, err.message);
    }
}

static baton_status write_parts(uint64_t *checksums, const char *unfinished, bt_engine *engine,
                                const bt_optimizer *optimizer, baton_error *err)
{
    baton_team *team = engine->team;
    char path[PATH_MAX];
    baton_status status = checksums ? BATON_OK : bt_fail_memory(err);
    if (status == BATON_OK && team->rank == 0)
        status = bt_remove_tree(unfinished, err);
    if (status == BATON_OK && team->rank == 0)
        status = bt_make_folders(unfinished, err);
    status = baton_team_agree(team, status, err);
    if (status != BATON_OK || !checksums)
        return status;
    status = bt_snapshot_write(&checksums[team->rank], part_path(path, unfinished, team->rank),
                               engine, optimizer, err);
    status = baton_team_agree(team, status, err);
    return status == BATON_OK ? bt_team_gather(team, checksums, sizeof *checksums, err) : status;
}

baton_status bt_checkpoint_save(const char *folder, const bt_progress *progress, int keep,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err)
{
    baton_team *team = engine->team;
    char unfinished[PATH_MAX], path[PATH_MAX], name[64];
    /* A new name each time, since other hosts may remember what an old one stood for. */
    bt_format(name, sizeof name, "%s/%" PRId64, unfinished_name, progress->step);
    bt_path_join(unfinished, folder, name);
    uint64_t *checksums = calloc((size_t)team->size, sizeof *checksums);
    baton_status status = write_parts(checksums, unfinished, engine, optimizer, err);
    if (team->rank == 0) {
        if (status == BATON_OK && checksums)
            status = write_manifest(unfinished, progress, checksums, engine, optimizer, err);
        if (status == BATON_OK)
            status = bt_rename(unfinished, step_path(path, folder, progress->step, ""), err);
        if (status == BATON_OK)
            remove_old(folder, keep, progress->best.step, team);
        bt_remove_tree(bt_path_join(path, folder, unfinished_name), NULL);
    }
    free(checksums);
    return baton_team_agree(team, status, err);
}

static baton_status read_manifest(bt_checkpoint *checkpoint, int64_t step, bool *is_foreign,
                                  baton_error *err)
{
    char path[PATH_MAX];
    bt_path_join(path, checkpoint->path, manifest_name);
    baton_status status = bt_json_load(&checkpoint->manifest, path, LARGEST_MANIFEST, err);
    if (status != BATON_OK)
        return status;
    json_t *sum = checksum_of(checkpoint->manifest);
    bool intact = json_equal(sum, json_object_get(checkpoint->manifest, "checksum"));
    json_decref(sum);
    if (!intact)
        return bt_fail_input(err, "%s: its checksum is wrong", path);

    bt_json_reader reader = {.file = path, .err = err};
    bt_json root = bt_json_root(&reader, checkpoint->manifest);
    bt_json_format(root, format, VERSION_WITH_UPDATE_COUNTS);
    *is_foreign = reader.status != BATON_OK;
    checkpoint->progress = (bt_progress){
        .step = bt_json_int(bt_json_need(root, "step"), step, step, 0),
        .position = bt_json_int(bt_json_need(root, "position"), 0, INT64_MAX / 2, 0),
        .settings = bt_json_need(root, "settings").value,
        .best = bt_best_from_json(bt_json_get(root, "best")),
    };
    return reader.status;
}

static int count_parts(const bt_checkpoint *checkpoint)
{
    return (int)json_array_size(json_object_get(checkpoint->manifest, "part_checksums"));
}

/* The ranks share out the files. */
static baton_status verify_parts(const bt_checkpoint *checkpoint, const baton_team *team,
                                 baton_error *err)
{
    const json_t *sums = json_object_get(checkpoint->manifest, "part_checksums");
    baton_status status = BATON_OK;
    for (int i = team->rank; status == BATON_OK && i < count_parts(checkpoint); i += team->size) {
        char path[PATH_MAX];
        const char *sum = json_string_value(json_array_get(sums, (size_t)i));
        status = bt_snapshot_verify(part_path(path, checkpoint->path, i),
                                    sum ? strtoull(sum, NULL, 16) : 0, err);
    }
    return status;
}

/* A file that may not be read says nothing of damage, and falling back would throw steps away. */
static baton_status check_readable(const char *checkpoint, baton_error *err)
{
    char path[PATH_MAX];
    bt_path_join(path, checkpoint, manifest_name);
    for (int part = 0; access(path, R_OK) == 0; part++)
        part_path(path, checkpoint, part);
    return errno == ENOENT || errno == ENOTDIR ? BATON_OK
                                               : bt_fail_errno(err, BATON_ESYSTEM, path, "read");
}

baton_status bt_checkpoint_find(bt_checkpoint *out, const char *folder, baton_team *team,
                                baton_error *err)
{
    baton_error damage = {0};
    *out = (bt_checkpoint){.manifest = NULL};
    for (int64_t step = INT64_MAX;;) {
        step = newest_before(folder, step);
        baton_status status = bt_team_broadcast(team, &step, sizeof step, 0, err);
        if (status != BATON_OK || (step == NO_STEP && damage.status == BATON_OK))
            return status;
        if (step == NO_STEP)
            return bt_fail_input(err, "%s: holds no whole checkpoint: %s", folder, damage.message);
        if (damage.status != BATON_OK)
            bt_team_log(team, "warning: passing over a damaged checkpoint: %s", damage.message);

        bool is_foreign = false;
        step_path(out->path, folder, step, "");
        status = baton_team_agree(team, check_readable(out->path, err), err);
        if (status != BATON_OK)
            return status;
        status = read_manifest(out, step, &is_foreign, &damage);
        if (status == BATON_OK)
            status = verify_parts(out, team, &damage);
        status = baton_team_agree(team, status, &damage);
        if (status == BATON_OK)
            return BATON_OK;
        json_decref(out->manifest);
        out->manifest = NULL;
        /* One from a later release is whole, and falling back would throw its steps away. */
        if (is_foreign || status == BATON_ENOMEM || baton_team_is_broken(team))
            return bt_fail(err, status, "%s", damage.message);
    }
}

static baton_status load_parts(const bt_checkpoint *checkpoint, int64_t *found, bt_engine *engine,
                               const bt_optimizer *optimizer, baton_error *err)
{
    const baton_model *model = engine->model;
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < count_parts(checkpoint); i++) {
        char path[PATH_MAX];
        status =
            bt_snapshot_load(found, part_path(path, checkpoint->path, i), engine, optimizer, err);
    }
    int kinds = 1;
    while (bt_optimizer_state_at(optimizer, kinds - 1).name)
        kinds++;
    for (int param = 0; status == BATON_OK && param < model->param_count; param++)
        if (model->params[param].trainable &&
            found[param] != kinds * bt_shape_elements(&model->params[param].shape))
            status = bt_fail_input(err,
                                   "%s: lacks the weights or the optimizer state of %s; it was "
                                   "made with another model or optimizer",
                                   checkpoint->path, model->params[param].name);
    return status;
}

static baton_status load_update_counts(const bt_checkpoint *checkpoint, const baton_model *model,
                                       const bt_optimizer *optimizer, baton_error *err)
{
    char path[PATH_MAX];
    bt_json_reader reader = {.file = bt_path_join(path, checkpoint->path, manifest_name),
                             .err = err};
    bt_json listed = bt_json_get(bt_json_root(&reader, checkpoint->manifest), "update_counts");
    int64_t *counts = bt_optimizer_update_counts(optimizer), step = checkpoint->progress.step;
    for (int param = 0; counts && param < model->param_count; param++)
        counts[param] = bt_json_int(bt_json_get(listed, model->params[param].name), 0, step, step);
    return reader.status;
}

static baton_status set_aside_newer(const char *folder, int64_t step, baton_error *err)
{
    baton_status status = BATON_OK;
    for (int64_t newer = newest_before(folder, INT64_MAX); status == BATON_OK && newer > step;
         newer = newest_before(folder, newer)) {
        char from[PATH_MAX], to[PATH_MAX];
        status = bt_remove_tree(step_path(to, folder, newer, "damaged-"), err);
        if (status == BATON_OK)
            status = bt_rename(step_path(from, folder, newer, ""), to, err);
    }
    return status;
}

baton_status bt_checkpoint_load(const bt_checkpoint *checkpoint, const char *folder,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err)
{
    baton_team *team = engine->team;
    int64_t *found = calloc((size_t)engine->model->param_count + 1, sizeof *found);
    baton_status status =
        found ? load_parts(checkpoint, found, engine, optimizer, err) : bt_fail_memory(err);
    free(found);
    if (status == BATON_OK)
        status = load_update_counts(checkpoint, engine->model, optimizer, err);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK && team->rank == 0)
        status = set_aside_newer(folder, checkpoint->progress.step, err);
    return baton_team_agree(team, status, err);
}
