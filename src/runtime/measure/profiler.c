/* Profiles a model: a trial for each kind of node, and one for the optimizer. */
#include <math.h>

#include "base/common.h"
#include "baton/measure.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"
#include "model/weights/frozen.h"
#include "runtime/measure/node_times.h"
#include "runtime/outline.h"
#include "runtime/preference.h"
#include "runtime/ranks/resources.h"
#include "runtime/ranks/team.h"

/* The batch sizes that are timed by default. More of them take longer, and interpolate better. A
 * sample's cost changes most at small sizes, so sizes double up to the limit and then quadruple.
 * The largest give products some hundred rows or more, where their rate levels off. */
enum { SEQUENCE_BATCH = 8, OTHER_BATCH = 256, DOUBLING_LIMIT = 16, MOST_SIZES = 24 };
/* Bytes: three times the 32 MB that a group of Zen cores shares. Less would time weights that are
 * still cached, and more takes longer to fill. */
#define BEYOND_CACHES (96e6)
/* Of a rank's memory, for a trial's weights and again for its activations. More would time larger
 * sizes in place of scaling them; this leaves half for all else. */
#define TRIAL_MEMORY_SHARE 0.25

static const baton_measure_options defaults = {.size = sizeof defaults, .optimizer_state = 2};

void baton_measure_options_init(baton_measure_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

static int list_batch_sizes(int sizes[MOST_SIZES], const baton_model *model,
                            const baton_measure_options *options)
{
    int count = 0, largest = options->only_batch      ? options->only_batch
                             : options->largest_batch ? options->largest_batch
                             : model->sequence_length ? SEQUENCE_BATCH
                                                      : OTHER_BATCH;
    for (int64_t size = 1; !options->only_batch && size < largest;
         size *= size < DOUBLING_LIMIT ? 2 : 4)
        sizes[count++] = (int)size;
    sizes[count++] = largest;
    return count;
}

/* A micro-batch with more tokens gains too little to tell from noise, and a search over noisy sizes
 * picks the luckiest. Its rounds are better spent on the smaller ones. */
static int count_timed_sizes(const int *samples, int count, int length)
{
    enum { MOST_TOKENS = 1024, FEWEST_SIZES = 2 };
    while (count > FEWEST_SIZES && (int64_t)samples[count - 1] * length > MOST_TOKENS)
        count--;
    return count;
}

/* `arrays` holds weights, gradients and the state, each of `count` elements. */
static double time_update(float *arrays, int64_t count, int state_count)
{
    enum { PART = 1 << 16 }; /* as in a bucket that one rank holds */
    const bt_update update = {.gradient_scale = 1,
                              .decay = 1,
                              .rate = 1e-3f,
                              .momentum = 0.9f,
                              .one_minus_beta1 = 0.1f,
                              .beta2 = 0.99f,
                              .one_minus_beta2 = 0.01f,
                              .epsilon = 1e-8f,
                              .second_correction = 1};
    double start = bt_now();
#pragma omp parallel for num_threads(bt_threads()) if (count > PART)
    for (int64_t at = 0; at < count; at += PART)
        bt_vector_sum_squares(arrays + count + at, BT_MIN(count - at, (int64_t)PART));
#pragma omp parallel for num_threads(bt_threads()) if (count > PART)
    for (int64_t at = 0; at < count; at += PART) {
        float *w = arrays + at;
        int64_t part = BT_MIN(count - at, (int64_t)PART);
        if (state_count == 2)
            bt_vector_adam(w, w + count, w + 2 * count, w + 3 * count, part, &update);
        else
            bt_vector_sgd(w, w + count, state_count ? w + 2 * count : NULL, part, &update);
    }
    return bt_now() - start;
}

static baton_status try_optimizer(baton_profile *profile, size_t bytes, int state_count,
                                  baton_error *err)
{
    enum { ROUNDS = 5 }; /* a median of five survives two slow moments */
    int64_t count = (int64_t)BT_MAX(bytes / sizeof(float) / 2, (size_t)1024);
    bt_pages arrays;
    baton_status status = bt_pages_create(
        &arrays, (size_t)count * (2 + state_count) * sizeof(float), "optimizer state", err);
    if (status != BATON_OK)
        return status;
    double seconds[ROUNDS];
    bt_fill_with_noise(arrays.data, 2 * (size_t)count, 0.02f);
    for (int round = 0; round < ROUNDS; round++)
        seconds[round] = time_update(arrays.data, count, state_count);
    profile->update_seconds_per_byte = bt_median(seconds, ROUNDS) / (double)(count * sizeof(float));
    profile->optimizer_scale = 2 + state_count;
    bt_pages_free(&arrays);
    return BATON_OK;
}

static size_t trained_bytes(const baton_model *model)
{
    int64_t bytes = 0;
    for (const bt_param *param = model->params; param < model->params + model->param_count; param++)
        bytes += param->trainable ? bt_param_bytes(param, BT_FORM_FLOAT32) : 0;
    return (size_t)bytes;
}

static void describe(baton_profile *profile, const baton_team *team, const bt_trial_options *trial)
{
    const bt_core_share *share = &team->members[team->rank].share;
    profile->device =
        bt_arena_printf(&profile->arena, "%d thread%s of %s, %s kernels", share->threads,
                        share->threads == 1 ? "" : "s", share->processor, bt_kernels_name());
    profile->device_overhead_bytes = bt_measure_memory().resident;
    bt_profile_note(profile, "Measured by baton %s in %s.", baton_version(),
                    profile->is_mixed ? "mixed precision" : "float32");
    if (bt_model_trains_quantized(trial->model))
        bt_profile_note(profile, "Frozen weights are %s.", trial->model->frozen_weights);
    if (trial->has_pairs)
        bt_profile_note(profile, "A batch size counts pairs of samples, for DPO.");
    if (trial->length)
        bt_profile_note(profile, "Times are for samples of %d tokens, and memory for %d.",
                        trial->length, trial->model->sequence_length);
}

static baton_status measure(baton_profile *profile, baton_team *team, const baton_model *model,
                            const baton_measure_options *options, bt_arena *arena, baton_error *err)
{
    bt_workload work;
    bt_routine_options training = {.method = model->training_method, .backward = true};
    if (!bt_workload_create(&work, model, &training, arena))
        return bt_fail_memory(err);

    /* Trials should feel the caches as training will, but not need more memory than it. */
    double room = bt_memory_share(team->neighbours);
    double share = bt_profile_parameter_bytes(profile) / team->size;
    int samples[MOST_SIZES];
    for (int i = 0; i < profile->batch_size_count; i++)
        samples[i] = profile->batch_sizes[i] * (options->pairs ? BT_SIDES : 1);
    bt_trial_options trial = {
        .model = model,
        .work = &work,
        .batch_sizes = samples,
        .batch_size_count = profile->batch_size_count,
        .length = options->typical_length ? BT_MIN(options->typical_length, model->sequence_length)
                                          : model->sequence_length,
        .cycled_bytes =
            (size_t)fmax(0, fmin(fmin(BEYOND_CACHES, 2 * share), room * TRIAL_MEMORY_SHARE)),
        .largest_bytes = room * TRIAL_MEMORY_SHARE,
        .has_pairs = options->pairs,
    };
    trial.timed_sizes = count_timed_sizes(samples, trial.batch_size_count, trial.length);
    baton_status status = bt_time_nodes(profile, team, &trial, err);
    if (status == BATON_OK)
        status = try_optimizer(profile, BT_MIN(trial.cycled_bytes, 2 * trained_bytes(model)),
                               options->optimizer_state, err);
    describe(profile, team, &trial);
    return status == BATON_OK && profile->arena.failed ? bt_fail_memory(err) : status;
}

baton_status baton_profile_measure(baton_profile **out, baton_team *team, const baton_model *model,
                                   const baton_measure_options *given, baton_error *err)
{
    bt_team_use_threads(team);
    baton_measure_options options = defaults;
    *out = NULL;
    if (given)
        bt_options_copy(&options, given);
    if (options.largest_batch < 0 || options.only_batch < 0 || options.typical_length < 0 ||
        options.optimizer_state < 0 || options.optimizer_state > 2)
        return bt_fail_input(err, "a size in the options for measuring is out of range");
    if (model->training_method < 0)
        return bt_fail_input(err, "%s: has no loss layer, so it has no training step to measure",
                             model->source);

    int sizes[MOST_SIZES], count = list_batch_sizes(sizes, model, &options);
    bt_arena arena = {0};
    baton_status status = bt_model_outline(out, model, sizes, count, err);
    if (status == BATON_OK)
        status = measure(*out, team, model, &options, &arena, err);
    bt_arena_free(&arena);
    if (status != BATON_OK) {
        baton_profile_free(*out);
        *out = NULL;
    }
    return status;
}
