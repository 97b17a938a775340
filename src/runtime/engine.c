#include "runtime/engine_state.h"

#include "base/common.h"
#include "model/files/save.h"
#include "runtime/outline.h"

static baton_status place(bt_engine *engine, const baton_plan *plan, baton_error *err)
{
    const baton_model *model = engine->model;
    baton_profile *outline;
    int *stage_of_node = BT_NEW(&engine->arena, int, model->node_count);
    if (!stage_of_node)
        return bt_fail_memory(err);
    baton_status status = bt_model_outline(&outline, model, &(int){1}, 1, err);
    if (status == BATON_OK)
        status = bt_plan_verify(plan, outline, engine->team->size, err);
    if (status == BATON_OK)
        status = bt_plan_locate(stage_of_node, plan, outline, engine->team->size, err);
    baton_profile_free(outline);
    if (engine->options.has_pairs) {
        engine->plan_in_samples = bt_plan_in_samples(plan);
        plan = &engine->plan_in_samples;
    }
    if (status == BATON_OK && (!bt_layer_placement_create(&engine->placement, model, plan,
                                                          stage_of_node, &engine->arena) ||
                               !bt_shards_create(&engine->shards, &engine->placement,
                                                 engine->team->rank, &engine->arena)))
        return bt_fail_memory(err);
    return status;
}

static baton_status reserve_gradients(bt_engine *engine, baton_error *err)
{
    const bt_shards *shards = &engine->shards;
    baton_status status = bt_pages_create(
        &engine->gradients, (size_t)shards->gradient_elements * sizeof(float), "gradients", err);
    if (status != BATON_OK)
        return status;
    engine->reduction = bt_flow_create(BT_FLOW_REDUCE, shards, engine->team, engine->gradients.data,
                                       engine->model->precision, &engine->arena);
    engine->gathering = bt_flow_create(BT_FLOW_GATHER, shards, engine->team, engine->weights.data,
                                       engine->model->precision, &engine->arena);
    return engine->reduction && engine->gathering ? BATON_OK : bt_fail_memory(err);
}

baton_status bt_engine_create(bt_engine **out, baton_team *team, const baton_model *model,
                              const baton_plan *plan, const bt_engine_options *options,
                              baton_error *err)
{
    bt_arena arena = {0};
    bt_engine *engine = BT_NEW(&arena, bt_engine, 1);
    baton_status status = engine ? BATON_OK : bt_fail_memory(err);
    if (status == BATON_OK) {
        *engine = (bt_engine){.arena = arena, .team = team, .model = model, .options = *options};
        status = place(engine, plan, err);
    }
    if (status == BATON_OK)
        status = bt_engine_load_weights(engine, err);
    if (status == BATON_OK && options->with_gradients && !options->is_hollow)
        status = reserve_gradients(engine, err);
    status = baton_team_agree(team, status, err);
    *out = status == BATON_OK ? engine : NULL;
    if (status != BATON_OK)
        bt_engine_free(engine);
    return status;
}

baton_status bt_engine_finish_hollow(bt_engine *engine, baton_error *err)
{
    bt_pages_join(&engine->weights);
    return baton_team_agree(engine->team, reserve_gradients(engine, err), err);
}

void bt_engine_keep_weights_only(bt_engine *engine)
{
    bt_routines_free(engine->routines);
    engine->routines = NULL;
    bt_pages_free(&engine->shared_pool);
    bt_pages_free(&engine->gradients);
}

void bt_engine_free(bt_engine *engine)
{
    if (!engine)
        return;
    bt_engine_keep_weights_only(engine);
    bt_pages_free(&engine->weights);
    bt_arena_free(&engine->arena);
}

static const bt_group *group_of(const bt_engine *engine, int param)
{
    return &engine->shards.groups[engine->shards.params[param].group];
}

void *bt_engine_local(bt_engine *engine, int param, bt_param_part part)
{
    const bt_group *group = group_of(engine, param);
    if (group->own_terms == 0)
        return NULL;
    if (part == BT_WEIGHTS)
        return engine->held[param].data;
    return group->trainable && engine->gradients.data ? bt_engine_term(engine, param, 0) : NULL;
}

baton_status bt_engine_read(bt_engine *engine, int param, bt_param_part part, int64_t first,
                            int64_t count, void *out, baton_error *err)
{
    const bt_shards *shards = &engine->shards;
    const bt_param_place *place = &shards->params[param];
    if (part == BT_GRADIENTS && !(group_of(engine, param)->trainable && engine->gradients.data))
        return bt_fail_input(err, "%s has no gradient", engine->model->params[param].name);

    baton_status status = BATON_OK;
    for (int s = 0; status == BATON_OK && s < place->span_count; s++) {
        const bt_param_span *span = &shards->spans[place->first_span + s];
        int64_t from = BT_MAX(first, span->first);
        int64_t to = BT_MIN(first + count, span->first + span->count);
        if (from >= to)
            continue;
        int owner = shards->buckets[span->bucket].owner;
        float *into = (float *)out + (from - first);
        size_t bytes = (size_t)(to - from) * sizeof(float);
        if (owner == engine->team->rank && part == BT_WEIGHTS)
            bt_engine_copy_weights(engine, param, from, to - from, into);
        else if (owner == engine->team->rank)
            memcpy(into, bt_engine_term(engine, param, 0) + from, bytes);
        status = bt_team_broadcast(engine->team, into, bytes, owner, err);
    }
    return status;
}

/* What rank 0 asks of another while it saves. A count of 0 says that it is done. */
typedef struct {
    int64_t param, first, count;
} weight_request;

static baton_status fetch_weights(void *context, int param, int64_t first, int64_t count, void *out,
                                  baton_error *err)
{
    bt_engine *engine = context;
    /* No other form than float32 has changed since it was read, and a file has it unrounded. */
    if (engine->held[param].form != BT_FORM_FLOAT32)
        return bt_model_read_range(engine->model, param, engine->options.seed, first, count, out,
                                   err);
    const float *local = bt_engine_local(engine, param, BT_WEIGHTS);
    size_t bytes = (size_t)count * sizeof(float);
    if (local || count == 0) {
        if (local)
            memcpy(out, local + first, bytes);
        return BATON_OK;
    }
    int holder = group_of(engine, param)->ranks[0];
    weight_request request = {param, first, count};
    baton_status status = bt_team_send(engine->team, holder, &request, sizeof request, err);
    return status == BATON_OK ? bt_team_receive(engine->team, holder, out, bytes, err) : status;
}

static baton_status serve_weights(bt_engine *engine, baton_error *err)
{
    for (;;) {
        weight_request request = {0};
        baton_status status = bt_team_receive(engine->team, 0, &request, sizeof request, err);
        if (status != BATON_OK || request.count == 0)
            return status;
        const float *local = bt_engine_local(engine, (int)request.param, BT_WEIGHTS);
        status = bt_team_send(engine->team, 0, local + request.first,
                              (size_t)request.count * sizeof(float), err);
        if (status != BATON_OK)
            return status;
    }
}

baton_status bt_engine_save(bt_engine *engine, const char *folder,
                            const bt_tokenizer_writer *tokenizer, baton_error *err)
{
    baton_team *team = engine->team;
    if (team->rank > 0)
        return baton_team_agree(team, serve_weights(engine, err), err);
    baton_status status =
        bt_model_save_with(engine->model, folder, fetch_weights, engine, tokenizer, err);
    for (int rank = 1; rank < team->size; rank++)
        bt_team_send(team, rank, &(weight_request){0}, sizeof(weight_request), NULL);
    return baton_team_agree(team, status, err);
}

void bt_warn_of_model(const baton_team *team, const baton_model *model, bool needs_weights)
{
    if (model->warning)
        bt_team_log(team, "warning: %s", model->warning);
    if (needs_weights && model->file_count == (model->adapter_file != NULL))
        bt_team_log(team, "warning: %s has no weight file, so its weights are random",
                    model->source);
}
