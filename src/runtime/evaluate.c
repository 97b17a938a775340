#include "runtime/evaluate.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/routine.h"

struct bt_evaluator {
    bt_evaluator_options options;
    bt_routine *routine; /* the engine's */
    int64_t first;       /* the examples before the present batch */
};

baton_status bt_evaluator_create(bt_evaluator **out, baton_team *team, bt_engine *engine,
                                 const bt_evaluator_options *options, baton_error *err)
{
    *out = NULL;
    bt_evaluator *evaluator = calloc(1, sizeof *evaluator);
    baton_status status = baton_team_agree(team, evaluator ? BATON_OK : bt_fail_memory(err), err);
    if (evaluator && status == BATON_OK) {
        bt_routine_options routine = {.method = options->method,
                                      .with_outputs = options->with_outputs};
        evaluator->options = *options;
        status = bt_routine_create(&evaluator->routine, engine, &routine, err);
        if (status == BATON_OK)
            status = bt_routine_reserve_batch(evaluator->routine, err);
    }
    if (status == BATON_OK)
        *out = evaluator;
    else
        bt_evaluator_free(evaluator);
    return status;
}

void bt_evaluator_free(bt_evaluator *evaluator)
{
    free(evaluator);
}

int64_t bt_evaluated_samples(const bt_evaluator_options *options)
{
    int64_t size = bt_example_count(options->dataset);
    return options->max_samples > 0 ? BT_MIN(size, options->max_samples) : size;
}

int64_t bt_evaluated_sample(const bt_evaluator_options *options, int64_t position)
{
    return (int64_t)((__int128)position * bt_example_count(options->dataset) /
                     bt_evaluated_samples(options));
}

static int64_t example_at(const void *context, int place)
{
    const bt_evaluator *evaluator = context;
    return bt_evaluated_sample(&evaluator->options, evaluator->first + place);
}

static baton_status run(bt_evaluator *evaluator, bool sets_reference, bt_evaluation *result,
                        baton_error *err)
{
    const bt_evaluator_options *options = &evaluator->options;
    const bt_samples *samples = &evaluator->routine->batch.samples;
    int64_t total = bt_evaluated_samples(options);
    double loss_sum = 0;
    bt_routine_input input = {
        .samples = samples, .preference = options->preference, .sets_reference = sets_reference};
    *result = (bt_evaluation){0};
    for (int64_t first = 0; first < total; first += options->batch) {
        int count = (int)BT_MIN(options->batch, total - first);
        evaluator->first = first;
        bt_local_batch_read(&evaluator->routine->batch, options->dataset, count, example_at,
                            evaluator, bt_pairs_in_batch(options->preference));
        bt_samples counted = {.count = bt_whole_count(samples)};
        bt_routine_result batch;
        baton_status status = bt_routine_run(evaluator->routine, &input, &batch, err);
        if (status == BATON_OK && options->on_batch)
            status =
                options->on_batch(options->context, first,
                                  options->with_outputs ? samples : &counted, batch.outputs, err);
        if (status != BATON_OK)
            return status;
        loss_sum += batch.loss * (double)batch.targets;
        result->samples += count;
        result->targets += batch.targets;
        result->correct += batch.correct;
        for (int side = 0; side < BT_SIDES; side++)
            result->rewards[side] += batch.rewards[side] * (double)batch.targets / (double)total;
    }
    result->loss = result->targets ? loss_sum / (double)result->targets : NAN;
    return BATON_OK;
}

baton_status bt_evaluator_run(bt_evaluator *evaluator, bt_evaluation *result, baton_error *err)
{
    return run(evaluator, false, result, err);
}

baton_status bt_evaluator_set_reference(bt_evaluator *evaluator, baton_error *err)
{
    return run(evaluator, true, &(bt_evaluation){0}, err);
}
