#include "report/inputs.h"

#include <stdlib.h>

static void add_node(json_t *nodes, const char *name, double seconds, double parameter_bytes)
{
    json_t *previous = json_array_get(nodes, json_array_size(nodes) - 1);
    json_array_append_new(nodes,
                          json_pack("{s:s, s:[O*], s:f, s:f, s:f, s:f}", "name", name, "inputs",
                                    json_object_get(previous, "name"), "forward_seconds", seconds,
                                    "backward_seconds", 2 * seconds, "parameter_bytes",
                                    parameter_bytes, "output_bytes", 1e5));
}

void write_transformer(int layers, const char *extra_head_input, bool tied)
{
    json_t *nodes = json_array();
    add_node(nodes, "embed", 0.001, 1e7);
    for (int i = 0; i < layers; i++) {
        add_node(nodes, test_format("model.layers.%d.attn", i), 0.004, 1e7);
        add_node(nodes, test_format("model.layers.%d.mlp", i), 0.006, 2e7);
    }
    add_node(nodes, "head", 0.02, 1e7);
    json_t *head = json_array_get(nodes, json_array_size(nodes) - 1);
    if (extra_head_input)
        json_array_append_new(json_object_get(head, "inputs"), json_string(extra_head_input));
    json_t *ties = tied ? json_pack("[{s:s, s:f, s:[ss]}]", "name", "table", "bytes", 1e6, "nodes",
                                    "embed", "head")
                        : json_array();
    json_t *root = json_pack("{s:s, s:i, s:[i], s:o, s:o}", "format", "baton-profile", "version", 1,
                             "batch_sizes", 1, "nodes", nodes, "ties", ties);
    assert_ok(bt_json_save(scratch_path("p.json"), root, 2, &test_error));
    json_decref(root);
}

void write_plan(const char *schedule, const char *stages)
{
    json_t *nodes = at_path(parse_json(read_text(scratch_path("p.json"))), "nodes");
    json_t *list = json_array();
    size_t next = 0;
    for (char *at = (char *)stages; *at;) {
        json_t *names = json_array(), *devices = json_array();
        for (long count = strtol(at, &at, 10); count > 0; count--)
            json_array_append(names, json_object_get(json_array_get(nodes, next++), "name"));
        while (*at == ':' || *at == ',')
            json_array_append_new(devices, json_integer(strtol(at + 1, &at, 10)));
        json_array_append_new(list, json_pack("{s:o, s:o}", "nodes", names, "devices", devices));
    }
    json_t *root =
        json_pack("{s:s, s:i, s:i, s:i, s:s, s:o}", "format", "baton-plan", "version", 1,
                  "global_batch", 8, "micro_batch", 1, "schedule", schedule, "stages", list);
    assert_ok(bt_json_save(scratch_path("plan.json"), root, 2, &test_error));
    json_decref(root);
}

const char *checked_output(command_result result)
{
    cr_assert_eq(result.status, 0, "%s", result.err);
    return result.out;
}

json_t *at_path(json_t *root, const char *path)
{
    for (const char *at = path; root && *at;) {
        size_t length = strcspn(at, ".");
        root = json_is_array(root) ? json_array_get(root, strtoul(at, NULL, 10))
                                   : json_object_getn(root, at, length);
        at += length + (at[length] == '.');
    }
    cr_assert_not_null(root, "nothing at %s", path);
    return root;
}

double number_at(json_t *root, const char *path)
{
    cr_assert(json_is_number(at_path(root, path)), "%s is no number", path);
    return json_number_value(at_path(root, path));
}

int count_of(const char *text, const char *part)
{
    int count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}
