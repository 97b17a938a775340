/* A profile as a table for people. */
#include "base/common.h"
#include "base/table.h"
#include "profile/profile.h"

/* A longer table shows only its two ends. */
enum { ROWS_AT_EACH_END = 12 };

static void add_costs(bt_table *table, const bt_node_cost *cost, double parameter_bytes)
{
    bt_table_cell(table, "%s", bt_show_seconds(cost->forward).text);
    bt_table_cell(table, "%s", bt_show_seconds(cost->backward_input).text);
    bt_table_cell(table, "%s", bt_show_seconds(cost->backward_weight).text);
    bt_table_cell(table, "%s", bt_show_bytes(parameter_bytes).text);
    bt_table_cell(table, "%s", bt_show_bytes(cost->saved_bytes).text);
}

static void print_nodes(bt_buffer *out, const baton_profile *profile)
{
    bt_table table = {.columns = "<>>>>>>"};
    bt_table_row(&table, "node\tforward\tinput grad\tweight grad\tweights\tsaved\toutput");
    bt_node_cost total = {0};
    for (int i = 0; i < profile->node_count; i++) {
        const bt_profile_node *node = &profile->nodes[i];
        bt_node_cost cost = bt_profile_cost(profile, i, profile->batch_sizes[0]);
        total.forward += cost.forward;
        total.backward_input += cost.backward_input;
        total.backward_weight += cost.backward_weight;
        total.saved_bytes += cost.saved_bytes;
        if (i < ROWS_AT_EACH_END || i >= profile->node_count - ROWS_AT_EACH_END) {
            bt_table_cell(&table, "%s", node->name);
            add_costs(&table, &cost, node->parameter_bytes);
            bt_table_cell(&table, "%s", bt_show_bytes(cost.output_bytes).text);
        } else if (i == ROWS_AT_EACH_END) {
            bt_table_cell(&table, "(%d more)", profile->node_count - 2 * ROWS_AT_EACH_END);
            bt_table_end_row(&table);
        }
    }
    for (int t = 0; t < profile->tie_count; t++) {
        bt_table_cell(&table, "%s (tied)", profile->ties[t].name);
        bt_table_row(&table, "\t\t\t%s", bt_show_bytes(profile->ties[t].bytes).text);
    }
    bt_table_cell(&table, "total");
    add_costs(&table, &total, bt_profile_parameter_bytes(profile));
    bt_table_print(&table, out);
}

baton_status baton_profile_describe(char **out, const baton_profile *profile, bool json,
                                    baton_error *err)
{
    bt_buffer text = {0};
    if (json) {
        json_t *root = bt_profile_to_json(profile);
        bt_json_print(&text, root, 2);
        json_decref(root);
        return bt_buffer_take(&text, out, err);
    }
    bt_buffer_printf(&text, "%s: %d nodes, %s at a micro-batch of %d%s%s\n\n", profile->model,
                     profile->node_count, profile->estimate ? "ESTIMATED" : "measured",
                     profile->batch_sizes[0], profile->device ? " on " : "", profile->device ?: "");
    print_nodes(&text, profile);
    bt_print_notes(&text, profile->notes, profile->note_count);
    return bt_buffer_take(&text, out, err);
}
