/* baton's own profile format. */
#include <math.h>

#include "base/common.h"
#include "profile/internal.h"

static const char format_name[] = "baton-profile";
/* A profile is written in the oldest version that holds it. */
enum { FIRST_VERSION = 1, JOB_VERSION = 2, PRECISION_VERSION = 2, FORMAT_VERSION = 2 };

static const char *const precisions[] = {"float32", "mixed", NULL}; /* by `is_mixed` */

/* The figures that a node has once for each batch size. */
static const struct {
    const char *key;
    size_t offset;
    bool is_time;
} columns[] = {
    {"forward_seconds", offsetof(bt_node_cost, forward), true},
    {"backward_input_seconds", offsetof(bt_node_cost, backward_input), true},
    {"backward_weight_seconds", offsetof(bt_node_cost, backward_weight), true},
    {"output_bytes", offsetof(bt_node_cost, output_bytes), false},
    {"saved_bytes", offsetof(bt_node_cost, saved_bytes), false},
    {"deferred_bytes", offsetof(bt_node_cost, deferred_bytes), false},
    {"workspace_bytes", offsetof(bt_node_cost, workspace_bytes), false},
};

static double *cell(bt_node_cost *cost, int column)
{
    return (double *)((char *)cost + columns[column].offset);
}

static const char *copy_string(baton_profile *profile, bt_json at, const char *fallback)
{
    const char *text = bt_json_string(at, NULL);
    return text ? bt_arena_strdup(&profile->arena, text) : fallback;
}

static double read_bytes(bt_json at)
{
    double bytes = bt_json_quantity(at, BT_BYTES, 0);
    if (bytes > BT_PROFILE_MAX_BYTES)
        bt_json_fail(at, "%g is above %g", bytes, BT_PROFILE_MAX_BYTES);
    return bytes;
}

/* The figure for batch size number `b`. With one batch size, it needs no brackets. */
static double read_figure(const baton_profile *profile, bt_json at, int b, bool is_time)
{
    int count = json_is_array(at.value) ? bt_json_length(at) : 1;
    if (at.value && count != profile->batch_size_count)
        bt_json_fail(at, "has %d values for %d batch sizes", count, profile->batch_size_count);
    if (json_is_array(at.value))
        at = bt_json_at(at, b);
    return is_time ? bt_json_quantity(at, BT_SECONDS, 0) : read_bytes(at);
}

static void read_costs(const baton_profile *profile, bt_profile_node *node, bt_json at, bool trains)
{
    for (int column = 0; column < BT_COUNT(columns); column++) {
        bt_json figures = bt_json_get(at, columns[column].key);
        for (int b = 0; b < profile->batch_size_count; b++)
            *cell(&node->costs[b], column) =
                read_figure(profile, figures, b, columns[column].is_time);
    }

    bt_json whole = bt_json_get(at, "backward_seconds");
    if (whole.value && (bt_json_get(at, "backward_input_seconds").value ||
                        bt_json_get(at, "backward_weight_seconds").value))
        bt_json_fail(whole, "give the backward pass whole or in two parts, not both");
    bool has_saved = bt_json_get(at, "saved_bytes").value;
    bool has_deferred = bt_json_get(at, "deferred_bytes").value;
    for (int b = 0; b < profile->batch_size_count; b++) {
        bt_node_cost *cost = &node->costs[b];
        if (whole.value)
            bt_cost_split_backward(cost, read_figure(profile, whole, b, true), trains);
        if (!has_saved)
            cost->saved_bytes = cost->output_bytes;
        if (!has_deferred)
            cost->deferred_bytes = cost->saved_bytes;
    }
}

static void declare_node(baton_profile *profile, bt_json at)
{
    static const char *const keys[] = {"name",
                                       "label",
                                       "part",
                                       "layer",
                                       "is_input",
                                       "inputs",
                                       "parameter_bytes",
                                       "frozen_bytes",
                                       "forward_seconds",
                                       "backward_seconds",
                                       "backward_input_seconds",
                                       "backward_weight_seconds",
                                       "output_bytes",
                                       "saved_bytes",
                                       "deferred_bytes",
                                       "workspace_bytes",
                                       NULL};
    bt_json_allow_keys(at, keys);
    const char *name = bt_json_string(bt_json_need(at, "name"), "");
    if (!*name)
        bt_json_fail(at, "the name is empty");
    if (bt_names_find(&profile->node_names, name) >= 0)
        bt_json_fail(at, "node '%.200s' is defined twice", name);
    bt_profile_node *node =
        bt_profile_add_node(profile, name, bt_json_string(bt_json_get(at, "label"), ""));
    if (!node || !bt_names_put(&profile->node_names, name, profile->node_count - 1)) {
        profile->arena.failed = true;
        return;
    }
    node->is_input = bt_json_bool(bt_json_get(at, "is_input"), false);
    node->parameter_bytes = read_bytes(bt_json_get(at, "parameter_bytes"));
    node->frozen_bytes = read_bytes(bt_json_get(at, "frozen_bytes"));
    if (profile->job) {
        node->part =
            (bt_model_part)bt_json_choice(bt_json_need(at, "part"), bt_model_part_names, 0);
        node->layer = (int)bt_json_int(bt_json_get(at, "layer"), 0, INT32_MAX, 0);
    }
    if (!node->is_input)
        bt_json_need(at, "forward_seconds");
}

/* Reads an array of node names as numbers. */
static int *read_node_list(baton_profile *profile, bt_json list, int *count)
{
    int length = bt_json_length(list), *numbers = BT_NEW(&profile->arena, int, length);
    for (*count = 0; numbers && *count < length && list.reader->status == BATON_OK; ++*count) {
        bt_json at = bt_json_at(list, *count);
        const char *name = bt_json_string(at, "");
        numbers[*count] = bt_names_find(&profile->node_names, name);
        if (numbers[*count] < 0)
            bt_json_fail(at, "unknown node '%.200s'%s", name,
                         bt_names_hint(&profile->node_names, name).text);
    }
    return numbers;
}

static bool going(const baton_profile *profile, bt_json at)
{
    return at.reader->status == BATON_OK && !profile->arena.failed;
}

static void read_tie(baton_profile *profile, bt_json at)
{
    static const char *const keys[] = {"name", "bytes", "frozen", "nodes", NULL};
    bt_json_allow_keys(at, keys);
    bt_profile_tie *tie = BT_PUSH(&profile->arena, profile->ties, profile->tie_count);
    if (!tie)
        return;
    tie->name = copy_string(profile, bt_json_need(at, "name"), "");
    tie->bytes = read_bytes(bt_json_need(at, "bytes"));
    tie->frozen = bt_json_bool(bt_json_get(at, "frozen"), false);
    tie->nodes = read_node_list(profile, bt_json_need(at, "nodes"), &tie->node_count);
    if (tie->node_count == 0)
        bt_json_fail(at, "no node uses it");
}

static void read_graph(baton_profile *profile, bt_json nodes, bt_json ties)
{
    int count = bt_json_length(nodes), edge_count = 0;
    if (count > BT_PROFILE_MAX_NODES)
        bt_json_fail(nodes, "has %d nodes; the limit is %d", count, BT_PROFILE_MAX_NODES);
    for (int i = 0; i < count && going(profile, nodes); i++)
        declare_node(profile, bt_json_at(nodes, i));
    for (int t = 0; t < bt_json_length(ties) && going(profile, nodes); t++)
        read_tie(profile, bt_json_at(ties, t));

    bool *trains_tie = BT_NEW(&profile->arena, bool, profile->node_count);
    for (int t = 0; t < profile->tie_count && going(profile, nodes); t++)
        for (int k = 0; k < profile->ties[t].node_count; k++)
            trains_tie[profile->ties[t].nodes[k]] |= !profile->ties[t].frozen;

    for (int i = 0; i < count && going(profile, nodes); i++) {
        bt_json at = bt_json_at(nodes, i);
        bt_profile_node *node = &profile->nodes[i];
        node->inputs = read_node_list(profile, bt_json_get(at, "inputs"), &node->input_count);
        edge_count += node->input_count;
        if (edge_count > BT_PROFILE_MAX_EDGES)
            bt_json_fail(nodes, "has more than the limit of %d edges", BT_PROFILE_MAX_EDGES);
        read_costs(profile, node, at, trains_tie[i] || node->parameter_bytes > node->frozen_bytes);
    }
}

static void read_batch_sizes(baton_profile *profile, bt_json at, int profile_batch)
{
    int count = at.value ? bt_json_length(at) : 1;
    if (!at.value && profile_batch < 1)
        bt_json_fail(at, "is missing; state it there, or give `profile_batch`");
    if (count < 1 || count > BT_PROFILE_MAX_BATCH_SIZES)
        bt_json_fail(at, "must hold 1 to %d sizes", BT_PROFILE_MAX_BATCH_SIZES);
    profile->batch_sizes = BT_NEW(&profile->arena, int, count);
    if (!going(profile, at))
        return;
    profile->batch_size_count = count;
    bool agrees = profile_batch < 1;
    for (int b = 0; b < count; b++) {
        profile->batch_sizes[b] = (int)bt_json_int(bt_json_at(at, b), 1, INT32_MAX, profile_batch);
        agrees |= profile->batch_sizes[b] == profile_batch;
    }
    if (!agrees)
        bt_json_fail(at, "does not hold the %d of `profile_batch`; leave that option out",
                     profile_batch);
}

static void read_job(baton_profile *profile, bt_json root, int version)
{
    bt_json at = bt_json_get(root, "job");
    if (!at.value)
        return;
    if (version < JOB_VERSION)
        bt_json_fail(at, "needs \"version\": %d", JOB_VERSION);
    bt_model_job *job = BT_NEW(&profile->arena, bt_model_job, 1);
    if (!job)
        return;
    bt_model_job_from_json(job, at);
    profile->job = job;
    bt_profile_device_from_json(profile, bt_json_need(root, "device_model"));
}

static void read_precision(baton_profile *profile, bt_json at, int version)
{
    profile->is_mixed = bt_json_choice(at, precisions, 0) == 1;
    if (at.value && version < PRECISION_VERSION)
        bt_json_fail(at, "needs \"version\": %d", PRECISION_VERSION);
    if (profile->is_mixed && !profile->framework)
        bt_json_fail(at, "is for baton's own runtime, and needs \"native\": true");
}

static void read_profile(baton_profile *profile, bt_json root, int profile_batch)
{
    static const char *const keys[] = {"format",
                                       "version",
                                       "model",
                                       "device",
                                       "estimate",
                                       "native",
                                       "precision",
                                       "notes",
                                       "job",
                                       "device_model",
                                       "batch_sizes",
                                       "update_seconds_per_byte",
                                       "device_overhead_bytes",
                                       "optimizer_scale",
                                       "nodes",
                                       "ties",
                                       NULL};
    int version = bt_json_format(root, format_name, FORMAT_VERSION);
    bt_json_allow_keys(root, keys);
    profile->model = copy_string(profile, bt_json_get(root, "model"), profile->model);
    profile->device = copy_string(profile, bt_json_get(root, "device"), NULL);
    profile->estimate = bt_json_bool(bt_json_get(root, "estimate"), false);
    profile->framework = bt_json_bool(bt_json_get(root, "native"), false) ? BT_OWN_FRAMEWORK : NULL;
    profile->update_seconds_per_byte =
        bt_json_number(bt_json_get(root, "update_seconds_per_byte"), 0, 1, 0);
    profile->device_overhead_bytes = read_bytes(bt_json_get(root, "device_overhead_bytes"));
    profile->optimizer_scale = bt_json_number(bt_json_get(root, "optimizer_scale"), 1, 1000, 0);
    bt_json notes = bt_json_get(root, "notes");
    for (int i = 0; i < bt_json_length(notes); i++)
        bt_profile_note(profile, "%s", bt_json_string(bt_json_at(notes, i), ""));
    read_precision(profile, bt_json_get(root, "precision"), version);
    read_job(profile, root, version);
    read_batch_sizes(profile, bt_json_get(root, "batch_sizes"), profile_batch);
    read_graph(profile, bt_json_need(root, "nodes"), bt_json_get(root, "ties"));
}

baton_status bt_profile_from_json(baton_profile **out, bt_json root, int profile_batch)
{
    bt_json_reader *reader = root.reader;
    baton_profile *profile = NULL;
    *out = NULL;
    if (reader->status == BATON_OK)
        reader->status = bt_profile_create(&profile, reader->file, reader->err);
    if (reader->status == BATON_OK)
        read_profile(profile, root, profile_batch);
    if (reader->status == BATON_OK)
        reader->status = bt_profile_finish(profile, reader->err);
    if (reader->status == BATON_OK)
        *out = profile;
    else
        baton_profile_free(profile);
    return reader->status;
}

static json_t *bytes_json(double bytes)
{
    return bytes == floor(bytes) ? json_integer((json_int_t)bytes) : bt_json_real(bytes);
}

static json_t *node_list_json(const baton_profile *profile, const int *numbers, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        bt_json_push(&list, bt_json_text(profile->nodes[numbers[i]].name));
    return list;
}

static json_t *column_json(const baton_profile *profile, const bt_profile_node *node, int column)
{
    json_t *list = json_array();
    for (int b = 0; b < profile->batch_size_count; b++) {
        double value = *cell(&node->costs[b], column);
        bt_json_push(&list, columns[column].is_time ? bt_json_real(value) : bytes_json(value));
    }
    return list;
}

static json_t *node_json(const baton_profile *profile, const bt_profile_node *node)
{
    json_t *out = json_object();
    bt_json_put(&out, "name", bt_json_text(node->name));
    bt_json_put(&out, "label", bt_json_text(node->label ?: ""));
    if (node->part != BT_PART_NONE)
        bt_json_put(&out, "part", json_string(bt_model_part_names[node->part]));
    if (node->part == BT_PART_ATTENTION || node->part == BT_PART_MLP)
        bt_json_put(&out, "layer", json_integer(node->layer));
    if (node->is_input)
        bt_json_put(&out, "is_input", json_true());
    bt_json_put(&out, "inputs", node_list_json(profile, node->inputs, node->input_count));
    bt_json_put(&out, "parameter_bytes", bytes_json(node->parameter_bytes));
    if (node->frozen_bytes > 0)
        bt_json_put(&out, "frozen_bytes", bytes_json(node->frozen_bytes));
    for (int column = 0; column < BT_COUNT(columns); column++)
        bt_json_put(&out, columns[column].key, column_json(profile, node, column));
    return out;
}

static json_t *tie_json(const baton_profile *profile, const bt_profile_tie *tie)
{
    return json_pack("{s:o, s:o, s:b, s:o}", "name", bt_json_text(tie->name), "bytes",
                     bytes_json(tie->bytes), "frozen", tie->frozen, "nodes",
                     node_list_json(profile, tie->nodes, tie->node_count));
}

json_t *bt_profile_to_json(const baton_profile *profile)
{
    json_t *nodes = json_array(), *ties = json_array();
    for (int i = 0; i < profile->node_count; i++)
        bt_json_push(&nodes, node_json(profile, &profile->nodes[i]));
    for (int t = 0; t < profile->tie_count; t++)
        bt_json_push(&ties, tie_json(profile, &profile->ties[t]));

    json_t *root = json_pack("{s:s, s:i}", "format", format_name, "version",
                             profile->job        ? JOB_VERSION
                             : profile->is_mixed ? PRECISION_VERSION
                                                 : FIRST_VERSION);
    bt_json_put(&root, "model", bt_json_text(profile->model));
    bt_json_put(&root, "device", bt_json_text(profile->device));
    bt_json_put(&root, "estimate", json_boolean(profile->estimate));
    bt_json_put(&root, "native", json_boolean(profile->framework));
    if (profile->is_mixed)
        bt_json_put(&root, "precision", json_string(precisions[1]));
    bt_json_put(&root, "notes", bt_json_texts(profile->notes, profile->note_count));
    if (profile->job) {
        bt_json_put(&root, "job", bt_model_job_to_json(profile->job));
        bt_json_put(&root, "device_model", bt_profile_device_to_json(profile));
    }
    bt_json_put(&root, "batch_sizes",
                bt_json_ints(profile->batch_sizes, profile->batch_size_count));
    bt_json_put(&root, "update_seconds_per_byte", bt_json_real(profile->update_seconds_per_byte));
    bt_json_put(&root, "device_overhead_bytes", bytes_json(profile->device_overhead_bytes));
    if (profile->optimizer_scale > 0)
        bt_json_put(&root, "optimizer_scale", bt_json_real(profile->optimizer_scale));
    bt_json_put(&root, "nodes", nodes);
    bt_json_put(&root, "ties", ties);
    return root;
}

baton_profile *bt_profile_copy(const baton_profile *profile)
{
    baton_profile *copy = NULL;
    bt_json_reader reader = {.file = profile->source};
    json_t *root = bt_profile_to_json(profile);
    if (root)
        bt_profile_from_json(&copy, bt_json_root(&reader, root), 0);
    json_decref(root);
    return copy;
}
