#include "runtime/saving/manifest.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

static const char format[] = "baton-checkpoint";
enum { PLAIN_VERSION = 1, VERSION_WITH_UPDATE_COUNTS = 2 };
enum { LARGEST_MANIFEST = 64 << 20 };

const char *bt_step_path(char out[PATH_MAX], const char *folder, int64_t step, const char *mark)
{
    char name[64];
    bt_format(name, sizeof name, "%sstep-%08" PRId64, mark, step);
    return bt_path_join(out, folder, name);
}

/* A new name each time, since other hosts may remember what an old one stood for. */
const char *bt_unfinished_path(char out[PATH_MAX], const char *folder, int64_t step)
{
    char name[64];
    bt_format(name, sizeof name, BT_UNFINISHED_FOLDER "/%" PRId64, step);
    return bt_path_join(out, folder, name);
}

const char *bt_part_path(char out[PATH_MAX], const char *checkpoint, int part)
{
    char name[64];
    bt_format(name, sizeof name, "rank-%05d.safetensors", part);
    return bt_path_join(out, checkpoint, name);
}

int64_t bt_newest_step_before(const char *folder, int64_t limit)
{
    int64_t newest = BT_NO_STEP;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX];
        if (!bt_starts_with(entry->d_name, "step-"))
            continue;
        int64_t step = strtoll(entry->d_name + strlen("step-"), NULL, 10);
        if (step < limit && step > newest &&
            strcmp(bt_step_path(path, "", step, "") + 1, entry->d_name) == 0)
            newest = step;
    }
    if (listing)
        closedir(listing);
    return newest;
}

baton_status bt_remove_step(const char *folder, int64_t step, baton_error *err)
{
    char path[PATH_MAX], unfinished[PATH_MAX], renamed[PATH_MAX];
    bt_step_path(renamed, bt_path_join(unfinished, folder, BT_UNFINISHED_FOLDER), step, "old-");
    baton_status status = bt_make_folders(unfinished, err);
    if (status == BATON_OK)
        status = bt_rename(bt_step_path(path, folder, step, ""), renamed, err);
    return status == BATON_OK ? bt_remove_tree(renamed, err) : status;
}

static json_t *to_hex(uint64_t value)
{
    return json_sprintf("%016" PRIx64, value);
}

static uint64_t from_hex(const json_t *text)
{
    return json_is_string(text) ? strtoull(json_string_value(text), NULL, 16) : 0;
}

/* As one line of text; 0 if memory ran out. */
static uint64_t hash_json(const json_t *value)
{
    bt_buffer text = {0};
    bt_json_print(&text, value, 0);
    uint64_t hash = text.failed ? 0 : bt_hash_text(0, text.data);
    bt_buffer_free(&text);
    return hash;
}

/* Covers every other key. */
static json_t *checksum_of(const json_t *manifest)
{
    json_t *others = json_copy((json_t *)manifest);
    json_object_del(others, "checksum");
    uint64_t sum = hash_json(others);
    json_decref(others);
    return sum ? to_hex(sum) : NULL;
}

uint64_t bt_run_identity(const bt_progress *progress)
{
    return progress->run ? progress->run : hash_json(progress->settings);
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

json_t *bt_manifest_create(const bt_progress *progress, const baton_model *model,
                           const bt_optimizer *optimizer)
{
    json_t *counts = update_counts_to_json(model, optimizer, progress->step);
    if (!counts)
        return NULL;
    int version = json_object_size(counts) ? VERSION_WITH_UPDATE_COUNTS : PLAIN_VERSION;
    json_t *manifest =
        json_pack("{s:s, s:i, s:I, s:I, s:o, s:n}", "format", format, "version", version, "step",
                  (json_int_t)progress->step, "position", (json_int_t)progress->position,
                  "settings", json_deep_copy(progress->settings), "part_checksums");
    if (version == VERSION_WITH_UPDATE_COUNTS)
        bt_json_put(&manifest, "update_counts", json_incref(counts));
    json_decref(counts);
    if (progress->best.step || progress->best.stale)
        bt_json_put(&manifest, "best", bt_best_to_json(&progress->best));
    if (progress->run)
        bt_json_put(&manifest, "run", to_hex(progress->run));
    return manifest;
}

baton_status bt_manifest_write(const char *checkpoint, const json_t *manifest,
                               const uint64_t *checksums, int parts, baton_error *err)
{
    char path[PATH_MAX];
    json_t *whole = json_copy((json_t *)manifest), *sums = json_array();
    for (int part = 0; part < parts; part++)
        bt_json_push(&sums, to_hex(checksums[part]));
    bt_json_put(&whole, "part_checksums", sums);
    bt_json_put(&whole, "checksum", checksum_of(whole));
    baton_status status =
        bt_json_save(bt_path_join(path, checkpoint, BT_MANIFEST_FILE), whole, 2, err);
    json_decref(whole);
    return status;
}

static bt_progress read_progress(bt_json root, int64_t least_step, int64_t most_step)
{
    return (bt_progress){
        .step = bt_json_int(bt_json_need(root, "step"), least_step, most_step, 0),
        .position = bt_json_int(bt_json_need(root, "position"), 0, INT64_MAX / 2, 0),
        .settings = bt_json_need(root, "settings").value,
        .best = bt_best_from_json(bt_json_get(root, "best")),
        .run = from_hex(bt_json_get(root, "run").value),
    };
}

static baton_status check(json_t *manifest, bool *is_foreign, const char *path, int64_t step,
                          baton_error *err)
{
    json_t *sum = checksum_of(manifest);
    bool intact = json_equal(sum, json_object_get(manifest, "checksum"));
    json_decref(sum);
    if (!intact)
        return bt_fail_input(err, "%s: its checksum is wrong", path);
    bt_json_reader reader = {.file = path, .err = err};
    bt_json root = bt_json_root(&reader, manifest);
    bt_json_format(root, format, VERSION_WITH_UPDATE_COUNTS);
    *is_foreign = reader.status != BATON_OK;
    read_progress(root, step, step);
    return reader.status;
}

baton_status bt_manifest_read(json_t **out, bool *is_foreign, const char *checkpoint, int64_t step,
                              baton_error *err)
{
    char path[PATH_MAX];
    *is_foreign = false;
    baton_status status =
        bt_json_load(out, bt_path_join(path, checkpoint, BT_MANIFEST_FILE), LARGEST_MANIFEST, err);
    if (status == BATON_OK)
        status = check(*out, is_foreign, path, step, err);
    if (status != BATON_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

bt_progress bt_manifest_progress(json_t *manifest)
{
    bt_json_reader reader = {.file = BT_MANIFEST_FILE};
    return read_progress(bt_json_root(&reader, manifest), 0, INT64_MAX);
}

uint64_t bt_manifest_checksum(const json_t *manifest)
{
    return from_hex(json_object_get(manifest, "checksum"));
}

int bt_manifest_parts(const json_t *manifest)
{
    return (int)json_array_size(json_object_get(manifest, "part_checksums"));
}

uint64_t bt_manifest_part_checksum(const json_t *manifest, int part)
{
    return from_hex(json_array_get(json_object_get(manifest, "part_checksums"), (size_t)part));
}

baton_status bt_manifest_load_counts(json_t *manifest, const char *checkpoint,
                                     const baton_model *model, const bt_optimizer *optimizer,
                                     baton_error *err)
{
    char path[PATH_MAX];
    bt_json_reader reader = {.file = bt_path_join(path, checkpoint, BT_MANIFEST_FILE), .err = err};
    bt_json listed = bt_json_get(bt_json_root(&reader, manifest), "update_counts");
    int64_t *counts = bt_optimizer_update_counts(optimizer);
    int64_t step = bt_manifest_progress(manifest).step;
    for (int param = 0; counts && param < model->param_count; param++)
        counts[param] = bt_json_int(bt_json_get(listed, model->params[param].name), 0, step, step);
    return reader.status;
}
