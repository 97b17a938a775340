/* What the steps of the graph loader share. Each step reports through the reader of `root`, and
 * runs only if the steps before it succeeded. */
#ifndef BT_MODEL_GRAPH_BUILDER_H
#define BT_MODEL_GRAPH_BUILDER_H

#include "layers/setup.h"
#include "model/graph/graph.h"

typedef struct {
    baton_model *model;
    bt_json root;
    bt_arena scratch;
    bt_names tensors; /* by name; numbered in file order until the layers are sorted */
} bt_graph_builder;

void bt_graph_read_inputs(bt_graph_builder *builder);
/* Reads each layer's name, type, inputs and node. */
void bt_graph_read_layers(bt_graph_builder *builder);
/* Puts the layers in topological order, node by node. */
void bt_graph_sort(bt_graph_builder *builder);
/* Infers shapes, and gathers the parameters. */
void bt_graph_set_up_layers(bt_graph_builder *builder);
void bt_graph_freeze(bt_graph_builder *builder);
void bt_graph_read_methods(bt_graph_builder *builder);

/* Names a layer's weights, and shares or adds their parameters. */
void bt_graph_add_weights(bt_graph_builder *builder, bt_model_layer *layer, bt_json at);

/* The same value, called "<kind> '<name>'" in messages. */
bt_json bt_graph_place(const bt_graph_builder *builder, json_t *value, const char *kind,
                       const char *name);
/* A usable name, or `fallback` if it is absent or the reader has failed. */
const char *bt_graph_name(bt_json at, const char *fallback);
/* Registers the name of an input or a layer, which must be new. */
void bt_graph_name_tensor(bt_graph_builder *builder, bt_json at, const char *name, int tensor);
/* The tensor that a string names; 0 once the reader has failed. */
int bt_graph_find_tensor(const bt_graph_builder *builder, bt_json at);
void bt_graph_put_name(bt_graph_builder *builder, bt_names *names, const char *name, int index);

static inline bool bt_graph_ok(const bt_graph_builder *builder)
{
    return bt_expect_memory(builder->root, &builder->model->arena) &&
           bt_expect_memory(builder->root, &builder->scratch);
}

static inline bool bt_is_loss(const bt_model_layer *layer)
{
    return layer->layer.ops->count_targets != NULL;
}

#endif
