/* What a rank spends its time on: always as totals, and on request as a list of events. */
#ifndef BT_RUNTIME_ACTIVITY_H
#define BT_RUNTIME_ACTIVITY_H

#include "plan/plan.h"

typedef enum {
    BT_ACTIVITY_PASS,
    BT_ACTIVITY_MESSAGE, /* from its posting at the sender until it has arrived */
    BT_ACTIVITY_WAIT,
    BT_ACTIVITY_GRADIENT_SYNC,
    BT_ACTIVITY_UPDATE,
    BT_ACTIVITY_WEIGHT_SYNC,
} bt_activity_kind;

typedef struct {
    bt_activity_kind kind;
    double start, end; /* on bt_now's clock */
    bt_pass pass;      /* the pass itself, or the one that sent the message */
    int peer;          /* of a message or a wait; -1 for all the others */
    size_t bytes;
} bt_activity;

/* A node's work in one step, by forward, input and weight pass. */
enum { BT_NODE_PASSES = 3 };
typedef struct {
    double seconds[BT_NODE_PASSES];
} bt_node_time;

typedef struct {
    double pass_seconds, update_seconds;
    double off_core_seconds; /* within passes, while something else had the core */
    double wait_seconds;     /* for a tensor, or for slower ranks at the end of a step */
    double sync_seconds;     /* moving and adding what computing did not hide */
    bt_node_time *nodes;     /* by node; NULL unless they are wanted */
    double positions;        /* of the micro-batch of each pass, summed */
    bt_activity *events;     /* NULL unless they are wanted */
    int event_count, event_capacity;
} bt_activity_log;

static inline void bt_activity_add(bt_activity_log *log, bt_activity event)
{
    if (log->events && log->event_count < log->event_capacity)
        log->events[log->event_count++] = event;
}

#endif
