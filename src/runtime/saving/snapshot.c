#include "runtime/saving/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "runtime/engine_state.h"

enum { WEIGHTS = -1 }; /* in place of the index of an optimizer state */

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

/* Adds a span to the last extent, or else begins one. */
static void add_span(bt_snapshot *snapshot, bt_arena *arena, int kind, const bt_param_span *span,
                     const float *values)
{
    bt_extent *last = snapshot->count ? &snapshot->extents[snapshot->count - 1] : NULL;
    if (!last || last->kind != kind || last->param != span->param || last->end != span->first) {
        last = BT_PUSH(arena, snapshot->extents, snapshot->count);
        if (!last)
            return;
        *last = (bt_extent){kind, span->param, span->first, 0};
    }
    last->end = span->first + span->count;
    struct bt_snapshot_span *added = BT_PUSH(arena, snapshot->spans, snapshot->span_count);
    if (added)
        *added = (struct bt_snapshot_span){values, span->count, snapshot->count - 1};
}

static bt_stored_tensor describe(bt_extent part, const baton_model *model,
                                 const bt_optimizer *optimizer, bt_arena *arena)
{
    const bt_param *param = &model->params[part.param];
    bt_tensor_shape shape = param->shape;
    char range[48] = "";
    if (part.end - part.first < bt_shape_elements(&shape)) {
        shape = (bt_tensor_shape){BT_FLOAT32, .rank = 1, .dims = {part.end - part.first}};
        bt_format(range, sizeof range, "[%" PRId64 ":%" PRId64 "]", part.first, part.end);
    }
    return bt_stored_like(
        bt_arena_printf(arena, "%s/%s%s", kind_name(optimizer, part.kind), param->name, range),
        &shape);
}

void bt_snapshot_take(bt_snapshot *out, bt_engine *engine, const bt_optimizer *optimizer,
                      bt_arena *arena)
{
    const bt_shards *shards = &engine->shards;
    *out = (bt_snapshot){0};
    for (int kind = WEIGHTS; kind_name(optimizer, kind); kind++)
        for (const bt_param_span *span = shards->spans; span < shards->spans + shards->span_count;
             span++)
            if (engine->model->params[span->param].trainable &&
                shards->buckets[span->bucket].owner == engine->team->rank)
                add_span(out, arena, kind, span, locate(engine, optimizer, kind, span));
    out->tensors = BT_NEW(arena, bt_stored_tensor, out->count);
    for (int i = 0; out->tensors && i < out->count; i++)
        out->tensors[i] = describe(out->extents[i], engine->model, optimizer, arena);
}

baton_status bt_snapshot_write(bt_safetensors_writer *writer, uint64_t *checksum,
                               const bt_snapshot *snapshot, const char *path,
                               const bt_background *background, baton_error *err)
{
    json_t *metadata = json_pack("{s:s, s:s}", "format", "baton-checkpoint-part", "version", "1");
    baton_status status = metadata ? bt_safetensors_begin(writer, path, snapshot->tensors,
                                                          snapshot->count, metadata, err)
                                   : bt_fail_memory(err);
    json_decref(metadata);
    *checksum = 0;
    if (status != BATON_OK)
        return status;
    int64_t unreleased = 0;
    for (int i = 0, s = 0; i < snapshot->count; i++) {
        uint64_t hash = bt_hash_text(0, snapshot->tensors[i].name);
        for (; s < snapshot->span_count && snapshot->spans[s].extent == i; s++) {
            const struct bt_snapshot_span *span = &snapshot->spans[s];
            hash = hash_values(hash, span->values, span->count);
            status = bt_safetensors_append(writer, span->values, span->count, err);
            if (status != BATON_OK)
                return bt_safetensors_end(writer, status, err);
            bt_transport_poll(background->team->transport);
            unreleased += span->count * (int64_t)sizeof(float);
            /* A slow disk can hold that up, which the training must not wait for. */
            if (unreleased >= BT_RELEASE_BYTES && !background->is_reclaimed) {
                bt_release_file(writer->output.fd);
                unreleased = 0;
            }
        }
        *checksum += hash;
    }
    return BATON_OK;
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
static bool parse_extent(bt_extent *out, const bt_stored_tensor *tensor, const baton_model *model,
                         const bt_optimizer *optimizer)
{
    char text[1024], *name = text;
    bt_format(text, sizeof text, "%s", tensor->name);
    const char *kind = strsep(&name, "/");
    if (!name)
        return false;
    *out = (bt_extent){WEIGHTS, bt_names_find(&model->param_names, name), 0, tensor->count};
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

baton_status bt_snapshot_list(bt_extent *out, const bt_safetensors *file, const baton_model *model,
                              const bt_optimizer *optimizer, baton_error *err)
{
    for (int i = 0; i < file->tensor_count; i++)
        if (!parse_extent(&out[i], &file->tensors[i], model, optimizer))
            return bt_fail_input(err, "%s: %s fits no trainable parameter of %s", file->path,
                                 file->tensors[i].name, model->source);
    return BATON_OK;
}

baton_status bt_snapshot_load(int64_t *found, const bt_snapshot_source *source, bt_engine *engine,
                              const bt_optimizer *optimizer, baton_error *err)
{
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < source->count; i++) {
        bt_extent part = source->extents[i];
        const bt_param_place *place = &engine->shards.params[part.param];
        if (!kind_name(optimizer, part.kind))
            continue;
        found[part.param] += part.end - part.first;
        for (int s = 0; status == BATON_OK && s < place->span_count; s++) {
            const bt_param_span *span = &engine->shards.spans[place->first_span + s];
            int64_t from = BT_MAX(part.first, span->first);
            int64_t to = BT_MIN(part.end, span->first + span->count);
            float *values = from < to ? locate(engine, optimizer, part.kind, span) : NULL;
            if (values)
                status = source->read(source->context, i, from - part.first, to - from,
                                      values + (from - span->first), err);
        }
        bt_transport_poll(engine->team->transport);
    }
    return status;
}
