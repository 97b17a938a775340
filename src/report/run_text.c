#include "report/run_text.h"

#include "base/common.h"
#include "base/table.h"
#include "report/csv.h"
#include "report/text.h"
#include "report/words.h"

enum { MOST_STEP_ROWS = 10 }; /* detail against fitting a terminal, by judgement */

static void print_steps(bt_buffer *out, const json_t *metrics)
{
    size_t count = json_array_size(metrics), shown = BT_MIN(count, MOST_STEP_ROWS);
    if (count == 0)
        return;
    bt_table table = {.columns = ">>>>>"};
    bt_table_row(&table, "step\tloss\tlatest validation loss\tstep time\ttokens/s");
    for (size_t i = 0; i < shown; i++) {
        size_t at = shown > 1 ? i * (count - 1) / (shown - 1) : 0, checked = at;
        while (checked > 0 && !bt_has_figure(json_array_get(metrics, checked), "eval_loss"))
            checked--;
        const json_t *row = json_array_get(metrics, at), *check = json_array_get(metrics, checked);
        bt_table_cell(&table, "%.0f", bt_figure(row, "step"));
        bt_table_cell(&table, bt_has_figure(row, "loss") ? "%.4f" : "-", bt_figure(row, "loss"));
        bt_table_cell(&table, bt_has_figure(check, "eval_loss") ? "%.4f" : "-",
                      bt_figure(check, "eval_loss"));
        bt_table_row(&table, "%s\t%.0f", bt_show_seconds(bt_figure(row, "step_seconds")).text,
                     bt_figure(row, "tokens_per_second"));
    }
    bt_buffer_puts(out, "\n");
    bt_table_print(&table, out);
    if (shown < count)
        bt_buffer_printf(out, "  (%zu evenly spaced rows of %zu; the CSV and the page have all)\n",
                         shown, count);
}

static void print_plans(bt_buffer *out, const json_t *plans)
{
    static const char *const counts[] = {"plan", "step", "stages", "ranks"};
    if (json_array_size(plans) < 2)
        return;
    bt_table table = {.columns = ">>>>>>><"};
    bt_table_row(&table, "plan\tfrom step\tstages\tranks\tstep time\tgain\tmove\tcause");
    for (size_t i = 0; i < BT_MIN(json_array_size(plans), BT_MOST_TEXT_ROWS); i++) {
        const json_t *plan = json_array_get(plans, i);
        for (int count = 0; count < BT_COUNT(counts); count++)
            bt_table_cell(&table, "%.0f", bt_figure(plan, counts[count]));
        bt_table_cell(&table, "%s", bt_show_figure(plan, "step_seconds", bt_show_seconds).text);
        bt_table_cell(&table, "%s", bt_show_figure(plan, "gain", bt_show_times).text);
        bt_table_cell(&table, "%s", bt_show_figure(plan, "move_seconds", bt_show_seconds).text);
        bt_table_cell(&table, "%s",
                      json_string_value(json_object_get(plan, "cause")) ?: "the job began");
    }
    bt_buffer_puts(out, "\n");
    bt_table_print(&table, out);
    bt_print_rest(out, plans, "plans");
}

static void print_run_text(bt_buffer *out, const json_t *figures)
{
    bt_print_wrapped(out, "", bt_words(figures, "headline"));
    print_steps(out, json_object_get(figures, "metrics"));
    print_plans(out, json_object_get(figures, "plans"));
    bt_print_stages(out, json_object_get(figures, "plan"));

    const json_t *traced = json_object_get(figures, "traced"), *device;
    if (!traced)
        return;
    bt_buffer_printf(out, "\nCompute in step %.0f\n", bt_figure(traced, "step"));
    bt_table table = {.columns = ">>>"};
    bt_table_row(&table, "rank\tpredicted\tmeasured");
    for (size_t d = 0; d < BT_MOST_TEXT_ROWS && (device = bt_item(figures, "devices", d)); d++)
        bt_table_row(
            &table, "%zu\t%s\t%s", d, bt_show_seconds(bt_figure(device, "compute_seconds")).text,
            bt_show_seconds(json_number_value(bt_item(traced, "compute_seconds", d))).text);
    bt_table_print(&table, out);
    bt_print_rest(out, json_object_get(figures, "devices"), "ranks");
}

static void print_run_csv(bt_buffer *out, const json_t *figures)
{
    static const char *const columns[] = {
        "step",      "loss",          "eval_loss",    "eval_accuracy",
        "grad_norm", "learning_rate", "step_seconds", "tokens_per_second",
        NULL};
    bt_print_csv_header(out, columns);
    const json_t *row;
    for (size_t i = 0; (row = bt_item(figures, "metrics", i)); i++)
        bt_print_csv_row(out, columns, &row, 1);
}

const bt_report_kind bt_run_report = {"run", print_run_text, print_run_csv};
