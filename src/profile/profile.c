/* Building a profile, and reading costs from it. */
#include "profile/profile.h"

#include "base/common.h"

baton_status bt_profile_create(baton_profile **out, const char *source, baton_error *err)
{
    bt_arena arena = {0};
    const char *path = bt_arena_strdup(&arena, source), *name = basename(source);
    const char *ending = strrchr(name, '.');
    int length = (int)(ending && ending > name ? (size_t)(ending - name) : strlen(name));
    const char *model = bt_arena_printf(&arena, "%.*s", length, name);
    *out = path && model ? BT_NEW(&arena, baton_profile, 1) : NULL;
    if (!*out) {
        bt_arena_free(&arena);
        return bt_fail_memory(err);
    }
    **out = (baton_profile){.arena = arena, .source = path, .model = model};
    return BATON_OK;
}

void baton_profile_free(baton_profile *profile)
{
    if (!profile)
        return;
    bt_names_free(&profile->node_names);
    bt_arena_free(&profile->arena);
}

bt_profile_node *bt_profile_add_node(baton_profile *profile, const char *name, const char *label)
{
    bt_arena *arena = &profile->arena;
    bt_profile_node filled = {
        .name = bt_arena_strdup(arena, name),
        .label = bt_arena_strdup(arena, label ? label : ""),
        .costs = BT_NEW(arena, bt_node_cost, profile->batch_size_count),
    };
    bt_profile_node *node =
        arena->failed ? NULL : BT_PUSH(arena, profile->nodes, profile->node_count);
    if (node)
        *node = filled;
    return node;
}

void bt_profile_add_input(baton_profile *profile, bt_profile_node *node, int input)
{
    int *slot = BT_PUSH(&profile->arena, node->inputs, node->input_count);
    if (slot)
        *slot = input;
}

void bt_profile_note(baton_profile *profile, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    bt_vformat(text, sizeof text, format, args);
    va_end(args);
    const char *copy = bt_arena_strdup(&profile->arena, text);
    const char **note = copy ? BT_PUSH(&profile->arena, profile->notes, profile->note_count) : NULL;
    if (note)
        *note = copy;
}

static bt_node_cost blend(const bt_node_cost *a, double x, const bt_node_cost *b, double y)
{
    return (bt_node_cost){
        .forward = x * a->forward + y * b->forward,
        .backward_input = x * a->backward_input + y * b->backward_input,
        .backward_weight = x * a->backward_weight + y * b->backward_weight,
        .output_bytes = x * a->output_bytes + y * b->output_bytes,
        .saved_bytes = x * a->saved_bytes + y * b->saved_bytes,
        .deferred_bytes = x * a->deferred_bytes + y * b->deferred_bytes,
        .workspace_bytes = x * a->workspace_bytes + y * b->workspace_bytes,
    };
}

static bt_node_cost interpolate(const baton_profile *profile, int node, int micro_batch)
{
    const int *sizes = profile->batch_sizes;
    const bt_node_cost *costs = profile->nodes[node].costs;
    int above = 0;
    while (above < profile->batch_size_count - 1 && sizes[above] < micro_batch)
        above++;
    if (above == 0 || sizes[above] <= micro_batch)
        return blend(&costs[above], (double)micro_batch / sizes[above], &costs[above], 0);
    double share = (double)(micro_batch - sizes[above - 1]) / (sizes[above] - sizes[above - 1]);
    return blend(&costs[above - 1], 1 - share, &costs[above], share);
}

bt_node_cost bt_profile_cost(const baton_profile *profile, int node, int micro_batch)
{
    bt_node_cost cost = interpolate(profile, node, micro_batch);
    return profile->nodes[node].is_input ? (bt_node_cost){.output_bytes = cost.output_bytes} : cost;
}

void bt_profile_scale_times(baton_profile *profile, double factor)
{
    for (int node = 0; node < profile->node_count; node++)
        for (int size = 0; size < profile->batch_size_count; size++) {
            bt_node_cost *cost = &profile->nodes[node].costs[size];
            cost->forward *= factor;
            cost->backward_input *= factor;
            cost->backward_weight *= factor;
        }
}

double bt_profile_parameter_bytes(const baton_profile *profile)
{
    double bytes = 0;
    for (int i = 0; i < profile->node_count; i++)
        bytes += profile->nodes[i].parameter_bytes;
    for (int i = 0; i < profile->tie_count; i++)
        bytes += profile->ties[i].bytes;
    return bytes;
}

int baton_profile_node_count(const baton_profile *profile)
{
    return profile->node_count;
}

const char *baton_profile_node_name(const baton_profile *profile, int node)
{
    return node >= 0 && node < profile->node_count ? profile->nodes[node].name : NULL;
}
