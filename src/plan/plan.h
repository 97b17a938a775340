/* The plan: which devices hold which nodes, and the passes that each device runs, in order. */
#ifndef BT_PLAN_PLAN_H
#define BT_PLAN_PLAN_H

#include "base/memory.h"
#include "profile/profile.h"

typedef enum {
    BT_FORWARD,         /* F */
    BT_BACKWARD,        /* B: I and W in one */
    BT_BACKWARD_INPUT,  /* I */
    BT_BACKWARD_WEIGHT, /* W */
} bt_pass_kind;

typedef struct {
    int stage;
    int micro_batch;
    bt_pass_kind kind;
} bt_pass;

typedef struct {
    bt_pass *passes;
    int pass_count;
} bt_program;

/* Edges lead only to the same stage or a later one. A micro-batch belongs to the replica whose
 * program has its F. */
typedef struct {
    const char **nodes; /* by name; input nodes may be left out */
    int node_count;
    int *devices, device_count;
    bool recompute; /* F keeps only the stage's inputs, and B or I repeats it first */
} bt_stage;

typedef struct {
    double step_seconds, speedup, lower_bound_seconds;
    double *peak_memory_bytes; /* for each program; NULL if the plan has not been priced */
} bt_prediction;

typedef struct baton_plan {
    bt_arena arena;     /* owns the plan and all that it points to */
    const char *source; /* the file's path, for messages */
    int global_batch, micro_batch;
    const char *schedule; /* only a label once there are programs */
    bt_stage *stages;
    int stage_count;
    bt_program *programs; /* for each device; none in a hand-written plan until it is completed */
    int program_count;
    bt_prediction predicted;
} baton_plan;

/* Proves that the plan covers this profile on `device_count` devices: every node in one stage,
 * every pass once and in order, and no deadlock. */
baton_status bt_plan_verify(const baton_plan *plan, const baton_profile *profile, int device_count,
                            baton_error *err);

#endif
