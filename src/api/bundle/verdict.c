#include "api/bundle/verdict.h"

#include <inttypes.h>
#include <math.h>

#include "base/table.h"

bool bt_is_further(const bt_difference *a, const bt_difference *b)
{
    if (!a->owner || !b->owner)
        return a->owner != NULL;
    if (a->excess != b->excess)
        return a->excess > b->excess;
    return fabs(a->got - a->expected) > fabs(b->got - b->expected);
}

static bt_method_verdict add_up(const bt_verdict *verdict)
{
    bt_method_verdict total = {0};
    for (int i = 0; i < verdict->bundle->model->method_count; i++) {
        const bt_method_verdict *method = &verdict->methods[i];
        total.cases += method->cases;
        total.failed_cases += method->failed_cases;
        total.values += method->values;
        total.mismatches += method->mismatches;
        if (bt_is_further(&method->furthest, &total.furthest))
            total.furthest = method->furthest;
    }
    return total;
}

static void locate(int64_t *place, const bt_difference *d)
{
    const bt_stored_tensor *stored = &d->tensor->stored;
    int64_t rest = d->element;
    for (int dim = stored->rank - 1; dim >= 0; rest /= stored->dims[dim--])
        place[dim] = rest % stored->dims[dim];
}

typedef struct {
    char text[600];
} place_text;

/* "case 3, output 'y', element [0, 1]" */
static place_text show_place(const bt_difference *d)
{
    place_text out;
    int64_t place[BT_MAX_STORED_RANK];
    locate(place, d);
    if (d->tensor->role == BT_CASE_LOSS)
        bt_format(out.text, sizeof out.text, "case %.100s, loss", d->owner->name);
    else
        bt_format(out.text, sizeof out.text, "case %.100s, %s '%.256s', element %s", d->owner->name,
                  d->tensor->role == BT_CASE_OUTPUT ? "output" : "gradient of", d->tensor->name,
                  bt_show_dims(place, d->tensor->stored.rank).text);
    return out;
}

baton_status bt_verdict_status(const bt_verdict *verdict, baton_error *err)
{
    bt_method_verdict total = add_up(verdict);
    const bt_difference *d = &total.furthest;
    if (total.mismatches == 0)
        return BATON_OK;
    char values[160];
    if (d->tensor->shape->dtype == BT_INT32)
        bt_format(values, sizeof values, "expected %.0f, got %.0f", d->expected, d->got);
    else
        bt_format(values, sizeof values, "expected %.9g, got %.9g (off by %.3g, allowed %.3g)",
                  d->expected, d->got, fabs(d->got - d->expected), d->allowed);
    return bt_fail(
        err, BATON_ENUMERIC, "%s: %d of %d cases fail; furthest off: method '%s', %s: %s",
        verdict->bundle->suite.source, total.failed_cases, total.cases,
        verdict->bundle->model->methods[d->owner->method].name, show_place(d).text, values);
}

static void print_method(bt_table *table, const char *name, const bt_method_verdict *method)
{
    const bt_difference *d = &method->furthest;
    bt_table_cell(table, "%s", name);
    bt_table_cell(table, "%d/%d", method->cases - method->failed_cases, method->cases);
    bt_table_cell(table, "%" PRId64, method->values);
    bt_table_cell(table, "%" PRId64, method->mismatches);
    if (d->excess == 0)
        bt_table_cell(table, "all exact");
    else if (isinf(d->excess))
        bt_table_cell(table, "%s", show_place(d).text);
    else
        bt_table_cell(table, "%s: %.2g of the tolerance", show_place(d).text, d->excess);
}

static void print_text(bt_buffer *out, const bt_verdict *verdict)
{
    const baton_model *model = verdict->bundle->model;
    const baton_plan *plan = verdict->plan;
    bt_method_verdict total = add_up(verdict);
    bt_table table = {.columns = "<>>><"};
    bt_table_row(&table, "method\tpassed\tvalues\toff\tfurthest off");
    for (int i = 0; i < model->method_count; i++)
        if (verdict->methods[i].cases)
            print_method(&table, model->methods[i].name, &verdict->methods[i]);
    bt_table_print(&table, out);
    bt_buffer_printf(out, "%s: %d of %d cases pass on %d rank%s in %d stage%s (rtol %g, atol %g)\n",
                     total.mismatches ? "FAILED" : "OK", total.cases - total.failed_cases,
                     total.cases, verdict->ranks, verdict->ranks == 1 ? "" : "s", plan->stage_count,
                     plan->stage_count == 1 ? "" : "s", verdict->options->rtol,
                     verdict->options->atol);
}

static json_t *describe_difference(const bt_difference *d)
{
    int64_t place[BT_MAX_STORED_RANK];
    locate(place, d);
    json_t *element = json_array();
    for (int dim = 0; dim < d->tensor->stored.rank; dim++)
        bt_json_push(&element, json_integer(place[dim]));
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}", "case", d->owner->name, "tensor",
                     d->tensor->stored.name, "element", element, "expected",
                     bt_json_real(d->expected), "got", bt_json_real(d->got), "allowed",
                     bt_json_real(d->allowed));
}

static json_t *describe(const bt_verdict *verdict)
{
    const baton_model *model = verdict->bundle->model;
    json_t *methods = json_array();
    for (int i = 0; i < model->method_count; i++) {
        const bt_method_verdict *m = &verdict->methods[i];
        if (m->cases)
            bt_json_push(&methods,
                         json_pack("{s:s, s:i, s:i, s:I, s:I, s:o}", "name", model->methods[i].name,
                                   "cases", m->cases, "failed_cases", m->failed_cases, "values",
                                   (json_int_t)m->values, "mismatches", (json_int_t)m->mismatches,
                                   "furthest", describe_difference(&m->furthest)));
    }
    return json_pack("{s:s, s:i, s:b, s:s, s:i, s:i, s:f, s:f, s:o}", "format",
                     "baton-verification", "version", 1, "passed", add_up(verdict).mismatches == 0,
                     "made_by", verdict->bundle->made_by, "ranks", verdict->ranks, "stages",
                     verdict->plan->stage_count, "rtol", verdict->options->rtol, "atol",
                     verdict->options->atol, "methods", methods);
}

baton_status bt_verdict_report(char **out, const bt_verdict *verdict, baton_error *err)
{
    bt_buffer text = {0};
    if (verdict->options->json) {
        json_t *document = describe(verdict);
        bt_json_print(&text, document, 3);
        json_decref(document);
    } else {
        print_text(&text, verdict);
    }
    return bt_buffer_take(&text, out, err);
}
