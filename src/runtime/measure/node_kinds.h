/* Which nodes of a model do the same work, so that one trial serves them all. */
#ifndef BT_RUNTIME_MEASURE_NODE_KINDS_H
#define BT_RUNTIME_MEASURE_NODE_KINDS_H

#include "runtime/program/placement.h"

typedef struct {
    int *first;   /* by node: the first of its kind */
    int *counts;  /* by first node: how many there are of its kind */
    int *numbers; /* by node: its kind's, from 0 */
    int count;
} bt_node_kinds;

/* False if memory ran out. */
bool bt_node_kinds_create(bt_node_kinds *out, const baton_model *model, const bt_workload *work,
                          bt_arena *arena);

#endif
