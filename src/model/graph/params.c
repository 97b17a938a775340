/* A graph's parameters: their names, their sharing, and which of them train. */
#include <float.h>

#include "model/graph/builder.h"

static void customise_slot(bt_weight_slot *slot, bt_json at)
{
    static const char *const keys[] = {"name", "init", "value", NULL};
    static const char *const kinds[] = {[BT_INIT_CONSTANT] = "constant",
                                        [BT_INIT_NORMAL] = "normal",
                                        [BT_INIT_UNIFORM] = "uniform",
                                        NULL};
    if (!json_is_object(at.value)) {
        slot->name = bt_graph_name(at, slot->name);
        return;
    }
    bt_json_allow_keys(at, keys);
    slot->name = bt_graph_name(bt_json_get(at, "name"), slot->name);
    if (!bt_json_get(at, "init").value && !bt_json_get(at, "value").value)
        return;
    slot->init.kind = bt_json_choice(bt_json_get(at, "init"), kinds, BT_INIT_CONSTANT);
    bt_json value = bt_json_need(at, "value");
    if (slot->shape.dtype == BT_FLOAT32)
        slot->init.value = bt_json_number(value, -FLT_MAX, FLT_MAX, 0);
    else if (slot->init.kind == BT_INIT_CONSTANT)
        slot->init.value = (double)bt_json_int(value, INT32_MIN, INT32_MAX, 0);
    else
        bt_json_fail(at, "an int32 weight cannot start at random");
}

static void bind_slot(bt_graph_builder *builder, bt_weight_slot *slot, bt_json at)
{
    baton_model *model = builder->model;
    slot->param = bt_names_find(&model->param_names, slot->name);
    if (slot->param < 0) {
        bt_param *param = BT_PUSH(&model->arena, model->params, model->param_count);
        if (!param)
            return;
        *param = (bt_param){.name = slot->name, .shape = slot->shape, .init = slot->init};
        param->saved_as = bt_stored_like(slot->name, &slot->shape).type;
        slot->param = model->param_count - 1;
        bt_expect_size(at, slot->name, &slot->shape);
        bt_graph_put_name(builder, &model->param_names, slot->name, slot->param);
    }
    bt_param *param = &model->params[slot->param];
    param->is_buffer |= slot->constant;
    param->is_optional |=
        (slot->constant && json_object_get(at.value, "value")) || strstr(slot->role, "lora_");
    param->trainable = !param->is_buffer && param->shape.dtype == BT_FLOAT32;
    if (!bt_shape_equal(&param->shape, &slot->shape))
        bt_json_fail(at, "needs '%s' with shape %s, but an earlier layer gave it shape %s",
                     slot->name, bt_shape_describe(&slot->shape).text,
                     bt_shape_describe(&param->shape).text);
}

void bt_graph_add_weights(bt_graph_builder *builder, bt_model_layer *entry, bt_json at)
{
    bt_layer *layer = &entry->layer;
    bt_json custom = bt_json_get(at, "weights");
    const char *roles[BT_MAX_WEIGHTS + 1] = {NULL};
    for (int i = 0; i < layer->weight_count; i++)
        roles[i] = layer->weights[i].role;
    bt_json_allow_keys(custom, roles);

    for (int i = 0; i < layer->weight_count; i++) {
        bt_weight_slot *slot = &layer->weights[i];
        if (entry->module != layer->name)
            slot->name =
                bt_arena_printf(&builder->model->arena, "%s.%s", entry->module, slot->role);
        customise_slot(slot, bt_json_get(custom, slot->role));
        if (bt_graph_ok(builder))
            bind_slot(builder, slot, at);
    }
}

/* Marks the parameters that the names in `list` select. A name that selects none fails. */
static const bool *select_params(bt_graph_builder *builder, bt_json list)
{
    const baton_model *model = builder->model;
    bool *selected = BT_NEW(&builder->scratch, bool, model->param_count);
    int count = bt_json_length(list);
    for (int i = 0; i < count && bt_graph_ok(builder); i++) {
        const char *part = bt_graph_name(bt_json_at(list, i), "");
        bool found = false;
        for (int p = 0; p < model->param_count; p++)
            if (bt_name_has_part(model->params[p].name, part, strlen(part)))
                found = selected[p] = true;
        if (!found)
            bt_json_fail(list, "no parameter has '%s' in its name%s", part,
                         bt_names_hint(&model->param_names, part).text);
    }
    return selected;
}

void bt_graph_freeze(bt_graph_builder *builder)
{
    bt_json only = bt_json_get(builder->root, "train_only");
    const bool *wanted = select_params(builder, only);
    const bool *frozen = select_params(builder, bt_json_get(builder->root, "freeze"));
    for (int p = 0; p < builder->model->param_count && bt_graph_ok(builder); p++)
        builder->model->params[p].trainable &= !frozen[p] && (!only.value || wanted[p]);
}
