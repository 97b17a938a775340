/* Forward-only passes over a data set, on an engine that may be training in between. With pairs,
 * counts and indices are of pairs. */
#ifndef BT_RUNTIME_EVALUATE_H
#define BT_RUNTIME_EVALUATE_H

#include "data/dataset.h"
#include "runtime/engine.h"

typedef struct {
    const baton_model *model;
    const bt_dataset *dataset;
    int method;
    int batch;           /* the global batch of the engine's plan */
    int64_t max_samples; /* only so many, spread evenly over the data set; 0 for all */
    /* If set, gets each batch with the method's outputs, on every rank. `first` counts the samples
     * before it. It must return the same status on all ranks. */
    baton_status (*on_batch)(void *context, int64_t first, const bt_samples *samples,
                             void *const *outputs, baton_error *err);
    bool with_outputs; /* if false, `on_batch` gets NULL for them, and only the samples' count */
    void *context;
    bt_preference *preference; /* with pairs */
} bt_evaluator_options;

/* How many samples a run takes, and the data set's index for each. */
int64_t bt_evaluated_samples(const bt_evaluator_options *options);
int64_t bt_evaluated_sample(const bt_evaluator_options *options, int64_t position);

typedef struct {
    double loss; /* the mean over all targets, however they fall into batches; 0 without any */
    int64_t samples, targets, correct;
    double rewards[BT_SIDES]; /* the means over the pairs */
} bt_evaluation;

typedef struct bt_evaluator bt_evaluator;

/* Collective. Reserves all the memory that a run takes. Borrows the engine, model and data set. */
baton_status bt_evaluator_create(bt_evaluator **out, baton_team *team, bt_engine *engine,
                                 const bt_evaluator_options *options, baton_error *err);
void bt_evaluator_free(bt_evaluator *evaluator);

/* Collective. Uses the engine's present weights, with dropout off. Does not allocate. */
baton_status bt_evaluator_run(bt_evaluator *evaluator, bt_evaluation *result, baton_error *err);

/* The same, to make those weights the reference of the options' `preference`. */
baton_status bt_evaluator_set_reference(bt_evaluator *evaluator, baton_error *err);

#endif
