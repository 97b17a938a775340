/* The steps of a run, and what happens between them. */
#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "runtime/train/batch.h"
#include "runtime/train/param_stats.h"
#include "runtime/train/replanner.h"

/* By the third step caches and connections are warm. */
enum { TRACED_STEP = 3 };

/* What any rank may ask for after a step. */
typedef struct {
    int64_t stop, out_of_time, checkpoint, failed;
} votes;

static bool classifies(const baton_model *model)
{
    const bt_method *method = &model->methods[model->training_method];
    const bt_model_layer *loss = &model->layers[method->losses[0]];
    for (int i = 0; i < loss->layer.input_count; i++)
        if (loss->layer.index_limits[i])
            return true;
    return false;
}

static double accuracy(const baton_trainer *trainer, int64_t correct, int64_t targets)
{
    return classifies(trainer->model) && targets ? (double)correct / (double)targets : NAN;
}

static double reward(const baton_trainer *trainer, const double *rewards, int side)
{
    return trainer->feeder.preference ? rewards[side] : NAN;
}

static void account_for(baton_trainer *trainer, double seconds, double tokens)
{
    const bt_activity_log *log = &trainer->engine->activity;
    bt_rank_account *own = &trainer->accounts[trainer->team->rank];
    /* The first step pays for cold caches and new connections. */
    if (trainer->progress.step <= trainer->plan_step + 2) {
        *own = (bt_rank_account){0};
        trainer->timed_steps = 0;
        trainer->timed_seconds = trainer->timed_tokens = 0;
    }
    own->compute_seconds += log->pass_seconds + log->update_seconds;
    own->wait_seconds += log->wait_seconds;
    own->sync_seconds += log->sync_seconds;
    trainer->recent_seconds[trainer->timed_steps++ % BT_REMEMBERED_STEPS] = seconds;
    trainer->timed_seconds += seconds;
    trainer->timed_tokens += tokens;
}

static void describe_step(baton_trainer *trainer, const bt_routine_result *result, double seconds)
{
    int64_t step = trainer->progress.step, steps = trainer->options.steps;
    bool counts_tokens = trainer->model->sequence_length > 0;
    double tokens = bt_run_batch_tokens(trainer);
    trainer->last = (baton_step){
        .step = step,
        .steps = steps,
        .loss = result->loss,
        .grad_norm = result->grad_norm,
        .learning_rate = bt_optimizer_rate(trainer->optimizer, step),
        .accuracy = accuracy(trainer, result->correct, result->targets),
        .step_seconds = seconds,
        .tokens_per_second = tokens / seconds,
        .counts_tokens = counts_tokens,
        .eval_loss = NAN,
        .eval_accuracy = NAN,
        .chosen_reward = reward(trainer, result->rewards, BT_CHOSEN),
        .rejected_reward = reward(trainer, result->rewards, BT_REJECTED),
        .eval_chosen_reward = NAN,
        .eval_rejected_reward = NAN,
        .predicted_step_seconds = trainer->predicted_seconds,
        .plan = trainer->plan_number,
        .saved_step = BT_MAX(trainer->saver.saved_step, 0),
        .has_checkpoint = trainer->saver.is_due,
    };
    if (result->targets == 0 && !trainer->has_warned_of_no_targets) {
        bt_team_log(trainer->team,
                    "warning: step %" PRId64 " has no targets: every label in its "
                    "batch is masked",
                    step);
        trainer->has_warned_of_no_targets = true;
    }
}

static baton_status take_step(baton_trainer *trainer, baton_error *err)
{
    bt_activity_log *log = &trainer->engine->activity;
    int64_t step = trainer->progress.step + 1;
    bt_routine_input input = {
        .samples = &trainer->samples, .step = step, .preference = trainer->feeder.preference};
    bt_routine_result result;
    double start = bt_now(), saving = trainer->saver.all_save_seconds;
    bt_replanner_before_step(trainer);
    baton_status status = bt_run_batch_load(trainer, err);
    if (status == BATON_OK)
        status = bt_routine_run(trainer->routine, &input, &result, err);
    if (status != BATON_OK)
        return status;
    if (!isfinite(result.loss) || !isfinite(result.grad_norm))
        return bt_fail_non_finite(trainer->engine, step, result.loss, err);
    status = bt_saver_before_change(trainer, err);
    if (status == BATON_OK)
        status = bt_optimizer_step(trainer->optimizer, step, result.grad_norm, err);
    double updated_at = bt_now();
    if (status == BATON_OK)
        status = bt_team_barrier(trainer->team, err);
    if (status != BATON_OK)
        return status;

    double end = bt_now();
    log->wait_seconds += end - updated_at;
    trainer->progress.step = step;
    trainer->progress.position += trainer->options.global_batch;
    double seconds = end - start - (trainer->saver.all_save_seconds - saving);
    account_for(trainer, seconds, bt_run_batch_tokens(trainer));
    describe_step(trainer, &result, seconds);
    status = bt_replanner_after_step(trainer, err);
    trainer->last.seconds_left =
        trainer->predicted_seconds * (double)(trainer->options.steps - step);
    return status;
}

static bool is_traced(const baton_trainer *trainer, int64_t step)
{
    const baton_train_options *options = &trainer->options;
    bool chosen = step == BT_MIN(trainer->plan_step + TRACED_STEP, (int64_t)options->steps);
    if (options->trace)
        bt_step_list_has(&chosen, options->trace, step, NULL);
    return chosen && options->out;
}

static baton_status save_trace(const baton_trainer *trainer, baton_error *err)
{
    char path[PATH_MAX];
    if (!trainer->folder.held || !trainer->trace.text.length)
        return BATON_OK;
    return bt_trace_save(&trainer->trace, trainer->team,
                         bt_path_join(path, trainer->options.out, "trace.json"), err);
}

static baton_status take_traced_step(baton_trainer *trainer, baton_error *err)
{
    bt_activity_log *log = &trainer->engine->activity;
    int64_t step = trainer->progress.step + 1;
    bool traced = is_traced(trainer, step);
    *log = (bt_activity_log){.events = traced ? trainer->trace.events : NULL,
                             .event_capacity = trainer->trace.capacity};
    baton_status status = take_step(trainer, err);
    log->events = NULL;
    if (status != BATON_OK || !traced)
        return status;
    status = bt_trace_add_step(&trainer->trace, trainer->team, step, log->event_count, err);
    if (status == BATON_OK && !is_traced(trainer, step + 1))
        status = baton_team_agree(trainer->team, save_trace(trainer, err), err);
    return status;
}

static baton_status validate(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    int64_t every = bt_validation_period(options);
    int64_t step = trainer->progress.step;
    bt_evaluation result = {0};
    if (!trainer->evaluator || (step % every != 0 && step != options->steps))
        return BATON_OK;
    /* Whatever becomes of the last validation, the result is on the disk. */
    baton_status status = step == options->steps ? bt_save_result(trainer, err) : BATON_OK;
    if (status == BATON_OK)
        status = bt_evaluator_run(trainer->evaluator, &result, err);
    trainer->last.eval_loss = result.loss;
    trainer->last.eval_accuracy = accuracy(trainer, result.correct, result.targets);
    trainer->last.eval_chosen_reward = reward(trainer, result.rewards, BT_CHOSEN);
    trainer->last.eval_rejected_reward = reward(trainer, result.rewards, BT_REJECTED);
    if (status == BATON_OK && !isfinite(result.loss))
        bt_team_log(trainer->team, "warning: step %" PRId64 ": the validation loss is not finite",
                    step);
    if (status == BATON_OK && options->keep_best) {
        bt_best_note(&trainer->progress.best, step, result.loss, options->min_improvement);
        /* What the ranks do next must not hang on a last bit. */
        status = bt_team_broadcast(trainer->team, &trainer->progress.best, sizeof(bt_best), 0, err);
    }
    return status;
}

static baton_status log_metrics(baton_trainer *trainer, baton_error *err)
{
    const baton_step *last = &trainer->last;
    const struct {
        const char *key;
        double value;
        int digits;
    } fields[] = {
        {"loss", last->loss, 17},
        {"grad_norm", last->grad_norm, 17},
        {"step_seconds", last->step_seconds, 6},
        {"predicted_step_seconds", last->predicted_step_seconds, 6},
        {"plan", last->plan, 10},
        {"tokens_per_second", last->tokens_per_second, 6},
        {"learning_rate", last->learning_rate, 9},
        {"accuracy", last->accuracy, 6},
        {"eval_loss", last->eval_loss, 17},
        {"eval_accuracy", last->eval_accuracy, 6},
        {"chosen_reward", last->chosen_reward, 9},
        {"rejected_reward", last->rejected_reward, 9},
        {"eval_chosen_reward", last->eval_chosen_reward, 9},
        {"eval_rejected_reward", last->eval_rejected_reward, 9},
    };
    char line[800];
    size_t length = bt_format(line, sizeof line, "{\"step\": %" PRId64, last->step);
    for (int i = 0; i < BT_COUNT(fields); i++)
        if (isfinite(fields[i].value))
            length += bt_format(line + length, sizeof line - length, ", \"%s\": %.*g",
                                fields[i].key, fields[i].digits, fields[i].value);
    bt_format(line + length, sizeof line - length, "%s}\n",
              last->step == 1 ? ", \"format\": \"baton-metrics\", \"version\": 1" : "");
    return bt_run_folder_log(&trainer->folder, BT_LOG_METRICS, line, err);
}

/* Collective, but a failure to write shows on rank 0 alone. */
static baton_status log_statistics(baton_trainer *trainer, baton_error *err)
{
    int every = trainer->options.stats_every;
    bt_buffer line = {0};
    if (!every || trainer->progress.step % every != 0)
        return BATON_OK;
    baton_status status = bt_param_stats_line(&line, trainer->engine, trainer->progress.step, err);
    if (status == BATON_OK && trainer->folder.held)
        status = line.failed ? bt_fail_memory(err)
                             : bt_run_folder_log(&trainer->folder, BT_LOG_STATS, line.data, err);
    bt_buffer_free(&line);
    return status;
}

static bool has_ended(const baton_trainer *trainer)
{
    return trainer->stopped_by || trainer->progress.step >= trainer->options.steps ||
           bt_has_stopped_early(trainer);
}

static votes cast_votes(baton_trainer *trainer)
{
    const baton_train_options *options = &trainer->options;
    /* Stops where one more step and a save would not fit. */
    double end = bt_now() + trainer->last.step_seconds + trainer->saver.save_seconds;
    return (votes){
        .stop = options->on_step && !options->on_step(options->context, &trainer->last),
        .out_of_time = options->max_seconds > 0 && end - trainer->created_at > options->max_seconds,
        .checkpoint = bt_saver_wants_checkpoint(trainer),
    };
}

static baton_status finish_step(baton_trainer *trainer, baton_error *err)
{
    baton_status status = validate(trainer, err);
    if (status != BATON_OK)
        return status;
    status = log_statistics(trainer, err);
    if (status == BATON_OK)
        status = log_metrics(trainer, err);
    votes all = cast_votes(trainer);
    all.failed = status != BATON_OK;
    baton_status counted =
        bt_team_sum(trainer->team, (int64_t *)&all, sizeof all / sizeof(int64_t), err);
    if (counted != BATON_OK || all.failed)
        return counted != BATON_OK ? counted : baton_team_agree(trainer->team, status, err);
    if (!has_ended(trainer))
        trainer->stopped_by = all.stop ? "request" : all.out_of_time ? "time limit" : NULL;
    return bt_saver_after_step(trainer, has_ended(trainer), all.checkpoint, err);
}

/* Leaves out a higher peak from planning, and the pages of mapped data that it has read since. */
static double training_peak(const baton_trainer *trainer)
{
    bt_memory_use before = trainer->memory_before, now = bt_measure_memory();
    return (now.peak > before.peak ? now.peak : now.resident) -
           fmax(0, now.from_files - before.from_files);
}

static baton_status close_accounts(baton_trainer *trainer, baton_error *err)
{
    baton_team *team = trainer->team;
    trainer->accounts[team->rank].peak_bytes = training_peak(trainer);
    baton_status status = bt_team_gather(team, trainer->accounts, sizeof *trainer->accounts, err);
    if (status == BATON_OK && team->rank == 0)
        bt_warn_of_straggler(trainer);
    if (status == BATON_OK && team->rank == 0)
        status = bt_replanner_end(trainer, err);
    bool adds_nothing = trainer->timed_steps == 0 && trainer->folder.held &&
                        bt_run_folder_is_finished(&trainer->folder);
    if (status == BATON_OK && trainer->folder.held && !adds_nothing) {
        char path[PATH_MAX];
        json_t *summary = bt_summary_to_json(trainer);
        status =
            bt_json_save(bt_path_join(path, trainer->options.out, "summary.json"), summary, 2, err);
        json_decref(summary);
    }
    if (status == BATON_OK && is_traced(trainer, trainer->progress.step + 1))
        status = save_trace(trainer, err);
    return baton_team_agree(team, status, err);
}

baton_status baton_trainer_run(baton_trainer *trainer, baton_error *err)
{
    if (trainer->has_run)
        return bt_fail_input(err, "a trainer runs only once");
    trainer->has_run = true;
    baton_status status = bt_saver_begin(trainer, err);
    while (status == BATON_OK && !has_ended(trainer)) {
        status = take_traced_step(trainer, err);
        if (status == BATON_OK)
            status = finish_step(trainer, err);
        if (status == BATON_OK && !has_ended(trainer))
            status = bt_replanner_between_steps(trainer, err);
    }
    if (status == BATON_OK)
        status = bt_saver_end(trainer, err);
    return status == BATON_OK ? close_accounts(trainer, err) : status;
}
