/* Orders nodes, and the layers inside each, so that nothing comes before what it reads. Otherwise
 * the file's order stays. */
#include "model/graph/builder.h"

typedef struct {
    const char *name;
    int *reads, read_count;
    int visited_reads;
    enum { UNSEEN, ON_PATH, PLACED } state;
} vertex;

static void add_edge(bt_graph_builder *builder, vertex *reader, int source)
{
    int *edge = BT_PUSH(&builder->scratch, reader->reads, reader->read_count);
    if (edge)
        *edge = source;
}

static void fail_cycle(bt_graph_builder *builder, const char *what, const vertex *vertices,
                       const int *path, int length, int again)
{
    bt_buffer text = {0};
    int start = 0;
    while (start < length && path[start] != again)
        start++;
    for (int i = start; i < length; i++)
        bt_buffer_printf(&text, "'%s' reads ", vertices[path[i]].name);
    bt_json_fail(builder->root, "the %s form a cycle: %s'%s'", what, text.data ? text.data : "",
                 vertices[again].name);
    bt_buffer_free(&text);
}

/* Depth first, with an explicit path, since a chain may be very long. NULL on failure. */
static const int *sort_vertices(bt_graph_builder *builder, const char *what, vertex *vertices,
                                int count)
{
    int *order = BT_NEW(&builder->scratch, int, count), placed = 0;
    int *path = BT_NEW(&builder->scratch, int, count), length = 0;
    if (!bt_graph_ok(builder))
        return NULL;
    for (int root = 0; root < count; root++) {
        if (vertices[root].state == UNSEEN)
            path[length++] = root;
        while (length) {
            vertex *top = &vertices[path[length - 1]];
            top->state = ON_PATH;
            if (top->visited_reads == top->read_count) {
                top->state = PLACED;
                order[placed++] = path[--length];
                continue;
            }
            int next = top->reads[top->visited_reads++];
            if (vertices[next].state == ON_PATH) {
                fail_cycle(builder, what, vertices, path, length, next);
                return NULL;
            }
            if (vertices[next].state == UNSEEN)
                path[length++] = next;
        }
    }
    return order;
}

static void reorder(bt_graph_builder *builder, const int *layer_order, const int *node_order)
{
    baton_model *model = builder->model;
    bt_arena *scratch = &builder->scratch;
    const bt_model_layer *layers =
        bt_arena_copy(scratch, model->layers, (size_t)model->layer_count, sizeof *layers);
    const bt_model_node *nodes =
        bt_arena_copy(scratch, model->nodes, (size_t)model->node_count, sizeof *nodes);
    int *new_node = BT_NEW(scratch, int, model->node_count);
    int *new_tensor = BT_NEW(scratch, int, bt_model_tensor_count(model));
    if (!bt_graph_ok(builder))
        return;

    for (int i = 0, first = 0; i < model->node_count; i++) {
        const bt_model_node *node = &nodes[node_order[i]];
        new_node[node_order[i]] = i;
        model->nodes[i] = (bt_model_node){node->name, node->label, .first_layer = first};
        first += node->layer_count;
    }
    for (int i = 0; i < model->input_count; i++)
        new_tensor[i] = i;
    for (int i = 0; i < model->layer_count; i++) {
        bt_model_layer layer = layers[layer_order[i]];
        layer.node = new_node[layer.node];
        for (int k = 0; k < layer.layer.input_count; k++)
            layer.inputs[k] = new_tensor[layer.inputs[k]];
        int index = model->nodes[layer.node].first_layer + model->nodes[layer.node].layer_count++;
        model->layers[index] = layer;
        new_tensor[model->input_count + layer_order[i]] = model->input_count + index;
        bt_graph_put_name(builder, &builder->tensors, layer.layer.name, model->input_count + index);
    }
}

void bt_graph_sort(bt_graph_builder *builder)
{
    const baton_model *model = builder->model;
    vertex *layers = BT_NEW(&builder->scratch, vertex, model->layer_count);
    vertex *nodes = BT_NEW(&builder->scratch, vertex, model->node_count);
    if (!bt_graph_ok(builder))
        return;
    for (int i = 0; i < model->layer_count; i++) {
        const bt_model_layer *layer = &model->layers[i];
        layers[i].name = layer->layer.name;
        nodes[layer->node].name = model->nodes[layer->node].name;
        for (int k = 0; k < layer->layer.input_count; k++) {
            int source = layer->inputs[k] - model->input_count;
            if (source < 0)
                continue;
            add_edge(builder, &layers[i], source);
            if (model->layers[source].node != layer->node)
                add_edge(builder, &nodes[layer->node], model->layers[source].node);
        }
    }
    const int *layer_order = sort_vertices(builder, "layers", layers, model->layer_count);
    const int *node_order = sort_vertices(builder, "nodes", nodes, model->node_count);
    if (layer_order && node_order)
        reorder(builder, layer_order, node_order);
}
