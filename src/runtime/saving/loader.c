#include "runtime/saving/loader.h"

#include "runtime/engine_state.h"
#include "runtime/saving/copier.h"
#include "runtime/saving/snapshot.h"

/* Values in one reply: a bucket's worth, so that a span seldom takes two. */
enum { MOST_VALUES = 1 << 18 };

/* One with no values ends a rank's requests. */
typedef struct {
    int64_t tensor, first, count;
} request;

/* The first failure sticks, but the rank goes on with its share of the messages. */
typedef struct {
    const bt_checkpoint *checkpoint;
    const bt_stores *stores;
    bt_engine *engine;
    const bt_optimizer *optimizer;
    int64_t *found; /* by parameter */
    float *reply;
    int server; /* of the part that is being read */
    baton_status status;
    baton_error *err;
} loading;

static baton_status read_here(void *context, int tensor, int64_t first, int64_t count, float *out,
                              baton_error *err)
{
    const bt_safetensors *file = context;
    return bt_safetensors_read(file, &file->tensors[tensor], first, count, BT_FLOAT32, out, err);
}

static baton_status read_there(void *context, int tensor, int64_t first, int64_t count, float *out,
                               baton_error *err)
{
    const loading *job = context;
    baton_team *team = job->stores->team;
    baton_status status = BATON_OK;
    for (int64_t at = 0; status == BATON_OK && at < count; at += MOST_VALUES) {
        request asked = {tensor, first + at, BT_MIN(count - at, (int64_t)MOST_VALUES)};
        status = bt_team_send(team, job->server, &asked, sizeof asked, err);
        if (status == BATON_OK)
            status = bt_team_receive(team, job->server, out + at, (size_t)asked.count * sizeof *out,
                                     err);
    }
    return status;
}

static void serve(loading *job, bt_safetensors *file, int client)
{
    baton_team *team = job->stores->team;
    for (request asked;
         bt_team_receive(team, client, &asked, sizeof asked, NULL) == BATON_OK && asked.count;) {
        if (job->status == BATON_OK)
            job->status =
                read_here(file, (int)asked.tensor, asked.first, asked.count, job->reply, job->err);
        bt_team_send(team, client, job->reply, (size_t)asked.count * sizeof(float), NULL);
    }
}

/* Leaves the source empty after a failure. */
static void open_part(bt_safetensors **file, bt_snapshot_source *source, loading *job, int part,
                      bt_arena *arena)
{
    char path[PATH_MAX];
    if (job->status == BATON_OK)
        job->status = bt_safetensors_open(file, bt_part_path(path, job->checkpoint->own_path, part),
                                          job->err);
    if (job->status != BATON_OK)
        return;
    bt_extent *extents = BT_NEW(arena, bt_extent, (*file)->tensor_count);
    job->status =
        extents ? bt_snapshot_list(extents, *file, job->engine->model, job->optimizer, job->err)
                : bt_fail_memory(job->err);
    if (job->status == BATON_OK)
        *source = (bt_snapshot_source){extents, (*file)->tensor_count, read_here, *file};
}

/* Tells all ranks what the server's file holds. Returns whether all have heard. */
static bool share_extents(bt_snapshot_source *source, loading *job, bt_buffer *room)
{
    baton_team *team = job->stores->team;
    if (team->rank == job->server && source->count)
        bt_buffer_append(room, source->extents, (size_t)source->count * sizeof(bt_extent));
    baton_status status = bt_share_buffer(team, room, job->server, job->err);
    if (status != BATON_OK)
        job->status = status;
    else if (!source->read)
        *source = (bt_snapshot_source){(bt_extent *)room->data,
                                       (int)(room->length / sizeof(bt_extent)), read_there, job};
    return status == BATON_OK;
}

static void load_part(loading *job, int part)
{
    const bt_stores *stores = job->stores;
    baton_team *team = stores->team;
    const bool *has_part = bt_stores_with_part(job->checkpoint, stores, part);
    bool is_served = memchr(has_part, false, (size_t)stores->count);
    int store = part % stores->count;
    while (!has_part[store])
        store = (store + 1) % stores->count;
    job->server = stores->keepers[store];

    bt_arena arena = {0};
    bt_buffer room = {0};
    bt_safetensors *file = NULL;
    bt_snapshot_source source = {0};
    if (has_part[stores->own])
        open_part(&file, &source, job, part, &arena);
    is_served = is_served && share_extents(&source, job, &room);
    for (int rank = 0; is_served && team->rank == job->server && rank < team->size; rank++)
        if (!has_part[stores->of_rank[rank]])
            serve(job, file, rank);
    if (job->status == BATON_OK)
        job->status = bt_snapshot_load(job->found, &source, job->engine, job->optimizer, job->err);
    if (is_served && !has_part[stores->own])
        bt_team_send(team, job->server, &(request){0}, sizeof(request), NULL);
    bt_safetensors_close(file);
    bt_buffer_free(&room);
    bt_arena_free(&arena);
}

static baton_status check_found(const loading *job, baton_error *err)
{
    const baton_model *model = job->engine->model;
    int kinds = 1;
    while (bt_optimizer_state_at(job->optimizer, kinds - 1).name)
        kinds++;
    for (int param = 0; param < model->param_count; param++)
        if (model->params[param].trainable &&
            job->found[param] != kinds * bt_shape_elements(&model->params[param].shape))
            return bt_fail_input(err,
                                 "%s: lacks the weights or the optimizer state of %s; it was made "
                                 "with another model or optimizer",
                                 job->checkpoint->path, model->params[param].name);
    return BATON_OK;
}

baton_status bt_checkpoint_load(const bt_checkpoint *checkpoint, const bt_stores *stores,
                                bt_engine *engine, const bt_optimizer *optimizer, baton_error *err)
{
    baton_team *team = stores->team;
    bt_arena arena = {0};
    loading job = {checkpoint,
                   stores,
                   engine,
                   optimizer,
                   BT_NEW(&arena, int64_t, engine->model->param_count),
                   BT_NEW(&arena, float, stores->count > 1 ? MOST_VALUES : 0),
                   .err = err};
    baton_status status =
        baton_team_agree(team, arena.failed ? bt_fail_memory(err) : BATON_OK, err);
    for (int part = 0; status == BATON_OK && part < bt_manifest_parts(checkpoint->manifest); part++)
        load_part(&job, part);
    if (status == BATON_OK)
        status = baton_team_agree(team, job.status, err);
    if (status == BATON_OK)
        status = check_found(&job, err);
    if (status == BATON_OK)
        status = bt_manifest_load_counts(checkpoint->manifest, checkpoint->path, engine->model,
                                         optimizer, err);
    bt_arena_free(&arena);
    return status;
}
