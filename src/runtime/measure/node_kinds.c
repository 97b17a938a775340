#include "runtime/measure/node_kinds.h"

#include <xxhash.h>

#include "base/common.h"
#include "base/random.h"
#include "model/weights/frozen.h"

/* Equal for nodes that do the same work: the same layers, wired alike to the rest. */
static uint64_t node_signature(const baton_model *model, const bt_workload *work, int node,
                               const int *last_reader)
{
    int first = model->nodes[node].first_layer, end = first + model->nodes[node].layer_count;
    uint64_t hash = 0;
    for (int layer = first; layer < end; layer++) {
        const bt_model_layer *entry = &model->layers[layer];
        hash = bt_random(hash, work->runs[layer] ? entry->signature : 0);
        hash = bt_random(hash, last_reader[model->input_count + layer] > node);
        for (int w = 0; w < entry->layer.weight_count; w++)
            hash =
                bt_random(hash, bt_form_in_training(&model->params[entry->layer.weights[w].param]));
        for (int i = 0; i < entry->layer.input_count; i++) {
            int tensor = entry->inputs[i];
            int facts[] = {BT_MAX(tensor - model->input_count - first, -1),
                           work->has_gradient[tensor], last_reader[tensor] > node};
            hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
        }
    }
    return hash;
}

bool bt_node_kinds_create(bt_node_kinds *out, const baton_model *model, const bt_workload *work,
                          bt_arena *arena)
{
    int *last_reader = BT_NEW(arena, int, bt_model_tensor_count(model));
    uint64_t *signatures = BT_NEW(arena, uint64_t, model->node_count);
    *out = (bt_node_kinds){BT_NEW(arena, int, model->node_count),
                           BT_NEW(arena, int, model->node_count),
                           BT_NEW(arena, int, model->node_count), 0};
    if (arena->failed)
        return false;
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int i = 0; work->runs[layer] && i < model->layers[layer].layer.input_count; i++)
            last_reader[model->layers[layer].inputs[i]] = model->layers[layer].node;

    for (int node = 0; node < model->node_count; node++) {
        signatures[node] = node_signature(model, work, node, last_reader);
        int first = 0;
        while (signatures[first] != signatures[node])
            first++;
        out->first[node] = first;
        out->counts[first]++;
        out->numbers[node] = first == node ? out->count++ : out->numbers[first];
    }
    return true;
}
