/* The inside of a routine: routine.c builds it, and execute.c runs it. */
#ifndef BT_RUNTIME_ROUTINE_H
#define BT_RUNTIME_ROUTINE_H

#include "runtime/engine_state.h"
#include "runtime/program/local_batch.h"
#include "runtime/program/tape.h"
#include "runtime/rounded_weights.h"
#include "runtime/shards/exact_sum.h"

/* What the ranks add up at the end of a run. */
typedef struct {
    bt_exact_sum loss, squares;
    int64_t targets, correct; /* of the first loss layer */
    int64_t positions;
} bt_run_totals;

typedef struct {
    int param, own_index;
    int writes, writes_left; /* by the tape's operations */
    bool written;            /* in this run */
    bool is_held;            /* until `last_remote_send`, which counts as a write */
} bt_gradient_term;

struct bt_routine {
    bt_engine *engine;
    bt_routine *next;
    bt_workload work;
    bt_tape tape;
    bt_pages own_pool, *pool;
    bt_rounded_weights rounded;
    bt_transfer *transfers; /* by message */
    bt_gradient_term *terms;
    const bt_op *last_remote_send; /* NULL if there is none */
    bool *has_gradient;            /* by parameter */
    void **outputs;
    bool splits_losses;   /* several ranks run the same loss layer */
    bt_local_batch batch; /* only after bt_routine_reserve_batch */

    /* Of the current run. */
    const bt_routine_input *input;
    bt_batch *batches; /* as the tape's; those past the end of a short batch have 0 samples */
    int32_t *offsets;  /* theirs */
    int64_t *targets;  /* by the method's losses */
    bt_run_totals totals;
    double *sample_losses;              /* with pairs: of the whole batch */
    float *sample_scales;               /* of one micro-batch */
    double pass_start, pass_start_used; /* by bt_now and by bt_thread_seconds */
    int last_node;
};

/* Collective. For callers that hold no more of a batch than this rank needs. */
baton_status bt_routine_reserve_batch(bt_routine *routine, baton_error *err);

/* About the most that a rank takes to compile and hold its training routine and its local batch,
 * without the pool. It matters where a step has thousands of micro-batches. */
double bt_estimate_tape_bytes(const bt_layer_placement *placement, int rank);

/* The term that a layer's weight adds its gradient to; NULL if it is frozen. */
static inline bt_gradient_term *bt_routine_term(const bt_routine *routine, int layer, int slot)
{
    const bt_engine *engine = routine->engine;
    int param = engine->model->layers[layer].layer.weights[slot].param;
    if (!engine->model->params[param].trainable)
        return NULL;
    return &routine->terms[engine->shards.params[param].first_term +
                           engine->shards.term_of_slot[layer * BT_MAX_WEIGHTS + slot]];
}

#endif
