/* trace.json: what every rank did in chosen steps, on rank 0's clock, for Perfetto. */
#ifndef BT_RUNTIME_TRAIN_TRACE_H
#define BT_RUNTIME_TRAIN_TRACE_H

#include "base/buffer.h"
#include "runtime/activity.h"
#include "runtime/ranks/team.h"

/* Starts as {0}. */
typedef struct {
    bt_activity *events; /* of one rank and step */
    int capacity;
    double origin;  /* the time that the file calls 0 */
    bt_buffer text; /* of the events so far, on rank 0 */
} bt_trace;

/* Whether a list such as "3,10-12" or "all" has `step`. Fails if it is no such list. */
baton_status bt_step_list_has(bool *out, const char *list, int64_t step, baton_error *err);

/* Collective. `events` is the most that this rank has in a step. Call it again for a new plan. */
baton_status bt_trace_prepare(bt_trace *trace, baton_team *team, int events, baton_error *err);

/* Collective. Adds a step whose first `count` events the log wrote to `trace->events`. */
baton_status bt_trace_add_step(bt_trace *trace, baton_team *team, int64_t step, int count,
                               baton_error *err);

/* For rank 0. */
baton_status bt_trace_save(const bt_trace *trace, const baton_team *team, const char *path,
                           baton_error *err);

void bt_trace_free(bt_trace *trace);

#endif
