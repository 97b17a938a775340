#include "runtime/train/trace.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"

enum { MAIN_TRACK, SYNC_TRACK, FIRST_MESSAGE_TRACK, MESSAGE_TRACKS = 16 };

enum { CLOCK_TRIES = 8 }; /* more would steady the clocks, and delay each traced step */
/* More would take rank 0 fewer messages, and every rank more room: these are 14 KiB. */
enum { EVENTS_A_MESSAGE = 256 };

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
    if (!trace->events)
        trace->origin = bt_now();
    int capacity = BT_MAX(BT_MAX(events, trace->capacity), EVENTS_A_MESSAGE);
    bt_activity *room = realloc(trace->events, (size_t)capacity * sizeof *room);
    if (room) {
        trace->events = room;
        trace->capacity = capacity;
    }
    return baton_team_agree(team, room ? BATON_OK : bt_fail_memory(err), err);
}

/* How far this rank's clock is ahead of rank 0's, from the quickest of a few round trips to a rank
 * that knows its own lead. */
static baton_status ask_for_time(double *ahead, baton_team *team, int from, baton_error *err)
{
    baton_status status = BATON_OK;
    double quickest = INFINITY;
    for (int i = 0; status == BATON_OK && i < CLOCK_TRIES; i++) {
        double asked = bt_now(), first_clock = 0;
        status = bt_team_send(team, from, &first_clock, 0, err);
        if (status == BATON_OK)
            status = bt_team_receive(team, from, &first_clock, sizeof first_clock, err);
        double answered = bt_now();
        if (answered - asked < quickest) {
            quickest = answered - asked;
            *ahead = (asked + answered) / 2 - first_clock;
        }
    }
    if (team->members[team->rank].machine == team->members[0].machine)
        *ahead = 0; /* they read the same clock */
    return status;
}

static baton_status tell_time(baton_team *team, int to, double ahead, baton_error *err)
{
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < CLOCK_TRIES; i++) {
        status = bt_team_receive(team, to, &ahead, 0, err);
        double first_clock = bt_now() - ahead;
        if (status == BATON_OK)
            status = bt_team_send(team, to, &first_clock, sizeof first_clock, err);
    }
    return status;
}

/* Collective. The ranks that know rank 0's time double in each round. */
static baton_status compare_clocks(double *ahead, baton_team *team, baton_error *err)
{
    baton_status status = BATON_OK;
    int rank = team->rank;
    *ahead = 0;
    for (int knowing = 1; status == BATON_OK && knowing < team->size; knowing *= 2) {
        if (rank < knowing && rank + knowing < team->size)
            status = tell_time(team, rank + knowing, *ahead, err);
        else if (rank >= knowing && rank < 2 * knowing)
            status = ask_for_time(ahead, team, rank - knowing, err);
    }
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

static void print_events(bt_trace *trace, int rank, int64_t step, int count,
                         double busy_until[MESSAGE_TRACKS])
{
    for (const bt_activity *event = trace->events; event < trace->events + count; event++) {
        bt_pass_name pass = bt_show_pass(event->pass);
        const char *name = kinds[event->kind].name;
        bt_buffer_printf(&trace->text,
                         ",\n{\"name\": \"%s\", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": %d, "
                         "\"tid\": %d, \"ts\": %.1f, \"dur\": %.1f, \"args\": {\"step\": %" PRId64,
                         name ? name : pass.text, kinds[event->kind].category, rank,
                         choose_track(event, busy_until), (event->start - trace->origin) * 1e6,
                         (event->end - event->start) * 1e6, step);
        if (event->peer >= 0)
            bt_buffer_printf(&trace->text, ", \"peer\": %d", event->peer);
        if (event->bytes)
            bt_buffer_printf(&trace->text, ", \"bytes\": %zu", event->bytes);
        bt_buffer_puts(&trace->text, "}}");
    }
}

static baton_status hand_over(bt_trace *trace, baton_team *team, int count, double ahead,
                              baton_error *err)
{
    for (int i = 0; i < count; i++) {
        trace->events[i].start -= ahead;
        trace->events[i].end -= ahead;
    }
    baton_status status = bt_team_send(team, 0, &count, sizeof count, err);
    for (int at = 0; status == BATON_OK && at < count; at += EVENTS_A_MESSAGE)
        status =
            bt_team_send(team, 0, trace->events + at,
                         (size_t)BT_MIN(count - at, EVENTS_A_MESSAGE) * sizeof *trace->events, err);
    return status;
}

static baton_status take_over(bt_trace *trace, baton_team *team, int rank, int64_t step,
                              baton_error *err)
{
    double busy_until[MESSAGE_TRACKS] = {0};
    int left = 0;
    baton_status status = bt_team_receive(team, rank, &left, sizeof left, err);
    for (; status == BATON_OK && left > 0; left -= EVENTS_A_MESSAGE) {
        int count = BT_MIN(left, EVENTS_A_MESSAGE);
        status =
            bt_team_receive(team, rank, trace->events, (size_t)count * sizeof *trace->events, err);
        if (status == BATON_OK)
            print_events(trace, rank, step, count, busy_until);
    }
    return status;
}

baton_status bt_trace_add_step(bt_trace *trace, baton_team *team, int64_t step, int count,
                               baton_error *err)
{
    double ahead;
    baton_status status = compare_clocks(&ahead, team, err);
    if (team->rank > 0)
        return status == BATON_OK ? hand_over(trace, team, count, ahead, err) : status;
    print_events(trace, 0, step, count, (double[MESSAGE_TRACKS]){0});
    for (int rank = 1; status == BATON_OK && rank < team->size; rank++)
        status = take_over(trace, team, rank, step, err);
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
    bt_output output;
    baton_status status = file.failed || trace->text.failed ? bt_fail_memory(err)
                                                            : bt_output_open(&output, path, err);
    if (status == BATON_OK) {
        static const char end[] = "\n]}\n";
        status = bt_output_write(&output, file.data, file.length, err);
        if (status == BATON_OK)
            status = bt_output_write(&output, trace->text.data, trace->text.length, err);
        if (status == BATON_OK)
            status = bt_output_write(&output, end, strlen(end), err);
        status = bt_output_close(&output, status, err);
    }
    bt_buffer_free(&file);
    return status;
}

void bt_trace_free(bt_trace *trace)
{
    free(trace->events);
    bt_buffer_free(&trace->text);
}
