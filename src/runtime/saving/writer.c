#include "runtime/saving/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "runtime/engine_state.h"
#include "runtime/saving/mirror.h"

static baton_status write_parts(bt_checkpoint_writer *writer, bt_background *background,
                                const char *unfinished, baton_error *err)
{
    baton_team *team = writer->stores->team;
    char path[PATH_MAX];
    bt_safetensors_writer file;
    baton_status status = writer->stores->is_keeper ? bt_remove_tree(unfinished, err) : BATON_OK;
    if (status == BATON_OK && writer->stores->is_keeper)
        status = bt_make_folders(unfinished, err);
    status = baton_team_agree(team, status, err);
    if (status != BATON_OK)
        return status;
    status = bt_snapshot_write(&file, &writer->checksums[team->rank], &writer->snapshot,
                               bt_part_path(path, unfinished, team->rank), background, err);
    bt_background_give_back(background);
    if (status == BATON_OK)
        status = bt_safetensors_end(&file, status, err);
    status = baton_team_agree(team, status, err);
    return status == BATON_OK ? bt_team_gather(team, writer->checksums, sizeof(uint64_t), err)
                              : status;
}

static baton_status sync_logs(const bt_checkpoint_writer *writer, baton_error *err)
{
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < writer->log_count; i++) {
        const bt_log_extent *log = &writer->logs[i];
        int fd = log->bytes > 0 ? open(log->path, O_WRONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && fsync(fd) != 0 && errno != EINVAL)
            status = bt_fail_errno(err, BATON_ESYSTEM, log->path, "write");
        if (fd >= 0)
            close(fd);
    }
    return status;
}

/* Moves `*part` on to the store's next one, and names it. NULL if there is no more. */
static const char *next_part(char out[PATH_MAX], int *part, const bt_stores *stores, int store,
                             const char *checkpoint)
{
    while (++*part < stores->team->size)
        if (stores->of_rank[*part] == store)
            return bt_part_path(out, checkpoint, *part);
    return NULL;
}

static void copy_parts(bt_copier *copier, const bt_stores *stores, const char *checkpoint)
{
    int next = (stores->own + 1) % stores->count;
    int previous = (stores->own + stores->count - 1) % stores->count;
    for (int going = -1, coming = -1;;) {
        char paths[2][PATH_MAX];
        const char *sent = next_part(paths[0], &going, stores, stores->own, checkpoint);
        const char *received = next_part(paths[1], &coming, stores, previous, checkpoint);
        if (!sent && !received)
            return;
        bt_copy_around(copier, stores->keepers[next], sent, stores->keepers[previous], received);
    }
}

static baton_status make_copies(const bt_checkpoint_writer *writer, const char *unfinished,
                                baton_error *err)
{
    const bt_stores *stores = writer->stores;
    bt_copier copier;
    baton_status status = bt_copier_begin(&copier, stores->team, err);
    if (status != BATON_OK)
        return status;
    if (stores->is_keeper)
        copy_parts(&copier, stores, unfinished);
    for (int i = 0; i < writer->log_count; i++)
        bt_mirror_growth(&copier, stores, writer->logs[i].path, writer->logs[i].bytes);
    return bt_copier_end(&copier);
}

/* No store renames before all are ready to. So if one has, the checkpoint is whole. */
static baton_status commit(const bt_checkpoint_writer *writer, const char *unfinished,
                           baton_error *err)
{
    baton_team *team = writer->stores->team;
    char path[PATH_MAX];
    baton_status status = sync_logs(writer, err);
    if (status == BATON_OK && writer->stores->is_keeper)
        status =
            bt_manifest_write(unfinished, writer->manifest, writer->checksums, team->size, err);
    status = baton_team_agree(team, status, err);
    if (status != BATON_OK)
        return status;
    if (writer->stores->is_keeper)
        status = bt_rename(unfinished, bt_step_path(path, writer->folder, writer->step, ""), err);
    return baton_team_agree(team, status, err);
}

static baton_status remove_old(const bt_checkpoint_writer *writer, baton_error *err)
{
    baton_status status = BATON_OK;
    int keep = writer->keep;
    for (int64_t step = bt_newest_step_before(writer->folder, INT64_MAX); step != BT_NO_STEP;
         step = bt_newest_step_before(writer->folder, step))
        if (keep-- <= 0 && step != writer->best_step &&
            bt_remove_step(writer->folder, step, err) != BATON_OK)
            status = BATON_ESYSTEM;
    return status;
}

static baton_status write_checkpoint(bt_background *background, void *context, baton_error *err)
{
    bt_checkpoint_writer *writer = context;
    const bt_stores *stores = writer->stores;
    char unfinished[PATH_MAX], path[PATH_MAX];
    bt_unfinished_path(unfinished, writer->folder, writer->step);
    baton_status status = write_parts(writer, background, unfinished, err);
    if (status == BATON_OK && stores->count > 1)
        status = make_copies(writer, unfinished, err);
    if (status == BATON_OK)
        status = commit(writer, unfinished, err);
    baton_status removed =
        status == BATON_OK && stores->is_keeper ? remove_old(writer, &writer->warning) : BATON_OK;
    /* Another store may have renamed its share, which is whole only with this one. And a rank that
     * has lost the others may have been given up, and its folder be a new job's. */
    bool may_be_needed =
        baton_team_is_broken(stores->team) ||
        (stores->count > 1 && bt_path_exists(bt_path_join(path, unfinished, BT_MANIFEST_FILE)));
    if (stores->is_keeper && !may_be_needed)
        bt_remove_tree(bt_path_join(path, writer->folder, BT_UNFINISHED_FOLDER), NULL);
    if (status == BATON_OK)
        baton_team_agree(stores->team, removed, &writer->warning);
    return status;
}

baton_status bt_checkpoint_writer_start(bt_checkpoint_writer *writer, bt_background *background,
                                        const bt_progress *progress, bt_engine *engine,
                                        const bt_optimizer *optimizer, baton_error *err)
{
    baton_team *team = engine->team;
    writer->step = progress->step;
    writer->best_step = progress->best.step;
    writer->manifest = bt_manifest_create(progress, engine->model, optimizer);
    writer->checksums = BT_NEW(&writer->arena, uint64_t, team->size);
    bt_snapshot_take(&writer->snapshot, engine, optimizer, &writer->arena);
    baton_status status = baton_team_agree(
        team, writer->manifest && !writer->arena.failed ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK)
        bt_background_start(background, team, write_checkpoint, writer);
    return status;
}

void bt_checkpoint_writer_free(bt_checkpoint_writer *writer)
{
    json_decref(writer->manifest);
    bt_arena_free(&writer->arena);
    *writer = (bt_checkpoint_writer){0};
}
