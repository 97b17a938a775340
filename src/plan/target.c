/* The frameworks that plans are exported to, and what each can run. */
#include "plan/target.h"

#include "base/common.h"

/* PyTorch cuts before a module that is called once. The bridge marks operations between modules
 * with ':' and the calls of a reused module with '@'. */
static bool is_module(const baton_profile *profile, int node)
{
    return !strpbrk(profile->nodes[node].name, ":@");
}

/* Megatron cuts between whole layers and sends only their hidden state. Each stage makes masks and
 * positions, which need no gradient, for itself. */
static bool is_layer_boundary(const baton_profile *profile, int node)
{
    const bt_profile_node *nodes = profile->nodes;
    if (node == 0 || nodes[node].block == nodes[node - 1].block)
        return node == 0;
    for (int i = 0; i < node; i++)
        for (int k = 0; nodes[i].needs_gradient && k < nodes[i].reader_count; k++) {
            int reader = nodes[i].readers[k];
            if (reader >= node && nodes[reader].block > nodes[i].block + 1)
                return false;
        }
    return true;
}

static bool is_any_node(const baton_profile *profile, int node)
{
    return node < profile->node_count;
}

static const bt_target targets[] = {
    {
        .name = "torch",
        .equal_replicas = true,
        .adjacent_only = true,
        .may_begin_stage = is_module,
        .cut_rule = "before a module that is called once",
    },
    {
        .name = "megatron",
        .schedules = (const char *const[]){"1f1b", "interleaved", NULL},
        .equal_replicas = true,
        .looped_only = true,
        .rank_order = true,
        .uniform_recompute = true,
        .full_pipeline = true,
        .may_begin_stage = is_layer_boundary,
        .cut_rule = "between whole numbered layers, where no skip connection crosses",
    },
    {
        .name = "deepspeed",
        .schedules = (const char *const[]){"1f1b", NULL},
        .equal_replicas = true,
        .one_stage_per_device = true,
        .rank_order = true,
        .adjacent_only = true,
        .uniform_recompute = true,
        .may_begin_stage = is_any_node,
        .cut_rule = "in the order of its list of layers",
    },
    {
        .name = "pipedream",
        .schedules = (const char *const[]){"1f1b", NULL},
        .even_dealing = true,
        .one_stage_per_device = true,
        .ties_together = true,
        .uniform_recompute = true,
    },
};

baton_status bt_target_find(const bt_target **out, const char *name, baton_error *err)
{
    const char *names[BT_COUNT(targets) + 1] = {NULL};
    for (int i = 0; i < BT_COUNT(targets); i++)
        names[i] = targets[i].name;
    int index = 0;
    baton_status status = bt_choose(&index, name, names, "target", err);
    *out = status == BATON_OK ? &targets[index] : NULL;
    return status;
}
