/* What a rank measures of its own steps between two reviews. */
#ifndef BT_RUNTIME_PLANNING_STOPWATCH_H
#define BT_RUNTIME_PLANNING_STOPWATCH_H

#include "runtime/measure/node_kinds.h"
#include "runtime/planning/correction.h"

typedef struct {
    baton_team *team;
    const baton_model *model;
    bt_node_kinds kinds;
    bt_node_time *nodes;     /* for the activity log of each step */
    bt_timing *timings;      /* this rank's, and after collecting on rank 0 every rank's */
    bt_link_meter meters[2]; /* as they stood at the last reset */
    double next_probe;
} bt_stopwatch;

/* False if memory ran out. */
bool bt_stopwatch_create(bt_stopwatch *out, baton_team *team, const baton_model *model,
                         bt_arena *arena);

void bt_stopwatch_reset(bt_stopwatch *stopwatch);

/* Takes in a step's log, and clears `nodes` for the next. */
void bt_stopwatch_add_step(bt_stopwatch *stopwatch, const bt_activity_log *log);

/* For a rank without work, as a step begins: now and then it times products instead, so that it
 * can be given work again. `unit_flops` is a speed of 1. */
void bt_stopwatch_probe(bt_stopwatch *stopwatch, double step_seconds, double unit_flops);

/* Collective. */
baton_status bt_stopwatch_collect(bt_stopwatch *stopwatch, baton_error *err);

#endif
