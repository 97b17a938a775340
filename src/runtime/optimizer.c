#include "runtime/optimizer.h"

#include <math.h>
#include <omp.h>

#include "base/common.h"
#include "base/text.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"
#include "runtime/engine_state.h"

enum { SGD, ADAM, ADAMW };
static const char *const optimizer_names[] = {"sgd", "adam", "adamw", NULL};

enum { CONSTANT, COSINE, LINEAR };
static const char *const schedule_names[] = {"constant", "cosine", "linear", NULL};

static const baton_optimizer_options defaults = {
    .size = sizeof defaults,
    .name = "adamw",
    .learning_rate = 1e-3,
    .weight_decay = -1,
    .beta1 = 0.9,
    .beta2 = 0.999,
    .epsilon = 1e-8,
    .schedule = "constant",
};

struct bt_optimizer {
    bt_arena arena;
    bt_engine *engine;
    baton_optimizer_options options; /* its strings are not used after creation */
    int kind, schedule, state_count;
    int64_t total_steps;
    double *rate_factors;   /* by parameter */
    int64_t *update_counts; /* by parameter */
    bt_pages state;
};

void baton_optimizer_options_init(baton_optimizer_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

static baton_status check_numbers(const baton_optimizer_options *options, baton_error *err)
{
    const struct {
        const char *name;
        double value, limit;
    } numbers[] = {
        {"the learning rate", options->learning_rate, INFINITY},
        {"the smallest learning rate", options->min_learning_rate, INFINITY},
        {"the weight decay", options->weight_decay, INFINITY},
        {"the momentum", options->momentum, INFINITY},
        {"beta1", options->beta1, 1},
        {"beta2", options->beta2, 1},
        {"epsilon", options->epsilon, INFINITY},
        {"the clipping norm", options->clip, INFINITY},
        {"the number of warm-up steps", options->warmup_steps, INFINITY},
    };
    for (int i = 0; i < BT_COUNT(numbers); i++)
        if (!(numbers[i].value >= 0 && numbers[i].value < numbers[i].limit))
            return bt_fail_input(err, "%s must be at least 0 and %s, not %g", numbers[i].name,
                                 isinf(numbers[i].limit) ? "finite" : "below 1", numbers[i].value);
    return BATON_OK;
}

baton_status bt_optimizer_settle(baton_optimizer_options *out, const baton_optimizer_options *given,
                                 baton_error *err)
{
    int kind, schedule;
    *out = defaults;
    if (given)
        bt_options_copy(out, given);
    baton_status status =
        bt_choose(&kind, out->name ? out->name : defaults.name, optimizer_names, "optimizer", err);
    if (status == BATON_OK)
        status = bt_choose(&schedule, out->schedule ? out->schedule : defaults.schedule,
                           schedule_names, "learning-rate schedule", err);
    if (status != BATON_OK)
        return status;
    out->name = optimizer_names[kind];
    out->schedule = schedule_names[schedule];
    if (out->weight_decay < 0)
        out->weight_decay = kind == ADAMW ? 0.01 : 0;
    if (kind != SGD && out->momentum != 0)
        return bt_fail_input(err, "momentum is for sgd; %s has beta1 in its place", out->name);
    return check_numbers(out, err);
}

int bt_optimizer_state_count(const baton_optimizer_options *options)
{
    return strcmp(options->name, optimizer_names[SGD]) != 0 ? 2 : options->momentum != 0;
}

static baton_status apply_rate_group(bt_optimizer *optimizer, char *group, baton_error *err)
{
    const baton_model *model = optimizer->engine->model;
    char *equals = strchr(group, '='), *end = NULL;
    double factor = equals ? bt_strtod(equals + 1, &end) : NAN;
    if (!equals || end == equals + 1 || *bt_trim(end) || !(factor >= 0) || isinf(factor))
        return bt_fail_input(err, "the rate group '%s' is not NAME=FACTOR, as in lora_B=16", group);
    *equals = '\0';
    const char *name = bt_trim(group);
    bool found = false;
    for (int param = 0; param < model->param_count; param++) {
        if (model->params[param].trainable &&
            bt_name_has_part(model->params[param].name, name, strlen(name))) {
            optimizer->rate_factors[param] = factor;
            found = true;
        }
    }
    if (!found)
        return bt_fail_input(err, "the rate group '%s' names no trainable parameter of %s", name,
                             model->source);
    return BATON_OK;
}

static baton_status set_rate_factors(bt_optimizer *optimizer, baton_error *err)
{
    const char *groups = optimizer->options.rate_groups;
    int count = optimizer->engine->model->param_count;
    char *rest = bt_arena_strdup(&optimizer->arena, groups ? groups : "");
    optimizer->rate_factors = BT_NEW(&optimizer->arena, double, count);
    if (!rest || !optimizer->rate_factors)
        return bt_fail_memory(err);
    for (int param = 0; param < count; param++)
        optimizer->rate_factors[param] = 1;
    baton_status status = BATON_OK;
    while (status == BATON_OK && rest && *rest)
        status = apply_rate_group(optimizer, strsep(&rest, ","), err);
    return status;
}

static baton_status prepare(bt_optimizer *optimizer, const baton_optimizer_options *given,
                            baton_error *err)
{
    baton_optimizer_options *options = &optimizer->options;
    if (!optimizer->engine->options.with_gradients)
        return bt_fail_input(err, "an optimizer needs an engine that keeps gradients");
    baton_status status = bt_optimizer_settle(options, given, err);
    if (status != BATON_OK)
        return status;
    bt_choose(&optimizer->kind, options->name, optimizer_names, "", NULL);
    bt_choose(&optimizer->schedule, options->schedule, schedule_names, "", NULL);
    if (optimizer->schedule != CONSTANT && optimizer->total_steps < 1)
        return bt_fail_input(err, "a %s schedule needs the total number of steps",
                             options->schedule);
    optimizer->state_count = bt_optimizer_state_count(options);
    size_t elements = (size_t)optimizer->engine->shards.state_elements * optimizer->state_count;
    optimizer->update_counts =
        BT_NEW(&optimizer->arena, int64_t, optimizer->engine->model->param_count);
    status = optimizer->update_counts ? set_rate_factors(optimizer, err) : bt_fail_memory(err);
    if (status != BATON_OK)
        return status;
    return bt_engine_pages(&optimizer->state, optimizer->engine, elements * sizeof(float),
                           "optimizer state", err);
}

baton_status bt_optimizer_create(bt_optimizer **out, bt_engine *engine,
                                 const baton_optimizer_options *options, int64_t total_steps,
                                 baton_error *err)
{
    bt_arena arena = {0};
    bt_optimizer *optimizer = BT_NEW(&arena, bt_optimizer, 1);
    if (optimizer)
        *optimizer = (bt_optimizer){.arena = arena, .engine = engine, .total_steps = total_steps};
    baton_status status = optimizer ? prepare(optimizer, options, err) : bt_fail_memory(err);
    status = baton_team_agree(engine->team, status, err);
    *out = status == BATON_OK ? optimizer : NULL;
    if (status != BATON_OK)
        bt_optimizer_free(optimizer);
    return status;
}

void bt_optimizer_free(bt_optimizer *optimizer)
{
    if (!optimizer)
        return;
    bt_pages_free(&optimizer->state);
    bt_arena_free(&optimizer->arena);
}

void bt_optimizer_finish_hollow(bt_optimizer *optimizer)
{
    bt_pages_join(&optimizer->state);
}

double bt_optimizer_rate(const bt_optimizer *optimizer, int64_t step)
{
    const baton_optimizer_options *options = &optimizer->options;
    int warmup = options->warmup_steps;
    if (step <= warmup)
        return options->learning_rate * (double)step / warmup;
    if (optimizer->schedule == CONSTANT)
        return options->learning_rate;
    double done =
        fmin(1, (double)(step - 1 - warmup) / (double)BT_MAX(optimizer->total_steps - warmup, 1));
    double left = optimizer->schedule == COSINE ? (1 + cos(M_PI * done)) / 2 : 1 - done;
    return options->min_learning_rate +
           left * (options->learning_rate - options->min_learning_rate);
}

bt_optimizer_state bt_optimizer_state_at(const bt_optimizer *optimizer, int index)
{
    static const char *const adam_names[] = {"exp_avg", "exp_avg_sq"};
    if (index < 0 || index >= optimizer->state_count || index >= BT_COUNT(adam_names))
        return (bt_optimizer_state){0};
    return (bt_optimizer_state){optimizer->kind == SGD ? "momentum_buffer" : adam_names[index],
                                (float *)optimizer->state.data +
                                    index * optimizer->engine->shards.state_elements};
}

int64_t *bt_optimizer_update_counts(const bt_optimizer *optimizer)
{
    return optimizer->kind == SGD ? NULL : optimizer->update_counts;
}

/* What all parameters share in one step. */
typedef struct {
    bt_update update;
    double rate;
} step_settings;

static step_settings settle_step(const bt_optimizer *optimizer, int64_t step, double grad_norm)
{
    const double torch_clip_epsilon = 1e-6;
    const baton_optimizer_options *options = &optimizer->options;
    bool is_sgd = optimizer->kind == SGD;
    double scale =
        options->clip > 0 ? fmin(1, options->clip / (grad_norm + torch_clip_epsilon)) : 1;
    return (step_settings){
        .update = {.gradient_scale = (float)scale,
                   .momentum = (float)(is_sgd ? options->momentum : options->beta1),
                   .one_minus_beta1 = (float)(1 - options->beta1),
                   .beta2 = (float)options->beta2,
                   .one_minus_beta2 = (float)(1 - options->beta2),
                   .epsilon = (float)options->epsilon},
        .rate = bt_optimizer_rate(optimizer, step),
    };
}

static void update_span(const bt_optimizer *optimizer, const bt_param_span *span,
                        const step_settings *settings)
{
    bt_engine *engine = optimizer->engine;
    /* As in PyTorch, a weight that the backward pass never reached does not even decay. */
    if (!engine->has_gradient[span->param])
        return;
    bool is_matrix = engine->model->params[span->param].shape.rank >= 2;
    double decay = is_matrix ? optimizer->options.weight_decay : 0;
    double rate = settings->rate * optimizer->rate_factors[span->param];
    bt_update update = settings->update;
    double updates = (double)optimizer->update_counts[span->param];
    double first_correction =
        optimizer->kind == SGD ? 1 : 1 / (1 - pow(optimizer->options.beta1, updates));
    update.rate = (float)(rate * first_correction);
    update.second_correction = (float)(1 / sqrt(1 - pow(optimizer->options.beta2, updates)));
    update.l2 = optimizer->kind == ADAMW ? 0 : (float)decay;
    update.decay = optimizer->kind == ADAMW ? (float)(1 - rate * decay) : 1;

    float *weights = (float *)bt_engine_local(engine, span->param, BT_WEIGHTS) + span->first;
    const float *gradients = bt_engine_term(engine, span->param, 0) + span->first;
    float *first = optimizer->state_count ? (float *)optimizer->state.data + span->state_at : NULL;
    if (optimizer->kind == SGD)
        bt_vector_sgd(weights, gradients, first, span->count, &update);
    else
        bt_vector_adam(weights, gradients, first, first + engine->shards.state_elements,
                       span->count, &update);
}

baton_status bt_optimizer_step(bt_optimizer *optimizer, int64_t step, double grad_norm,
                               baton_error *err)
{
    bt_team_use_threads(optimizer->engine->team);
    bt_engine *engine = optimizer->engine;
    const bt_shards *shards = &engine->shards;
    bt_activity_log *log = &engine->activity;
    if (!engine->has_gradient)
        return bt_fail_input(err, "an optimizer step needs a backward pass first");
    step_settings settings = settle_step(optimizer, step, grad_norm);
    for (int param = 0; param < engine->model->param_count; param++)
        optimizer->update_counts[param] += engine->has_gradient[param];
    double start = bt_now();
    bt_flow_begin(engine->gathering);
#pragma omp parallel for num_threads(bt_threads()) schedule(dynamic) if (shards->owned_count > 1)
    for (int i = 0; i < shards->owned_count; i++) {
        const bt_bucket *bucket = &shards->buckets[shards->owned[i]];
        bt_flow_before_update(engine->gathering, shards->owned[i]);
        for (int s = bucket->first_span; s < bucket->first_span + bucket->span_count; s++)
            update_span(optimizer, &shards->spans[s], &settings);
        bt_flow_release(engine->gathering, shards->owned[i]);
        /* Sending now finds the bucket still in the cache. Only the first thread may call MPI. */
        if (omp_get_thread_num() == 0)
            bt_transport_poll(engine->team->transport);
    }
    double updated_at = bt_now();
    baton_status status = bt_flow_finish(engine->gathering, err);
    double end = bt_now(), sent_from = bt_flow_started_at(engine->gathering);
    log->update_seconds += updated_at - start;
    log->sync_seconds += end - updated_at;
    bt_activity_add(log, (bt_activity){BT_ACTIVITY_UPDATE, start, updated_at, .peer = -1});
    if (sent_from > 0)
        bt_activity_add(log, (bt_activity){BT_ACTIVITY_WEIGHT_SYNC, sent_from, end, .peer = -1});
    return status;
}
