/* baton_evaluate: an engine of its own around the evaluator that training uses too. */
#include "baton/evaluate.h"

#include <inttypes.h>
#include <math.h>

#include "inference/predictions.h"
#include "layers/setup.h"
#include "model/files/load.h"
#include "runtime/measure/products.h"
#include "runtime/saving/shared_data.h"

/* The default micro-batch, for sequences and for other samples. A larger one makes products more
 * efficient, and takes memory. Round figures, not tuned. */
enum { MICRO_BATCH_POSITIONS = 512, MICRO_BATCH_SAMPLES = 64 };
/* Keeps the pipeline's bubble under a fifth of a run; more would hold more samples at once. */
enum { MICRO_BATCHES_A_RANK = 4 };
enum { PROGRESS_SECONDS = 10 };

typedef struct {
    baton_team *team;
    baton_evaluate_options options;
    baton_data_options data;
    const bt_file_list *copies; /* of the data, on a host that lacks it */
    bt_evaluator_options run;
    bt_dataset *dataset;
    baton_model *shortened; /* to the longest sample, where that saves memory */
    baton_plan *plan;
    bt_arena arena;
    bt_predictions *predictions; /* on rank 0 */
    double started, reported;
} evaluation;

void baton_evaluate_options_init(baton_evaluate_options *options, size_t size)
{
    static const baton_evaluate_options defaults = {.size = sizeof defaults,
                                                    .dpo_beta = BT_DEFAULT_DPO_BETA};
    bt_options_init(options, size, &defaults);
}

static baton_status after_batch(void *context, int64_t first, const bt_samples *samples,
                                void *const *outputs, baton_error *err)
{
    evaluation *job = context;
    int64_t done = first + samples->count / bt_example_samples(job->dataset),
            total = bt_evaluated_samples(&job->run);
    if (bt_now() - job->reported >= PROGRESS_SECONDS && done < total) {
        job->reported = bt_now();
        bt_team_log(
            job->team, "%" PRId64 " of %" PRId64 " %s, %s left", done, total,
            job->data.pairs ? "pairs" : "samples",
            bt_show_seconds((job->reported - job->started) * (double)(total - done) / (double)done)
                .text);
    }
    if (!job->options.predictions)
        return BATON_OK;
    baton_status status = job->predictions
                              ? bt_predictions_add(job->predictions, first, samples, outputs, err)
                              : BATON_OK;
    return baton_team_agree(job->team, status, err);
}

static bool measures_loss(const evaluation *job)
{
    return !job->data.unlabelled && job->run.model->methods[job->run.method].loss_count > 0;
}

/* A model that cannot be shortened runs at its full length. */
static void shorten_model(evaluation *job)
{
    int longest = bt_dataset_longest(job->dataset);
    if (longest && longest < job->run.model->sequence_length &&
        bt_model_shorten(&job->shortened, job->run.model, longest, NULL) == BATON_OK)
        job->run.model = job->shortened;
}

static baton_status make_plan(evaluation *job, baton_error *err)
{
    const baton_model *model = job->run.model;
    int ranks = baton_team_size(job->team);
    int64_t samples = bt_evaluated_samples(&job->run), micro_batch = job->options.micro_batch;
    if (micro_batch == 0)
        micro_batch = model->sequence_length
                          ? bt_ceil_div(MICRO_BATCH_POSITIONS / bt_example_samples(job->dataset),
                                        model->sequence_length)
                          : MICRO_BATCH_SAMPLES;
    micro_batch = BT_MIN(micro_batch, samples);
    int64_t count = BT_MIN(ranks > 1 ? MICRO_BATCHES_A_RANK * ranks : 1,
                           BT_MIN(bt_ceil_div(samples, micro_batch), INT_MAX / micro_batch));
    job->run.batch = (int)(count * micro_batch);
    return bt_plan_by_weight(&job->plan, model, ranks, job->run.batch, (int)micro_batch, err);
}

static bool takes_same_samples(const baton_model *a, const baton_model *b)
{
    bool same = a->input_count == b->input_count;
    for (int i = 0; same && i < a->input_count; i++)
        same = bt_shape_equal(&a->inputs[i].shape, &b->inputs[i].shape) &&
               a->inputs[i].is_target == b->inputs[i].is_target &&
               a->inputs[i].index_limit == b->inputs[i].index_limit;
    return same;
}

static baton_status check_pairs(const evaluation *job, baton_error *err)
{
    const baton_evaluate_options *options = &job->options;
    const baton_model *model = job->run.model, *reference = options->reference;
    if (job->data.pairs != (reference != NULL))
        return bt_fail_input(
            err, reference ? "`reference` needs `pairs`"
                           : "`pairs` needs `reference`, the model that the training began with");
    baton_status status =
        bt_preference_check(model, job->run.method, job->data.pairs, options->dpo_beta, err);
    if (status != BATON_OK || !reference)
        return status;
    if (options->predictions)
        return bt_fail_input(err, "`pairs` gives no `predictions`");
    if (reference->training_method < 0 || !takes_same_samples(model, reference))
        return bt_fail_input(
            err, "%s: a reference needs a loss, and the vocabulary and `sequence_length` of %s",
            reference->source, model->source);
    return bt_preference_check(reference, reference->training_method, true, options->dpo_beta, err);
}

static baton_status share_data(evaluation *job, baton_error *err)
{
    bt_shared_data shared;
    baton_status status =
        bt_share_data(&shared, &job->data, (bt_input_run){0}, job->team, &job->arena, err);
    job->data = shared.options;
    job->copies = shared.copies;
    return status;
}

/* What each rank does alone. */
static baton_status prepare(evaluation *job, baton_error *err)
{
    const baton_evaluate_options *options = &job->options;
    baton_status status = BATON_OK;
    if (options->micro_batch < 0 || options->max_samples < 0)
        return bt_fail_input(err, "the micro-batch and the sample limit cannot be negative");
    if (options->method)
        status = bt_model_find_method(&job->run.method, job->run.model, options->method, err);
    if (status == BATON_OK && job->run.method < 0 && job->run.model->method_count == 1)
        job->run.method = 0;
    if (status == BATON_OK && job->run.method < 0)
        return bt_fail_input(err, "%s: no method has a loss; choose one with `method`",
                             job->run.model->source);
    if (status == BATON_OK && !measures_loss(job) && !options->predictions)
        return bt_fail_input(err, "without %s there is nothing to measure; ask for `predictions`",
                             job->data.unlabelled ? "labels" : "a loss");
    if (status == BATON_OK)
        status = check_pairs(job, err);
    if (status == BATON_OK)
        status = bt_dataset_open_for(&job->dataset, &job->data, job->run.model, job->run.method,
                                     (bt_dataset_use){.copies = job->copies}, err);
    job->run.dataset = job->dataset;
    if (status == BATON_OK)
        shorten_model(job);
    if (status == BATON_OK)
        status = make_plan(job, err);
    if (status == BATON_OK)
        status = bt_preference_create(&job->run.preference, job->dataset, job->run.batch,
                                      options->dpo_beta, &job->arena, err);
    if (status == BATON_OK && options->predictions && baton_team_rank(job->team) == 0)
        status = bt_predictions_open(&job->predictions, options->predictions, &job->run,
                                     !job->data.unlabelled, err);
    return status;
}

static baton_status agree_on_data(const evaluation *job, baton_error *err)
{
    uint64_t own = bt_dataset_fingerprint(job->dataset), first = own;
    baton_status status = bt_team_broadcast(job->team, &first, sizeof first, 0, err);
    if (status != BATON_OK)
        return status;
    if (own != first)
        status = bt_fail_input(err, "%s: rank %d reads other samples there than rank 0",
                               job->data.path, baton_team_rank(job->team));
    return baton_team_agree(job->team, status, err);
}

/* Without `totals`, the model's results become the reference. */
static baton_status run(evaluation *job, bt_evaluation *totals, baton_error *err)
{
    bt_engine *engine = NULL;
    bt_evaluator *evaluator = NULL;
    baton_status status = bt_engine_create(
        &engine, job->team, job->run.model, job->plan,
        &(bt_engine_options){.seed = job->options.seed, .has_pairs = job->data.pairs}, err);
    if (status == BATON_OK)
        status = bt_evaluator_create(&evaluator, job->team, engine, &job->run, err);
    job->started = job->reported = bt_now();
    if (status == BATON_OK)
        status = totals ? bt_evaluator_run(evaluator, totals, err)
                        : bt_evaluator_set_reference(evaluator, err);
    bt_evaluator_free(evaluator);
    bt_engine_free(engine);
    return status;
}

/* It comes and goes before the model, so only one is in memory at a time. */
static baton_status run_reference(const evaluation *job, baton_error *err)
{
    evaluation own = *job;
    own.run.model = job->options.reference;
    own.run.method = own.run.model->training_method;
    own.run.context = &own;
    own.shortened = NULL;
    own.plan = NULL;
    bt_warn_of_model(job->team, own.run.model, true);
    bt_team_log(job->team, "reference: %s", own.run.model->source);
    shorten_model(&own);
    baton_status status = baton_team_agree(job->team, make_plan(&own, err), err);
    if (status == BATON_OK)
        status = run(&own, NULL, err);
    baton_plan_free(own.plan);
    baton_model_free(own.shortened);
    return status;
}

static void log_data(const evaluation *job)
{
    bt_team_log(job->team, "data: %s", bt_dataset_summary(job->dataset));
    if (bt_dataset_warning(job->dataset))
        bt_team_log(job->team, "warning: %s", bt_dataset_warning(job->dataset));
}

static bool classifies(const baton_model *model, const bt_method *method)
{
    const bt_layer *loss = &model->layers[method->losses[0]].layer;
    return loss->input_count > 1 && loss->input_shapes[1].dtype == BT_INT32;
}

static baton_status summarise(baton_evaluation *out, const evaluation *job,
                              const bt_evaluation *totals, baton_error *err)
{
    const baton_model *model = job->run.model;
    baton_evaluation result = {sizeof result,           NAN, NAN, NAN, totals->samples, 0,
                               bt_now() - job->started, NAN, NAN};
    if (measures_loss(job)) {
        if (totals->targets == 0)
            return bt_fail_input(err, "%s: has no targets: every label is masked", job->data.path);
        if (!isfinite(totals->loss))
            return bt_fail(err, BATON_ENUMERIC, "%s: the loss is not finite", job->data.path);
        result.loss = totals->loss;
        result.targets = totals->targets;
        if (job->data.pairs) {
            result.chosen_reward = totals->rewards[BT_CHOSEN];
            result.rejected_reward = totals->rewards[BT_REJECTED];
        } else if (bt_dataset_is_language(job->dataset)) {
            result.perplexity = exp(totals->loss);
        }
        if (classifies(model, &model->methods[job->run.method]))
            result.accuracy = (double)totals->correct / (double)totals->targets;
    }
    bt_options_copy(out, &result);
    return BATON_OK;
}

baton_status baton_evaluate(baton_evaluation *result, baton_team *team, const baton_model *model,
                            const baton_data_options *data, const baton_evaluate_options *options,
                            baton_error *err)
{
    evaluation job = {.team = team};
    baton_evaluate_options_init(&job.options, sizeof job.options);
    baton_data_options_init(&job.data, sizeof job.data);
    if (options)
        bt_options_copy(&job.options, options);
    bt_options_copy(&job.data, data);
    job.run = (bt_evaluator_options){.model = model,
                                     .method = model->training_method,
                                     .max_samples = job.options.max_samples,
                                     .on_batch = after_batch,
                                     .with_outputs = job.options.predictions != NULL,
                                     .context = &job};

    bt_evaluation totals = {0};
    baton_status status = share_data(&job, err);
    if (status == BATON_OK)
        status = baton_team_agree(team, prepare(&job, err), err);
    if (status == BATON_OK)
        status = agree_on_data(&job, err);
    if (status == BATON_OK)
        bt_warn_of_model(team, model, true);
    if (status == BATON_OK)
        bt_log_precision(team, model->precision, true);
    if (status == BATON_OK)
        log_data(&job);
    if (status == BATON_OK && job.data.pairs)
        status = run_reference(&job, err);
    if (status == BATON_OK)
        status = run(&job, &totals, err);
    if (status == BATON_OK)
        status = baton_team_agree(team, bt_predictions_close(job.predictions, status, err), err);
    else
        bt_predictions_close(job.predictions, status, err);
    if (status == BATON_OK)
        status = summarise(result, &job, &totals, err);
    baton_plan_free(job.plan);
    baton_model_free(job.shortened);
    bt_dataset_free(job.dataset);
    bt_arena_free(&job.arena);
    return status;
}
