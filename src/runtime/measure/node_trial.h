/* One node of a model, run by itself on made-up values through the compiler that training uses. */
#ifndef BT_RUNTIME_MEASURE_NODE_TRIAL_H
#define BT_RUNTIME_MEASURE_NODE_TRIAL_H

#include "runtime/activity.h"
#include "runtime/program/placement.h"

typedef struct {
    const baton_model *model;
    const bt_workload *work;
    const int *batch_sizes; /* ascending */
    int batch_size_count;
    int timed_sizes;      /* the others are scaled from the last of these */
    int length;           /* of each sample's ragged tensors */
    size_t cycled_bytes;  /* copies of the weights up to this size keep them out of the caches */
    double largest_bytes; /* a batch size that needs more is scaled from a smaller one */
    bool has_pairs;       /* so the first loss runs twice */
} bt_trial_options;

typedef struct bt_node_trial bt_node_trial;

/* Compiles the node, and fills in the bytes of a cost for each batch size. Borrows the options.
 * Release `*out` also after a failure. */
baton_status bt_node_trial_create(bt_node_trial **out, bt_node_cost *costs, int node,
                                  const bt_trial_options *options, baton_error *err);
void bt_node_trial_free(bt_node_trial *trial);

typedef struct {
    size_t copy_bytes, pool_bytes; /* its weights with their gradients, and its activations */
    int runnable;                  /* of the batch sizes */
} bt_node_trial_needs;

bt_node_trial_needs bt_node_trial_needs_of(const bt_node_trial *trial);

/* Takes its memory. Runs go through the copies of the weights in turn. */
baton_status bt_node_trial_load(bt_node_trial *trial, size_t copies, baton_error *err);

/* Runs the next of its three passes for a batch size, by index, and returns the seconds. */
double bt_node_trial_run(bt_node_trial *trial, int size, int pass);

/* Normally distributed, but repeating, which is quick. */
void bt_fill_with_noise(float *out, size_t count, float deviation);

/* Sorts the values. Of two it takes the lower, since noise only ever adds time. */
double bt_median(double *values, int count);

#endif
