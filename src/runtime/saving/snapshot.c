#include "runtime/saving/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "runtime/engine_state.h"

enum { WEIGHTS = -1 }; /* in place of the index of an optimizer state */

/* The elements `first` to `end - 1` of one kind of one parameter. */
typedef struct {
    int kind, param;
    int64_t first, end;
} extent;

static const char *kind_name(const bt_optimizer *optimizer, int kind)
{
    return kind == WEIGHTS ? "weights" : bt_optimizer_state_at(optimizer, kind).name;
}

/* Where this rank keeps a span; NULL if it does not. */
static float *locate(bt_engine *engine, const bt_optimizer *optimizer, int kind,
                     const bt_param_span *span)
{
    float *weights = bt_engine_local(engine, span->param, BT_WEIGHTS);
    if (kind == WEIGHTS)
        return weights ? weights + span->first : NULL;
    if (engine->shards.buckets[span->bucket].owner != engine->team->rank)
        return NULL;
    return bt_optimizer_state_at(optimizer, kind).values + span->state_at;
}

/* In fixed blocks, so that it does not matter how the values are handed over. */
static uint64_t hash_values(uint64_t hash, const float *values, int64_t count)
{
    for (int64_t at = 0; at < count; at += BT_SHARD_BLOCK)
        hash = bt_hash(hash, values + at,
                       (size_t)BT_MIN(count - at, (int64_t)BT_SHARD_BLOCK) * sizeof(float));
    return hash;
}

typedef struct {
    bt_arena arena;
    extent *extents;
    bt_stored_tensor *tensors;
    int count;
} contents;

static void list_owned(contents *list, const bt_engine *engine, int kind)
{
    const bt_shards *shards = &engine->shards;
    for (const bt_param_span *span = shards->spans; span < shards->spans + shards->span_count;
         span++) {
        if (!engine->model->params[span->param].trainable ||
            shards->buckets[span->bucket].owner != engine->team->rank)
            continue;
        extent *last = list->count ? &list->extents[list->count - 1] : NULL;
        if (!last || last->kind != kind || last->param != span->param || last->end != span->first) {
            last = BT_PUSH(&list->arena, list->extents, list->count);
            if (!last)
                return;
            *last = (extent){kind, span->param, span->first, 0};
        }
        last->end = span->first + span->count;
    }
}

static bool list_contents(contents *list, const bt_engine *engine, const bt_optimizer *optimizer)
{
    for (int kind = WEIGHTS; kind_name(optimizer, kind); kind++)
        list_owned(list, engine, kind);
    list->tensors = BT_NEW(&list->arena, bt_stored_tensor, list->count);
    for (int i = 0; list->tensors && i < list->count; i++) {
        extent part = list->extents[i];
        const bt_param *param = &engine->model->params[part.param];
        bt_tensor_shape shape = param->shape;
        char range[48] = "";
        if (part.end - part.first < bt_shape_elements(&shape)) {
            shape = (bt_tensor_shape){BT_FLOAT32, .rank = 1, .dims = {part.end - part.first}};
            bt_format(range, sizeof range, "[%" PRId64 ":%" PRId64 "]", part.first, part.end);
        }
        list->tensors[i] =
            bt_stored_like(bt_arena_printf(&list->arena, "%s/%s%s", kind_name(optimizer, part.kind),
                                           param->name, range),
                           &shape);
    }
    return !list->arena.failed;
}

static baton_status write_extent(uint64_t *hash, bt_safetensors_writer *writer, extent part,
                                 bt_engine *engine, const bt_optimizer *optimizer, baton_error *err)
{
    const bt_param_place *place = &engine->shards.params[part.param];
    baton_status status = BATON_OK;
    for (int s = 0; status == BATON_OK && s < place->span_count; s++) {
        const bt_param_span *span = &engine->shards.spans[place->first_span + s];
        if (span->first < part.first || span->first >= part.end)
            continue;
        const float *values = locate(engine, optimizer, part.kind, span);
        *hash = hash_values(*hash, values, span->count);
        status = bt_safetensors_append(writer, values, span->count, err);
        bt_transport_poll(engine->team->transport);
    }
    return status;
}

baton_status bt_snapshot_write(uint64_t *checksum, const char *path, bt_engine *engine,
                               const bt_optimizer *optimizer, baton_error *err)
{
    contents list = {0};
    bt_safetensors_writer writer;
    json_t *metadata = json_pack("{s:s, s:s}", "format", "baton-checkpoint-part", "version", "1");
    baton_status status =
        metadata && list_contents(&list, engine, optimizer)
            ? bt_safetensors_begin(&writer, path, list.tensors, list.count, metadata, err)
            : bt_fail_memory(err);
    *checksum = 0;
    if (status == BATON_OK) {
        for (int i = 0; status == BATON_OK && i < list.count; i++) {
            uint64_t hash = bt_hash_text(0, list.tensors[i].name);
            status = write_extent(&hash, &writer, list.extents[i], engine, optimizer, err);
            *checksum += hash;
        }
        status = bt_safetensors_end(&writer, status, err);
    }
    json_decref(metadata);
    bt_arena_free(&list.arena);
    return status;
}

baton_status bt_snapshot_verify(const char *path, uint64_t checksum, baton_error *err)
{
    enum { CHUNK = 64 * BT_SHARD_BLOCK }; /* 1 MiB a read; any multiple of the block will do */
    bt_safetensors *file = NULL;
    float *values = malloc(CHUNK * sizeof *values);
    baton_status status = values ? bt_safetensors_open(&file, path, err) : bt_fail_memory(err);
    for (int i = 0; status == BATON_OK && i < file->tensor_count; i++) {
        const bt_stored_tensor *tensor = &file->tensors[i];
        uint64_t hash = bt_hash_text(0, tensor->name);
        for (int64_t at = 0; status == BATON_OK && at < tensor->count; at += CHUNK) {
            int64_t count = BT_MIN(tensor->count - at, (int64_t)CHUNK);
            status = bt_safetensors_read(file, tensor, at, count, BT_FLOAT32, values, err);
            hash = hash_values(hash, values, count);
        }
        checksum -= hash;
    }
    if (status == BATON_OK && checksum != 0)
        status = bt_fail_input(err, "%s: its checksum is wrong", path);
    bt_safetensors_close(file);
    free(values);
    return status;
}

/* `kind` is left without a name for state that this optimizer does not keep. */
static bool parse_extent(extent *out, const bt_stored_tensor *tensor, const baton_model *model,
                         const bt_optimizer *optimizer)
{
    char text[1024], *name = text;
    bt_format(text, sizeof text, "%s", tensor->name);
    const char *kind = strsep(&name, "/");
    if (!name)
        return false;
    *out = (extent){WEIGHTS, bt_names_find(&model->param_names, name), 0, tensor->count};
    while (kind_name(optimizer, out->kind) && strcmp(kind_name(optimizer, out->kind), kind) != 0)
        out->kind++;
    char *range = out->param < 0 ? strrchr(name, '[') : NULL;
    if (range) {
        *range = '\0';
        out->param = bt_names_find(&model->param_names, name);
        out->first = strtoll(range + 1, NULL, 10);
    }
    if (out->param < 0 || !model->params[out->param].trainable || out->first < 0 ||
        out->first > bt_shape_elements(&model->params[out->param].shape) - tensor->count)
        return false;
    out->end = out->first + tensor->count;
    return true;
}

static baton_status load_extent(const bt_safetensors *file, const bt_stored_tensor *tensor,
                                extent part, bt_engine *engine, const bt_optimizer *optimizer,
                                baton_error *err)
{
    const bt_param_place *place = &engine->shards.params[part.param];
    baton_status status = BATON_OK;
    for (int s = 0; status == BATON_OK && s < place->span_count; s++) {
        const bt_param_span *span = &engine->shards.spans[place->first_span + s];
        int64_t from = BT_MAX(part.first, span->first);
        int64_t to = BT_MIN(part.end, span->first + span->count);
        float *values = from < to ? locate(engine, optimizer, part.kind, span) : NULL;
        if (values)
            status = bt_safetensors_read(file, tensor, from - part.first, to - from, BT_FLOAT32,
                                         values + (from - span->first), err);
    }
    return status;
}

baton_status bt_snapshot_load(int64_t *found, const char *path, bt_engine *engine,
                              const bt_optimizer *optimizer, baton_error *err)
{
    bt_safetensors *file;
    baton_status status = bt_safetensors_open(&file, path, err);
    for (int i = 0; status == BATON_OK && i < file->tensor_count; i++) {
        const bt_stored_tensor *tensor = &file->tensors[i];
        extent part;
        if (!parse_extent(&part, tensor, engine->model, optimizer)) {
            status = bt_fail_input(err, "%s: %s fits no trainable parameter of %s", path,
                                   tensor->name, engine->model->source);
        } else if (kind_name(optimizer, part.kind)) {
            found[part.param] += tensor->count;
            status = load_extent(file, tensor, part, engine, optimizer, err);
        }
        bt_transport_poll(engine->team->transport);
    }
    bt_safetensors_close(file);
    return status;
}
