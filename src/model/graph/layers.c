/* A graph's layers: how they connect, and what shapes follow from that. */
#include <inttypes.h>

#include "base/common.h"
#include "base/random.h"
#include "model/graph/builder.h"

static void check_keys(bt_graph_builder *builder, const bt_layer_ops *ops, bt_json at)
{
    static const char *const common[] = {"name",    "type", "inputs", "module",
                                         "weights", "node", "label"};
    int own = 0;
    while (ops->attributes && ops->attributes[own])
        own++;
    const char **keys = BT_NEW(&builder->scratch, const char *, own + BT_COUNT(common) + 1);
    if (!keys)
        return;
    for (int i = 0; i < own + BT_COUNT(common); i++)
        keys[i] = i < own ? ops->attributes[i] : common[i - own];
    bt_json_allow_keys(at, keys);
}

static void join_node(bt_graph_builder *builder, bt_names *nodes, bt_model_layer *entry, bt_json at)
{
    baton_model *model = builder->model;
    const char *name = bt_graph_name(bt_json_get(at, "node"), entry->layer.name);
    const char *label = bt_graph_name(bt_json_get(at, "label"), entry->layer.ops->type);
    entry->node = bt_names_find(nodes, name);
    if (entry->node < 0) {
        entry->node = model->node_count++;
        model->nodes[entry->node] = (bt_model_node){.name = name, .label = label};
        bt_graph_put_name(builder, nodes, name, entry->node);
    }
    model->nodes[entry->node].layer_count++;
}

static void declare_layer(bt_graph_builder *builder, bt_names *nodes, int index, bt_json at)
{
    bt_model_layer *entry = &builder->model->layers[index];
    bt_layer *layer = &entry->layer;
    entry->description = at.value;
    layer->name = bt_graph_name(bt_json_need(at, "name"), "");
    layer->random_key = bt_hash_text(0, layer->name);
    bt_graph_name_tensor(builder, at, layer->name, builder->model->input_count + index);

    at = bt_graph_place(builder, at.value, "layer", layer->name);
    entry->module = bt_graph_name(bt_json_get(at, "module"), layer->name);
    baton_error cause;
    const char *type = bt_json_string(bt_json_need(at, "type"), "");
    if (bt_layer_type_find(&layer->ops, type, &cause) != BATON_OK) {
        bt_json_fail(at, "%s", cause.message);
        return;
    }
    check_keys(builder, layer->ops, at);
    join_node(builder, nodes, entry, at);
}

static void connect_layer(bt_graph_builder *builder, int index)
{
    const baton_model *model = builder->model;
    bt_model_layer *entry = &model->layers[index];
    bt_json at = bt_graph_place(builder, entry->description, "layer", entry->layer.name);
    bt_json inputs = bt_json_get(at, "inputs");
    int count = inputs.value ? bt_json_length(inputs) : !entry->layer.ops->is_source;
    if (count > BT_MAX_INPUTS) {
        bt_json_fail(inputs, "a layer takes at most %d inputs, not %d", BT_MAX_INPUTS, count);
        return;
    }
    entry->layer.input_count = count;
    for (int i = 0; i < count; i++) {
        int previous = index ? model->input_count + index - 1 : 0;
        int tensor = inputs.value ? bt_graph_find_tensor(builder, bt_json_at(inputs, i)) : previous;
        if (tensor >= model->input_count && bt_is_loss(&model->layers[tensor - model->input_count]))
            bt_json_fail(at, "reads '%s', which is a loss and has no output",
                         bt_model_tensor_name(model, tensor));
        entry->inputs[i] = tensor;
    }
}

void bt_graph_read_layers(bt_graph_builder *builder)
{
    baton_model *model = builder->model;
    bt_json list = bt_json_need(builder->root, "layers");
    int count = bt_json_length(list);
    if (count < 1 || count > BT_GRAPH_MAX_LAYERS) {
        bt_json_fail(list, "a model needs 1 to %d layers", BT_GRAPH_MAX_LAYERS);
        return;
    }
    model->layers = BT_NEW(&model->arena, bt_model_layer, count);
    model->nodes = BT_NEW(&model->arena, bt_model_node, count);
    model->layer_count = count;

    bt_names nodes = {0};
    for (int i = 0; i < count && bt_graph_ok(builder); i++)
        declare_layer(builder, &nodes, i, bt_json_at(list, i));
    bt_names_free(&nodes);
    for (int i = 0; i < count && bt_graph_ok(builder); i++)
        connect_layer(builder, i);
}

/* Data sets check indexes against these limits, so that no pass meets a bad one. */
static void limit_indexes(baton_model *model, const bt_model_layer *entry, bt_json at)
{
    for (int i = 0; i < entry->layer.input_count; i++) {
        int64_t limit = entry->layer.index_limits[i];
        if (entry->inputs[i] >= model->input_count) {
            if (limit && bt_is_loss(entry))
                bt_json_fail(at, "its targets must be an input of the model, and '%s' is a layer",
                             bt_model_tensor_name(model, entry->inputs[i]));
            continue;
        }
        bt_model_input *input = &model->inputs[entry->inputs[i]];
        input->is_target &= bt_is_loss(entry);
        if (!limit)
            continue;
        input->index_limit = input->index_limit ? BT_MIN(input->index_limit, limit) : limit;
        if (input->default_value < 0 || input->default_value >= (double)limit)
            bt_json_fail(at, "the default of '%s' is not from 0 to %" PRId64, input->name,
                         limit - 1);
    }
}

void bt_graph_set_up_layers(bt_graph_builder *builder)
{
    baton_model *model = builder->model;
    for (int i = 0; i < model->layer_count; i++)
        for (int k = 0; k < model->layers[i].layer.input_count; k++)
            if (model->layers[i].inputs[k] < model->input_count)
                model->inputs[model->layers[i].inputs[k]].is_target = true;

    for (int i = 0; i < model->layer_count && bt_graph_ok(builder); i++) {
        bt_model_layer *entry = &model->layers[i];
        bt_layer *layer = &entry->layer;
        bt_json at = bt_graph_place(builder, entry->description, "layer", layer->name);
        for (int k = 0; k < layer->input_count; k++)
            layer->input_shapes[k] = *bt_model_tensor_shape(model, entry->inputs[k]);
        layer->ops->setup(layer, at, &model->arena);
        if (!bt_graph_ok(builder))
            return;
        bt_expect_size(at, "its output", &layer->shape);
        limit_indexes(model, entry, at);
        bt_graph_add_weights(builder, entry, at);
    }
}
