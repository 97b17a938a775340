#include "runtime/saving/repair.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"
#include "runtime/saving/copier.h"

static baton_status set_aside(const char *folder, int64_t step, baton_error *err)
{
    char from[PATH_MAX], to[PATH_MAX];
    json_t *manifest;
    bt_manifest_read(&manifest, &(bool){false}, bt_step_path(from, folder, step, ""), step, NULL);
    bool has_parts_elsewhere = manifest && bt_manifest_progress(manifest).run;
    json_decref(manifest);
    bt_step_path(to, folder, step, has_parts_elsewhere ? "incomplete-" : "damaged-");
    baton_status status = bt_remove_tree(to, err);
    return status == BATON_OK ? bt_rename(from, to, err) : status;
}

static baton_status clear_store(const bt_checkpoint *checkpoint, int store, const char *folder,
                                baton_error *err)
{
    char path[PATH_MAX];
    int64_t step = checkpoint->manifest ? checkpoint->progress.step : INT64_MAX;
    baton_status status = BATON_OK;
    for (int64_t later = bt_newest_step_before(folder, INT64_MAX);
         status == BATON_OK && later > step; later = bt_newest_step_before(folder, later))
        status = set_aside(folder, later, err);
    if (status == BATON_OK && checkpoint->manifest && checkpoint->has_manifest[store] &&
        strcmp(checkpoint->own_path, checkpoint->path) != 0)
        status = bt_rename(checkpoint->own_path, checkpoint->path, err);
    if (status == BATON_OK)
        status = bt_remove_tree(bt_path_join(path, folder, BT_UNFINISHED_FOLDER), err);
    return status;
}

baton_status bt_checkpoint_clear_later(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                       const char *folder, baton_error *err)
{
    return baton_team_agree(
        stores->team,
        stores->is_keeper ? clear_store(checkpoint, stores->own, folder, err) : BATON_OK, err);
}

static int first_of(const bool *flags)
{
    int index = 0;
    while (!flags[index])
        index++;
    return index;
}

/* It takes the place of what another attempt left of that step. */
static void copy_manifest(bt_copier *copier, const bt_checkpoint *checkpoint,
                          const bt_stores *stores, const char *folder, int *ranks)
{
    char unfinished[PATH_MAX], path[PATH_MAX];
    int64_t step = checkpoint->progress.step;
    int count = 0;
    ranks[count++] = stores->keepers[first_of(checkpoint->has_manifest)];
    for (int store = 0; store < stores->count; store++)
        if (!checkpoint->has_manifest[store])
            ranks[count++] = stores->keepers[store];
    bool has_it = checkpoint->has_manifest[stores->own];
    bt_unfinished_path(unfinished, folder, step);
    bt_path_join(path, has_it ? checkpoint->path : unfinished, BT_MANIFEST_FILE);
    if (!bt_copy_along(copier, ranks, count, path, BT_WHOLE_FILE) || has_it)
        return;
    if (bt_path_exists(checkpoint->path))
        copier->status = bt_remove_step(folder, step, copier->err);
    if (copier->status == BATON_OK)
        copier->status = bt_rename(unfinished, checkpoint->path, copier->err);
    bt_remove_tree(bt_path_join(path, folder, BT_UNFINISHED_FOLDER), NULL);
}

/* A part's second copy goes to the store that has the fewest. */
static void copy_parts(bt_copier *copier, const bt_checkpoint *checkpoint, const bt_stores *stores,
                       int *held)
{
    int parts = bt_manifest_parts(checkpoint->manifest);
    for (int part = 0; part < parts; part++)
        for (int store = 0; store < stores->count; store++)
            held[store] += bt_stores_with_part(checkpoint, stores, part)[store];
    for (int part = 0; part < parts; part++) {
        char path[PATH_MAX];
        const bool *has_part = bt_stores_with_part(checkpoint, stores, part);
        int copies = 0, target = -1;
        for (int store = 0; store < stores->count; store++) {
            copies += has_part[store];
            if (!has_part[store] && (target < 0 || held[store] < held[target]))
                target = store;
        }
        if (copies >= BT_COPIES || target < 0)
            continue;
        held[target]++;
        const int ranks[] = {stores->keepers[first_of(has_part)], stores->keepers[target]};
        bt_copy_along(copier, ranks, BT_COUNT(ranks), bt_part_path(path, checkpoint->path, part),
                      BT_WHOLE_FILE);
    }
}

baton_status bt_checkpoint_restore_copies(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                          const char *folder, baton_error *err)
{
    bt_copier copier;
    int *room = calloc(2 * (size_t)stores->count, sizeof *room);
    baton_status status =
        baton_team_agree(stores->team, room ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK)
        status = bt_copier_begin(&copier, stores->team, err);
    if (status == BATON_OK && room) {
        copy_manifest(&copier, checkpoint, stores, folder, room);
        status = bt_copier_end(&copier);
    }
    if (status == BATON_OK)
        status = bt_copier_begin(&copier, stores->team, err);
    if (status == BATON_OK && room) {
        copy_parts(&copier, checkpoint, stores, room + stores->count);
        status = bt_copier_end(&copier);
    }
    free(room);
    return status;
}
