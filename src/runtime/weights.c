/* A rank's weights. Those that train lie first, as the shards place them, and then the others, each
 * in its own form. */
#include "runtime/engine_state.h"

#include "model/weights/frozen.h"

enum { ALIGNMENT = 64 }; /* bytes: a cache line */

/* Returns the size. With no memory yet, that is all it does. */
static size_t lay_out(bt_engine *engine, char *memory)
{
    const bt_shards *shards = &engine->shards;
    bool trains = engine->options.with_gradients;
    int64_t used = trains ? shards->weight_elements * BT_ELEMENT_BYTES : 0;
    for (int index = 0; index < engine->model->param_count; index++) {
        const bt_param *param = &engine->model->params[index];
        const bt_param_place *place = &shards->params[index];
        const bt_group *group = &shards->groups[place->group];
        bt_held_param *held = &engine->held[index];
        held->form = trains ? bt_form_in_training(param) : param->frozen_form;
        if (group->own_terms == 0)
            continue;
        int64_t at = used;
        if (trains && param->trainable)
            at = (group->weights_at + place->at) * BT_ELEMENT_BYTES;
        else
            used += bt_round_up(bt_param_bytes(param, held->form), ALIGNMENT);
        held->data = memory ? memory + at : NULL;
    }
    return (size_t)used;
}

baton_status bt_engine_load_weights(bt_engine *engine, baton_error *err)
{
    const baton_model *model = engine->model;
    engine->held = BT_NEW(&engine->arena, bt_held_param, model->param_count);
    if (!engine->held)
        return bt_fail_memory(err);
    baton_status status =
        bt_engine_pages(&engine->weights, engine, lay_out(engine, NULL), "weights", err);
    lay_out(engine, engine->weights.data);
    for (int param = 0;
         status == BATON_OK && !engine->options.is_hollow && param < model->param_count; param++) {
        const bt_held_param *held = &engine->held[param];
        if (held->data && !(engine->options.resumes && model->params[param].trainable))
            status = bt_model_read_in_form(model, param, engine->options.seed, held->form,
                                           held->data, err);
        bt_transport_poll(engine->team->transport);
    }
    return status;
}

void bt_engine_copy_weights(const bt_engine *engine, int param, int64_t first, int64_t count,
                            void *out)
{
    const bt_held_param *held = &engine->held[param];
    bt_param_widen(out, &engine->model->params[param], held->form, held->data, first, count);
}

baton_status bt_engine_write(bt_engine *engine, int param, const void *values, baton_error *err)
{
    bt_held_param *held = &engine->held[param];
    size_t bytes = (size_t)bt_param_bytes(&engine->model->params[param], BT_FORM_FLOAT32);
    void *data = held->data;
    if (data && held->form != BT_FORM_FLOAT32)
        data = bt_arena_alloc(&engine->arena, bytes, 1);
    baton_status status =
        baton_team_agree(engine->team, held->data && !data ? bt_fail_memory(err) : BATON_OK, err);
    if (status == BATON_OK)
        *held = (bt_held_param){data ? memcpy(data, values, bytes) : NULL, BT_FORM_FLOAT32};
    return status;
}
