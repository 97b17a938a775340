/* The profile: a model as the planner sees it, a graph of nodes with times and sizes. */
#ifndef BT_PROFILE_PROFILE_H
#define BT_PROFILE_PROFILE_H

#include "base/memory.h"
#include "base/names.h"

/* One node at one micro-batch size. */
typedef struct {
    double forward, backward_input, backward_weight; /* seconds on a device of speed 1 */
    double output_bytes;
    double saved_bytes;     /* held from F until I or B ends */
    double deferred_bytes;  /* held from I until W ends */
    double workspace_bytes; /* held only while one of its passes runs */
} bt_node_cost;

typedef struct {
    const char *name;
    const char *label; /* what it is, in the profiler's words */
    bool is_input;     /* data loading: it costs nothing, and any stage can read it */
    int *inputs, input_count;
    double parameter_bytes; /* its own weights, without tied ones */
    double frozen_bytes;    /* the part of them with no gradient, optimizer state or sync */
    bt_node_cost *costs;    /* one for each of the profile's batch sizes */

    /* Set by bt_profile_finish. */
    int *readers, reader_count;
    bool needs_gradient; /* a trainable weight lies in it or upstream of it */
} bt_profile_node;

/* A weight that several nodes use. Each of their devices holds it once, and syncs its gradient. */
typedef struct {
    const char *name;
    double bytes;
    bool frozen;
    int *nodes, node_count;
} bt_profile_tie;

typedef struct baton_profile {
    bt_arena arena;                     /* owns the profile and all that it points to */
    const char *source;                 /* the file's path, for messages */
    const char *model;                  /* a name for people */
    int *batch_sizes, batch_size_count; /* ascending */
    bt_profile_node *nodes;             /* in topological order once finished */
    int node_count;
    bt_profile_tie *ties;
    int tie_count;
    bt_names node_names;

    /* What the profiler knows of the framework that will run the plan. Zero where it is silent. */
    double update_seconds_per_byte; /* the optimizer step, for each trainable byte */
    double device_overhead_bytes;   /* what a process holds before it has any model */
    /* The nodes came from baton's own layer graph. Stages must then follow the nodes' order, which
     * fixes the order of gradient sums, and the optimizer is sharded: gradients are reduced and
     * scattered during the backward pass, each holder updates its share once all have finished,
     * and the weights are then gathered. */
    bool native;
} baton_profile;

/* An empty profile for a reader or profiler to fill, with BT_PUSH and the profile's arena. */
baton_status bt_profile_create(baton_profile **out, const char *source, baton_error *err);

/* Checks the figures, refuses cycles and repeated names, sorts the nodes (an order that is
 * already topological is kept) and sets the derived fields. */
baton_status bt_profile_finish(baton_profile *profile, baton_error *err);

/* A node's cost at any micro-batch size: interpolated, or scaled from the nearest size. */
bt_node_cost bt_profile_cost(const baton_profile *profile, int node, int micro_batch);

#endif
