#include "report/run_history.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"
#include "base/text.h"

/* A longer run is listed as the means of equal groups of steps. That is still more points than a
 * chart has pixels across. */
enum { MOST_ROWS = 4000, MAX_LINE_BYTES = 16 << 20 };

enum { LOSS, EVAL_LOSS, EVAL_ACCURACY, GRAD_NORM, RATE, SECONDS, TOKENS, PREDICTED, METRIC_COUNT };
static const char *const metric_keys[] = {
    "loss",          "eval_loss",    "eval_accuracy",     "grad_norm",
    "learning_rate", "step_seconds", "tokens_per_second", "predicted_step_seconds"};

typedef struct {
    int64_t step;
    double values[METRIC_COUNT]; /* NAN where absent */
} step_record;

typedef struct {
    bt_arena arena;
    step_record *steps;
    int count;
    json_t *plans;
} history;

typedef baton_status line_taker(history *h, bt_json line);

static baton_status take_step(history *h, bt_json at)
{
    step_record record = {.step = bt_json_int(bt_json_need(at, "step"), 0, INT64_MAX, 0)};
    for (int m = 0; m < METRIC_COUNT; m++)
        record.values[m] = bt_json_number(bt_json_get(at, metric_keys[m]), -1e300, 1e300, NAN);

    /* A resumed run goes over the steps after its checkpoint again. */
    int kept = h->count;
    while (kept && h->steps[kept - 1].step >= record.step)
        kept--;
    h->count = kept;
    step_record *slot = BT_PUSH(&h->arena, h->steps, h->count);
    if (!slot)
        return bt_fail_memory(at.reader->err);
    *slot = record;
    return at.reader->status;
}

static baton_status take_plan(history *h, bt_json at)
{
    static const char *const counts[] = {"plan", "step", "stages", "ranks"};
    static const char *const amounts[] = {"predicted_step_seconds", "earlier_step_seconds",
                                          "move_seconds", "moved_bytes"};
    json_t *plan = json_object();
    for (int i = 0; i < BT_COUNT(counts); i++)
        bt_json_put(&plan, counts[i],
                    json_integer(bt_json_int(bt_json_need(at, counts[i]), 0, INT32_MAX, 0)));
    for (int i = 0; i < BT_COUNT(amounts); i++)
        bt_json_put(&plan, amounts[i],
                    bt_json_real(bt_json_number(bt_json_get(at, amounts[i]), 0, 1e300, NAN)));
    bt_json_put(&plan, "cause", bt_json_text(bt_json_string(bt_json_get(at, "cause"), NULL)));
    bt_json_push(&h->plans, plan);
    return h->plans ? at.reader->status : bt_fail_memory(at.reader->err);
}

static baton_status read_line(history *h, line_taker *take, const char *line, const char *path,
                              int number, baton_error *err)
{
    char place[PATH_MAX + 16];
    bt_format(place, sizeof place, "%s:%d", path, number);
    json_t *root;
    if (bt_json_parse(&root, line, strlen(line), path, NULL) != BATON_OK)
        return bt_fail_input(err, "%s: not a line of JSON", place);
    bt_json_reader reader = {.file = place, .err = err};
    baton_status status = take(h, bt_json_root(&reader, root));
    json_decref(root);
    return status;
}

/* Takes the whole lines out of `text`. What is left may still be being written. */
static baton_status read_lines(history *h, line_taker *take, bt_buffer *text, const char *path,
                               int *number, baton_error *err)
{
    baton_status status = BATON_OK;
    char *line = text->data, *end;
    while (status == BATON_OK && line &&
           (end = memchr(line, '\n', text->data + text->length - line))) {
        *end = '\0';
        ++*number;
        if (*bt_trim(line))
            status = read_line(h, take, line, path, *number, err);
        line = end + 1;
    }
    if (line) {
        text->length -= (size_t)(line - text->data);
        memmove(text->data, line, text->length + 1);
    }
    if (status == BATON_OK && text->length > MAX_LINE_BYTES)
        return bt_fail_input(err, "%s:%d: the line is longer than %d bytes", path, *number + 1,
                             MAX_LINE_BYTES);
    return status;
}

static baton_status read_log(history *h, line_taker *take, const char *path, baton_error *err)
{
    if (!bt_path_exists(path))
        return BATON_OK;
    bt_text_reader *reader;
    bt_buffer text = {0};
    int number = 0;
    baton_status status = bt_text_open(&reader, path, err);
    for (bool ended = false; status == BATON_OK && !ended;) {
        status = bt_text_next(reader, &text, &ended, err);
        if (status == BATON_OK)
            status = read_lines(h, take, &text, path, &number, err);
    }
    if (status == BATON_OK && text.length && bt_ends_with(bt_trim(text.data), "}"))
        read_line(h, take, text.data, path, number + 1, NULL);
    bt_buffer_free(&text);
    bt_text_close(reader);
    return status;
}

static json_t *mean_of_steps(const step_record *steps, int count)
{
    json_t *row = json_pack("{s:I}", "step", (json_int_t)steps[count - 1].step);
    for (int m = 0; m < METRIC_COUNT; m++) {
        double sum = 0;
        int present = 0;
        for (int i = 0; i < count; i++) {
            present += !isnan(steps[i].values[m]);
            sum += isnan(steps[i].values[m]) ? 0 : steps[i].values[m];
        }
        if (present)
            bt_json_put(&row, metric_keys[m], bt_json_real(sum / present));
    }
    return row;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The values of one metric, in order of steps. */
static int gather(double *out, const history *h, int metric)
{
    int count = 0;
    for (int i = 0; i < h->count; i++)
        if (!isnan(h->steps[i].values[metric]))
            out[count++] = h->steps[i].values[metric];
    return count;
}

static json_t *summary_json(history *h, int together)
{
    enum { FIRST, LAST, MEDIAN };
    static const struct {
        const char *key;
        int metric, which;
    } figures[] = {{"first_loss", LOSS, FIRST},       {"loss", LOSS, LAST},
                   {"eval_loss", EVAL_LOSS, LAST},    {"eval_accuracy", EVAL_ACCURACY, LAST},
                   {"step_seconds", SECONDS, MEDIAN}, {"tokens_per_second", TOKENS, MEDIAN}};
    double *values = BT_NEW(&h->arena, double, h->count);
    json_t *out = !values ? NULL
                          : json_pack("{s:I, s:i}", "steps",
                                      (json_int_t)(h->count ? h->steps[h->count - 1].step : 0),
                                      "steps_in_a_row", together);
    for (int i = 0; out && i < BT_COUNT(figures); i++) {
        int count = gather(values, h, figures[i].metric), which = figures[i].which;
        if (which == MEDIAN)
            qsort(values, count, sizeof *values, ascending);
        int at = which == FIRST ? 0 : which == LAST ? count - 1 : (count - 1) / 2;
        bt_json_put(&out, figures[i].key, bt_json_real(count ? values[at] : NAN));
    }
    return out;
}

/* Gives each plan the median of its steps, and a switch what it gained. */
static void measure_plans(history *h)
{
    double *seconds = BT_NEW(&h->arena, double, h->count);
    int end = h->count;
    for (size_t i = json_array_size(h->plans); seconds && i-- > 0;) {
        json_t *plan = json_array_get(h->plans, i);
        int count = 0;
        for (; end > 0 && (double)h->steps[end - 1].step >= bt_figure(plan, "step"); end--)
            if (!isnan(h->steps[end - 1].values[SECONDS]))
                seconds[count++] = h->steps[end - 1].values[SECONDS];
        qsort(seconds, count, sizeof *seconds, ascending);
        double median = count ? seconds[(count - 1) / 2] : NAN;
        json_object_set_new(plan, "step_seconds", bt_json_real(median));
        json_object_set_new(plan, "gain",
                            bt_json_real(bt_has_figure(plan, "earlier_step_seconds")
                                             ? bt_figure(plan, "earlier_step_seconds") / median
                                             : NAN));
    }
}

baton_status bt_add_run_history(baton_report *report, const char *folder, baton_error *err)
{
    char path[PATH_MAX];
    history h = {.plans = json_array()};
    baton_status status = read_log(&h, take_step, bt_path_join(path, folder, "metrics.jsonl"), err);
    if (status == BATON_OK)
        status = read_log(&h, take_plan, bt_path_join(path, folder, "plans.jsonl"), err);
    if (status == BATON_OK) {
        int together = (int)BT_MAX(1, bt_ceil_div(h.count, MOST_ROWS));
        json_t *rows = json_array();
        for (int i = 0; i < h.count; i += together)
            bt_json_push(&rows, mean_of_steps(h.steps + i, BT_MIN(together, h.count - i)));
        bt_json_put(&report->figures, "run", summary_json(&h, together));
        bt_json_put(&report->figures, "metrics", rows);
        measure_plans(&h);
        bt_json_put(&report->figures, "plans", json_incref(h.plans));
    }
    json_decref(h.plans);
    bt_arena_free(&h.arena);
    return status;
}
