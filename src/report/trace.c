/* Reading one measured step from a trace. */
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "report/timeline.h"

enum { MAX_TRACE_BYTES = 256 << 20 };

typedef struct {
    bt_event event;
    int step;
    bool is_wait;
} traced;

typedef struct {
    int first, count; /* in the sorted events */
    double start, seconds;
} step_span;

/* Finds a pass such as "2F13" in an event's name. */
static bool find_pass(bt_pass *out, const char *name)
{
    static const char kinds[] = "FBIW";
    for (const char *at = name; (at = strpbrk(at, "0123456789"));) {
        char *end;
        long stage = strtol(at, &end, 10);
        const char *kind = *end ? strchr(kinds, *end) : NULL;
        if (kind && end[1] >= '0' && end[1] <= '9') {
            *out = (bt_pass){.stage = (int)BT_MIN(stage, BT_MAX_STAGES),
                             .micro_batch = (int)BT_MIN(strtol(end + 1, NULL, 10), INT32_MAX),
                             .kind = (bt_pass_kind)(kind - kinds)};
            return true;
        }
        at = end;
    }
    return false;
}

/* False for an event that is no part of a step. */
static bool read_event(traced *out, bt_json at, int device_count)
{
    /* In the order of bt_event_kind. A wait only stretches its step. */
    static const char *const categories[] = {"pass", "message", "sync", "update", "wait", NULL};
    enum { WAIT = BT_EVENT_UPDATE + 1 };
    bt_json args = bt_json_get(at, "args");
    int kind;
    if (strcmp(bt_json_string(bt_json_get(at, "ph"), ""), "X") != 0 ||
        bt_choose(&kind, bt_json_string(bt_json_get(at, "cat"), ""), categories, "", NULL))
        return false;
    double start = 1e-6 * bt_json_number(bt_json_need(at, "ts"), -1e18, 1e18, 0);
    *out = (traced){
        .step = (int)bt_json_int(bt_json_get(args, "step"), 0, INT32_MAX, 0),
        .is_wait = kind == WAIT,
        .event = {.kind = kind == WAIT ? BT_EVENT_SYNC : (bt_event_kind)kind,
                  .device = (int)bt_json_int(bt_json_need(at, "pid"), 0, device_count - 1, 0),
                  .peer = (int)bt_json_int(bt_json_get(args, "peer"), -1, INT32_MAX, -1),
                  .pass = {.stage = -1, .micro_batch = -1},
                  .start = start,
                  .end = start + 1e-6 * bt_json_number(bt_json_need(at, "dur"), 0, 1e18, 0),
                  .bytes = bt_json_number(bt_json_get(args, "bytes"), 0, 1e18, 0)},
    };
    bool named = find_pass(&out->event.pass, bt_json_string(bt_json_get(at, "name"), ""));
    return out->step > 0 && (named || kind != BT_EVENT_PASS);
}

static int by_step_and_time(const void *left, const void *right)
{
    const traced *a = left, *b = right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    return (a->event.start > b->event.start) - (a->event.start < b->event.start);
}

static int by_length(const void *left, const void *right)
{
    const step_span *a = left, *b = right;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

static step_span find_median_step(const traced *events, int count, step_span *spans)
{
    int span_count = 0;
    for (int e = 0; e < count; e++) {
        if (e == 0 || events[e].step != events[e - 1].step)
            spans[span_count++] = (step_span){.first = e, .start = events[e].event.start};
        step_span *span = &spans[span_count - 1];
        span->count++;
        span->seconds = fmax(span->seconds, events[e].event.end - span->start);
    }
    qsort(spans, span_count, sizeof *spans, by_length);
    return spans[(span_count - 1) / 2];
}

static void keep_step(bt_timeline *out, const traced *events, step_span span)
{
    out->step_seconds = span.seconds;
    for (int e = span.first; e < span.first + span.count; e++) {
        bt_event event = events[e].event;
        event.start -= span.start;
        event.end -= span.start;
        if (event.kind == BT_EVENT_PASS || event.kind == BT_EVENT_UPDATE)
            out->devices[event.device].compute_seconds += event.end - event.start;
        if (!events[e].is_wait)
            out->events[out->event_count++] = event;
    }
}

static baton_status read_events(bt_timeline *out, int *step, bt_json list)
{
    int length = bt_json_length(list), count = 0;
    traced *events = BT_NEW(&out->arena, traced, length);
    step_span *spans = BT_NEW(&out->arena, step_span, length);
    out->events = BT_NEW(&out->arena, bt_event, length);
    out->devices = BT_NEW(&out->arena, bt_device_use, out->device_count);
    if (out->arena.failed)
        return bt_fail_memory(list.reader->err);
    for (int e = 0; e < length && list.reader->status == BATON_OK; e++)
        count += read_event(&events[count], bt_json_at(list, e), out->device_count);
    if (list.reader->status != BATON_OK || count == 0)
        return list.reader->status;

    qsort(events, count, sizeof *events, by_step_and_time);
    step_span span = find_median_step(events, count, spans);
    keep_step(out, events, span);
    *step = span.seconds > 0 ? events[span.first].step : 0;
    return BATON_OK;
}

baton_status bt_trace_read(bt_timeline *out, int *step, const char *path, int device_count,
                           baton_error *err)
{
    *out = (bt_timeline){.device_count = device_count};
    *step = 0;
    json_t *root;
    baton_status status = bt_json_load(&root, path, MAX_TRACE_BYTES, err);
    if (status != BATON_OK)
        return status;
    bt_json_reader reader = {.file = path, .err = err};
    status = read_events(out, step, bt_json_need(bt_json_root(&reader, root), "traceEvents"));
    json_decref(root);
    return status;
}
