#include "runtime/train/trace.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"

enum { MAIN_TRACK, SYNC_TRACK, FIRST_MESSAGE_TRACK, MESSAGE_TRACKS = 16 };

static const struct {
    const char *category, *name;
    int track;
} kinds[] = {
    [BT_ACTIVITY_PASS] = {"pass", NULL, MAIN_TRACK},
    [BT_ACTIVITY_MESSAGE] = {"message", NULL, FIRST_MESSAGE_TRACK},
    [BT_ACTIVITY_WAIT] = {"wait", "wait", MAIN_TRACK},
    [BT_ACTIVITY_GRADIENT_SYNC] = {"sync", "gradients", SYNC_TRACK},
    [BT_ACTIVITY_UPDATE] = {"update", "update", MAIN_TRACK},
    [BT_ACTIVITY_WEIGHT_SYNC] = {"sync", "weights", SYNC_TRACK},
};

baton_status bt_step_list_has(bool *out, const char *list, int64_t step, baton_error *err)
{
    *out = strcmp(list, "all") == 0;
    if (*out)
        return BATON_OK;
    for (char *at = (char *)list; isdigit((unsigned char)*at); at++) {
        int64_t first = strtoll(at, &at, 10), last = first;
        if (at[0] == '-' && isdigit((unsigned char)at[1]))
            last = strtoll(at + 1, &at, 10);
        *out |= first <= step && step <= last;
        if (first < 1 || last < first || (*at && *at != ','))
            break;
        if (!*at)
            return BATON_OK;
    }
    return bt_fail_input(err, "'%s' is not a list of steps such as 3,10-12, or 'all'", list);
}

baton_status bt_trace_prepare(bt_trace *trace, baton_team *team, int events, baton_error *err)
{
    /* Rank 0 takes in each rank's events in turn, and the sum is a bound for any of them. */
    int64_t total = events;
    baton_status status = bt_team_sum(team, &total, 1, err);
    if (status != BATON_OK)
        return status;
    trace->capacity = team->rank == 0 ? (int)total : events;
    free(trace->events);
    trace->events = calloc((size_t)trace->capacity, sizeof *trace->events);
    trace->origin = trace->origin ?: bt_now();
    return baton_team_agree(team, trace->events ? BATON_OK : bt_fail_memory(err), err);
}

/* How far a rank's clock is ahead of rank 0's, from the quickest of a few round trips. */
static baton_status compare_clocks(double *ahead, baton_team *team, int rank, baton_error *err)
{
    enum { TRIES = 8 }; /* more would steady the clocks, but rank 0 pays them for every rank */
    baton_status status = BATON_OK;
    double quickest = INFINITY;
    for (int i = 0; status == BATON_OK && i < TRIES; i++) {
        double asked = bt_now(), theirs = 0;
        status = team->rank == 0 ? bt_team_send(team, rank, &theirs, 0, err)
                                 : bt_team_receive(team, 0, &theirs, 0, err);
        theirs = bt_now();
        if (status == BATON_OK)
            status = team->rank == 0 ? bt_team_receive(team, rank, &theirs, sizeof theirs, err)
                                     : bt_team_send(team, 0, &theirs, sizeof theirs, err);
        double answered = bt_now();
        if (answered - asked < quickest) {
            quickest = answered - asked;
            *ahead = theirs - (asked + answered) / 2;
        }
    }
    if (team->members[rank].machine == team->members[0].machine)
        *ahead = 0; /* they read the same clock */
    return status;
}

/* Events on a track must not overlap, so messages spread over several. */
static int choose_track(const bt_activity *event, double busy_until[MESSAGE_TRACKS])
{
    int lane = 0;
    if (event->kind != BT_ACTIVITY_MESSAGE)
        return kinds[event->kind].track;
    while (lane < MESSAGE_TRACKS - 1 && busy_until[lane] > event->start)
        lane++;
    busy_until[lane] = fmax(busy_until[lane], event->end);
    return FIRST_MESSAGE_TRACK + lane;
}

static void print_events(bt_trace *trace, int rank, int64_t step, int count, double ahead)
{
    double busy_until[MESSAGE_TRACKS] = {0};
    for (const bt_activity *event = trace->events; event < trace->events + count; event++) {
        bt_pass_name pass = bt_show_pass(event->pass);
        const char *name = kinds[event->kind].name;
        bt_buffer_printf(&trace->text,
                         ",\n{\"name\": \"%s\", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": %d, "
                         "\"tid\": %d, \"ts\": %.1f, \"dur\": %.1f, \"args\": {\"step\": %" PRId64,
                         name ? name : pass.text, kinds[event->kind].category, rank,
                         choose_track(event, busy_until),
                         (event->start - ahead - trace->origin) * 1e6,
                         (event->end - event->start) * 1e6, step);
        if (event->peer >= 0)
            bt_buffer_printf(&trace->text, ", \"peer\": %d", event->peer);
        if (event->bytes)
            bt_buffer_printf(&trace->text, ", \"bytes\": %zu", event->bytes);
        bt_buffer_puts(&trace->text, "}}");
    }
}

static baton_status hand_over(bt_trace *trace, baton_team *team, int rank, int *count,
                              baton_error *err)
{
    baton_status status = team->rank == 0 ? bt_team_receive(team, rank, count, sizeof *count, err)
                                          : bt_team_send(team, 0, count, sizeof *count, err);
    size_t bytes = (size_t)*count * sizeof *trace->events;
    if (status != BATON_OK)
        return status;
    return team->rank == 0 ? bt_team_receive(team, rank, trace->events, bytes, err)
                           : bt_team_send(team, 0, trace->events, bytes, err);
}

baton_status bt_trace_add_step(bt_trace *trace, baton_team *team, int64_t step, int count,
                               baton_error *err)
{
    baton_status status = BATON_OK;
    for (int rank = 0; status == BATON_OK && rank < team->size; rank++) {
        double ahead = 0;
        if (rank > 0 && (team->rank == 0 || team->rank == rank)) {
            status = compare_clocks(&ahead, team, rank, err);
            if (status == BATON_OK)
                status = hand_over(trace, team, rank, &count, err);
        }
        if (status == BATON_OK && team->rank == 0)
            print_events(trace, rank, step, count, ahead);
    }
    return status;
}

static void print_label(bt_buffer *out, const char *what, int rank, int track, json_t *name)
{
    json_t *label = json_pack("{s:s, s:s, s:i, s:i, s:{s:o}}", "name", what, "ph", "M", "pid", rank,
                              "tid", track, "args", "name", name);
    bt_buffer_puts(out, rank == 0 && what[0] == 'p' ? "" : ",");
    bt_json_print(out, label, 0);
    json_decref(label);
}

baton_status bt_trace_save(const bt_trace *trace, const baton_team *team, const char *path,
                           baton_error *err)
{
    static const char *const track_names[] = {"compute", "sync", "messages"};
    bt_buffer file = {0};
    bt_buffer_puts(&file, "{\"format\": \"baton-trace\", \"version\": 1, \"traceEvents\": [\n");
    for (int rank = 0; rank < team->size; rank++) {
        char name[100];
        bt_format(name, sizeof name, "rank %d (%s)", rank, team->members[rank].host_name);
        print_label(&file, "process_name", rank, MAIN_TRACK, bt_json_text(name));
        for (int track = 0; track < BT_COUNT(track_names); track++)
            print_label(&file, "thread_name", rank, track, json_string(track_names[track]));
    }
    if (trace->text.length)
        bt_buffer_append(&file, trace->text.data, trace->text.length);
    bt_buffer_puts(&file, "\n]}\n");
    baton_status status = file.failed || trace->text.failed
                              ? bt_fail_memory(err)
                              : bt_file_write(path, file.data, file.length, err);
    bt_buffer_free(&file);
    return status;
}

void bt_trace_free(bt_trace *trace)
{
    free(trace->events);
    bt_buffer_free(&trace->text);
}
