#include <math.h>

#include "base/common.h"
#include "planner/problem.h"

/* Makes the activations add up to the user's total, shared as the profile shares them. */
static void rescale_activations(bt_chain *chain)
{
    double total = chain->problem->options.activation_per_sample * chain->micro_batch;
    double stated = chain->before[chain->length].saved;
    for (int cut = 0; total > 0 && cut <= chain->length; cut++) {
        bt_sums *sums = &chain->before[cut];
        sums->saved = stated > 0 ? total * (sums->saved / stated) : total * cut / chain->length;
        sums->deferred = stated > 0 ? total * (sums->deferred / stated) : sums->saved;
    }
}

static void add_up_costs(bt_chain *chain)
{
    const baton_profile *profile = chain->problem->profile;
    bool has_workspace = false;
    for (int p = 0; p < chain->length; p++) {
        const bt_profile_node *node = &profile->nodes[chain->nodes[p]];
        bt_node_cost cost = bt_profile_cost(profile, chain->nodes[p], chain->micro_batch);
        bt_sums sums = chain->before[p];
        sums.forward += cost.forward;
        sums.input += cost.backward_input;
        sums.weight += cost.backward_weight;
        sums.saved += cost.saved_bytes;
        sums.deferred += cost.deferred_bytes;
        sums.trainable += node->parameter_bytes - node->frozen_bytes;
        sums.frozen += node->frozen_bytes;
        chain->before[p + 1] = sums;
        chain->workspace[p] = cost.workspace_bytes;
        has_workspace |= cost.workspace_bytes > 0;

        int trained = chain->trained_before[p];
        if (node->parameter_bytes > node->frozen_bytes)
            chain->trained[trained++] = p;
        chain->trained_before[p + 1] = trained;
    }
    if (!has_workspace)
        chain->workspace = NULL;
    rescale_activations(chain);
}

/* `holder` is scratch: for each node, the last position so far that has its output. */
static void route_tensors(bt_chain *chain, int *holder)
{
    const baton_profile *profile = chain->problem->profile;
    int count = 0;
    for (int p = 0; p < chain->length; p++) {
        const bt_profile_node *node = &profile->nodes[chain->nodes[p]];
        holder[chain->nodes[p]] = p;
        for (int i = 0; i < node->input_count; i++) {
            int input = node->inputs[i];
            if (profile->nodes[input].is_input || holder[input] == p)
                continue;
            bt_hop hop = {holder[input], p,
                          bt_profile_cost(profile, input, chain->micro_batch).output_bytes,
                          profile->nodes[input].needs_gradient};
            chain->hops[count++] = hop;
            chain->reach[hop.from + 1] = p + 1;
            chain->crossing[hop.from + 1] += hop.bytes;
            chain->crossing[p + 1] -= hop.bytes;
            holder[input] = p;
        }
        chain->first_hop[p + 1] = count;
    }
    for (int cut = 1; cut <= chain->length; cut++) {
        chain->reach[cut] = BT_MAX(chain->reach[cut], chain->reach[cut - 1]);
        chain->crossing[cut] = fmax(0, chain->crossing[cut] + chain->crossing[cut - 1]);
    }
    chain->crossing[chain->length] = 0;
}

bt_chain *bt_chain_create(bt_arena *arena, const bt_problem *problem, const int *nodes, int length,
                          int micro_batch)
{
    const baton_profile *profile = problem->profile;
    int edges = 0;
    for (int p = 0; p < length; p++)
        edges += profile->nodes[nodes[p]].input_count;
    bt_chain chain = {
        .problem = problem,
        .micro_batch = micro_batch,
        .micro_batches = problem->options.global_batch / micro_batch,
        .length = length,
        .nodes = nodes,
        .position = BT_NEW(arena, int, profile->node_count),
        .before = BT_NEW(arena, bt_sums, length + 1),
        .workspace = BT_NEW(arena, double, length),
        .hops = BT_NEW(arena, bt_hop, edges),
        .first_hop = BT_NEW(arena, int, length + 1),
        .reach = BT_NEW(arena, int, length + 1),
        .crossing = BT_NEW(arena, double, length + 1),
        .trained = BT_NEW(arena, int, length),
        .trained_before = BT_NEW(arena, int, length + 1),
    };
    if (arena->failed)
        return NULL;
    add_up_costs(&chain);
    route_tensors(&chain, chain.position);
    for (int node = 0; node < profile->node_count; node++)
        chain.position[node] = -1;
    for (int p = 0; p < length; p++)
        chain.position[nodes[p]] = p;
    return bt_arena_copy(arena, &chain, 1, sizeof chain);
}
