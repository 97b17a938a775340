/* A plan laid over a model: which rank runs each layer for each micro-batch, and what a routine
 * asks of each layer. */
#ifndef BT_RUNTIME_PROGRAM_PLACEMENT_H
#define BT_RUNTIME_PROGRAM_PLACEMENT_H

#include "model/model.h"
#include "plan/plan.h"

typedef struct {
    const baton_model *model;
    const baton_plan *plan;
    int micro_batches;
    int *stage_of_layer;
    int *runners; /* the rank, by stage and then micro-batch; see `is_excerpt` */
} bt_layer_placement;

/* The plan must be verified. False if memory ran out. */
bool bt_layer_placement_create(bt_layer_placement *out, const baton_model *model,
                               const baton_plan *plan, const int *stage_of_node, bt_arena *arena);

static inline int bt_runner(const bt_layer_placement *placement, int stage, int micro_batch)
{
    return placement->runners[(size_t)stage * placement->micro_batches + micro_batch];
}

/* How many micro-batches of a stage a rank runs. */
int bt_count_runs(const bt_layer_placement *placement, int stage, int rank);

/* The micro-batches that a rank runs in any stage, ascending. NULL if memory ran out. */
int *bt_own_micro_batches(int *count, const bt_layer_placement *placement, int rank,
                          bt_arena *arena);
/* The index of one in such a list, which has it. */
int bt_find_micro_batch(const int *list, int count, int micro_batch);

typedef struct {
    int method;
    bool backward;      /* also leave the gradients of the loss, summed over all ranks */
    bool dropout;       /* as in training */
    bool with_outputs;  /* collect the method's outputs on every rank */
    bool with_state;    /* generation: layers keep a cache between runs */
    bool keeps_rounded; /* weights, where that pays: see rounded_weights.h */
    /* With `backward`: start from gradients that the caller gives for the outputs, in addition to
     * the method's losses. */
    bool with_output_gradients;
} bt_routine_options;

/* The part of a model that one routine uses. */
typedef struct {
    bt_routine_options options;
    const bt_method *method;
    bool *runs;         /* by layer */
    bool *has_gradient; /* by tensor: a trainable weight lies upstream */
    bool *trains;       /* by layer: it gets weight gradients */
} bt_workload;

/* False if memory ran out. */
bool bt_workload_create(bt_workload *out, const baton_model *model,
                        const bt_routine_options *options, bt_arena *arena);

static inline bool bt_is_loss(const bt_layer *layer)
{
    return layer->ops->count_targets != NULL;
}

#endif
