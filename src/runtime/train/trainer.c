/* Sets a run up. All that can be refused is refused before the folder changes. */
#include "runtime/train/trainer.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "model/files/load.h"
#include "model/weights/frozen.h"
#include "runtime/measure/products.h"
#include "runtime/train/batch.h"
#include "runtime/train/plan_switch.h"
#include "runtime/train/reference.h"
#include "runtime/train/replanner.h"
#include "runtime/train/resume.h"
#include "runtime/train/run_data.h"
#include "runtime/train/settings.h"

static const baton_train_options defaults = {.size = sizeof defaults,
                                             .checkpoint_every = -1,
                                             .keep_checkpoints = 2,
                                             .dpo_beta = BT_DEFAULT_DPO_BETA};

void baton_train_options_init(baton_train_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

static bool trains_something(const baton_model *model)
{
    for (int param = 0; param < model->param_count; param++)
        if (model->params[param].trainable)
            return true;
    return false;
}

static baton_status check_options(const baton_train_options *o, const baton_model *model,
                                  baton_error *err)
{
    if (model->training_method < 0 || !trains_something(model))
        return bt_fail_input(err, "%s: has no %s, so it cannot be trained", model->source,
                             model->training_method < 0 ? "loss layer" : "trainable weight");
    if (!o->data == !o->get_sample)
        return bt_fail_input(err, "training needs either data files or a data callback");
    if (o->steps < 0 || o->epochs < 0 || o->global_batch < 0 || o->micro_batch < 0 ||
        o->sample_count < 0 || o->eval_every < 0 || o->eval_samples < 0 || o->stats_every < 0 ||
        o->keep_checkpoints < 1 || o->early_stop < 0 || !(o->min_improvement >= 0))
        return bt_fail_input(err, "a count in the training options is out of range");
    if (!o->steps == !o->epochs)
        return bt_fail_input(err, "give either `steps` or `epochs`");
    if (o->epochs && o->get_sample && !o->sample_count)
        return bt_fail_input(err, "epochs need the number of samples");
    if (!o->global_batch && !o->plan)
        return bt_fail_input(err, "`global_batch` is required where no plan gives it");
    if (o->micro_batch && o->global_batch % o->micro_batch != 0)
        return bt_fail_input(err, "a global batch of %d does not divide into micro-batches of %d",
                             o->global_batch, o->micro_batch);
    if (!o->out && (o->resume || o->trace || o->stats_every))
        return bt_fail_input(err, "resuming, tracing and statistics need a folder");
    if (!o->eval_data && (o->eval_every || o->eval_samples))
        return bt_fail_input(err, "`eval_every` and `eval_samples` need `eval_data`");
    if (!o->eval_data && o->keep_best)
        return bt_fail_input(err, "`keep_best` and `early_stop` need `eval_data`");
    return o->trace ? bt_step_list_has(&(bool){false}, o->trace, 1, err) : BATON_OK;
}

/* Collective. Ranks with other options would part ways before they could compare anything else. */
static baton_status check_same_options(const baton_train_options *o, const baton_model *model,
                                       baton_team *team, baton_error *err)
{
    json_t *compared = json_pack(
        "{s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:o, s:b, s:b, s:b, s:b, s:b, s:b, s:s}", "steps",
        o->steps, "epochs", o->epochs, "micro_batch", o->micro_batch, "eval_every", o->eval_every,
        "eval_samples", o->eval_samples, "checkpoint_every", o->checkpoint_every, "stats_every",
        o->stats_every, "trace", bt_json_text(o->trace), "out", o->out != NULL, "plan",
        o->plan != NULL, "data", o->data != NULL, "eval_data", o->eval_data != NULL, "resume",
        o->resume, "allow_changes", o->allow_changes, "precision",
        bt_precision_names[model->precision]);
    bt_json_put(&compared, "replan", bt_json_text(o->replan));
    bt_json_put(&compared, "keep_best", json_boolean(o->keep_best));
    bt_json_put(&compared, "early_stop", json_integer(o->early_stop));
    baton_status status = bt_settings_check_ranks(compared, team, err);
    json_decref(compared);
    return status;
}

/* Not collective. */
static baton_status settle_run(baton_trainer *trainer, baton_error *err)
{
    baton_train_options *options = &trainer->options;
    trainer->feeder = (bt_feeder){trainer->model, options, .dataset = trainer->data};
    bt_count_steps(trainer, &trainer->progress);
    if (options->keep_best) {
        bt_evaluator_options validation = bt_run_validation(trainer);
        trainer->progress.best.samples = bt_random(bt_dataset_fingerprint(trainer->eval_data),
                                                   (uint64_t)bt_evaluated_samples(&validation));
    }
    trainer->accounts = BT_NEW(&trainer->arena, bt_rank_account, trainer->team->size);
    baton_status status = bt_run_batch_create(trainer, err);
    if (status == BATON_OK)
        status = bt_run_data_pair(trainer, err);
    if (status == BATON_OK)
        status = bt_settings_create(&trainer->progress.settings, &trainer->feeder, err);
    return status == BATON_OK && !trainer->accounts ? bt_fail_memory(err) : status;
}

static baton_status check_same_files(baton_trainer *trainer, baton_error *err)
{
    json_t *files = json_copy(trainer->progress.settings);
    if (trainer->eval_data)
        bt_json_put(&files, "eval_data",
                    json_sprintf("%016" PRIx64, bt_dataset_fingerprint(trainer->eval_data)));
    baton_status status = bt_settings_check_ranks(files, trainer->team, err);
    json_decref(files);
    return status;
}

static baton_status settle_replan(baton_train_options *options, baton_error *err)
{
    static const char *const names[] = {"auto", "never", NULL};
    int choice = options->plan != NULL;
    baton_status status = options->replan
                              ? bt_choose(&choice, options->replan, names, "value of `replan`", err)
                              : BATON_OK;
    options->replan = status == BATON_OK ? names[choice] : NULL;
    return status;
}

static baton_status read_inputs(baton_trainer *trainer, baton_error *err)
{
    baton_team *team = trainer->team;
    baton_train_options *options = &trainer->options;
    options->keep_best |= options->early_stop > 0;
    baton_status status = check_options(options, trainer->model, err);
    if (status == BATON_OK)
        status = settle_replan(options, err);
    if (status == BATON_OK)
        status = bt_optimizer_settle(&trainer->optimizer_options, options->optimizer, err);
    options->optimizer = &trainer->optimizer_options;
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = check_same_options(options, trainer->model, team, err);
    if (status == BATON_OK)
        status = bt_run_share_plan(trainer, err);
    if (status == BATON_OK)
        status = bt_run_plan_read(&trainer->run_plan, team, trainer->model, options, err);
    if (status == BATON_OK)
        status = bt_run_data_open(trainer, err);
    if (status == BATON_OK)
        status = baton_team_agree(team, settle_run(trainer, err), err);
    if (status == BATON_OK)
        status = check_same_files(trainer, err);
    return status == BATON_OK ? bt_run_data_check(trainer, err) : status;
}

/* Buffers are as long as the model's limit, so data that never reaches it gets a lower one. */
static baton_status fit_model_to_data(baton_trainer *trainer, baton_error *err)
{
    int longest = trainer->data ? bt_dataset_longest(trainer->data) : 0;
    if (longest && trainer->eval_data)
        longest = BT_MAX(longest, bt_dataset_longest(trainer->eval_data));
    if (longest == 0 || longest >= trainer->model->sequence_length)
        return BATON_OK;
    baton_status status = bt_model_shorten(&trainer->shortened, trainer->model, longest, err);
    if (status == BATON_OK)
        trainer->model = trainer->shortened;
    else if (status == BATON_EINPUT) /* its weights depend on the length */
        status = BATON_OK;
    return baton_team_agree(trainer->team, status, err);
}

static void warn_of_random_base(const baton_trainer *trainer)
{
    const baton_model *model = trainer->model;
    for (int param = 0; param < model->param_count; param++)
        if (!model->params[param].trainable && model->params[param].stored)
            return;
    if (model->is_adapted)
        bt_team_log(trainer->team,
                    "warning: %s has no weights, so the adapter will fit only the random ones of "
                    "seed %" PRIu64,
                    model->source, trainer->options.seed);
}

static void log_frozen_weights(const baton_trainer *trainer)
{
    const baton_model *model = trainer->model;
    double held = 0, widened = 0;
    for (const bt_param *param = model->params; param < model->params + model->param_count;
         param++) {
        held += param->trainable ? 0 : (double)bt_param_bytes(param, param->frozen_form);
        widened += param->trainable ? 0 : (double)bt_param_bytes(param, BT_FORM_FLOAT32);
    }
    if (held < widened)
        bt_team_log(trainer->team, "frozen weights: %s, %s in place of float32's %s",
                    model->frozen_weights, bt_show_bytes(held).text, bt_show_bytes(widened).text);
    if (bt_starts_with(model->frozen_weights, "int") && !bt_model_trains_quantized(model))
        bt_team_log(trainer->team, "%s",
                    bt_with_options("warning: `frozen_weights` changes nothing, since no large "
                                    "matrix is frozen; see `lora` and `freeze`")
                        .text);
}

static baton_status settle_plan(baton_trainer *trainer, baton_error *err)
{
    bt_run_setting *run = &trainer->run_plan.setting;
    run->team = trainer->team;
    run->model = trainer->model;
    run->options = &trainer->options;
    run->typical_length = bt_typical_length(trainer);
    baton_status status = bt_run_plan_settle(&trainer->run_plan, err);
    if (status == BATON_OK)
        bt_log_plan(&trainer->run_plan);
    return status;
}

static baton_status set_up(baton_trainer *trainer, baton_error *err)
{
    bt_checkpoint checkpoint = {.manifest = NULL};
    baton_status status = read_inputs(trainer, err);
    if (status == BATON_OK && trainer->options.out)
        status = bt_resume_find(trainer, &checkpoint, err);
    if (status == BATON_OK) {
        bt_team_log_layout(trainer->team);
        bt_log_precision(trainer->team, trainer->model->precision, false);
        log_frozen_weights(trainer);
        bt_warn_of_model(trainer->team, trainer->model, false);
        warn_of_random_base(trainer);
        status = fit_model_to_data(trainer, err);
    }
    if (status == BATON_OK)
        status = settle_plan(trainer, err);
    if (status == BATON_OK && !trainer->is_dry) {
        trainer->memory_before = bt_measure_memory();
        status = bt_start_plan(trainer, checkpoint.manifest != NULL, err);
    }
    if (status == BATON_OK && !trainer->is_dry)
        status = bt_run_reference_settle(trainer, err);
    if (status == BATON_OK && !trainer->is_dry)
        status = bt_resume_load(trainer, &checkpoint, err);
    if (status == BATON_OK && !trainer->is_dry)
        status = bt_replanner_create(trainer, err);
    json_decref(checkpoint.manifest);
    return status;
}

static baton_status create(baton_trainer **out, baton_team *team, const baton_model *model,
                           const baton_train_options *options, bool is_dry, baton_error *err)
{
    bt_arena arena = {0};
    baton_trainer *trainer = BT_NEW(&arena, baton_trainer, 1);
    baton_status status = baton_team_agree(team, trainer ? BATON_OK : bt_fail_memory(err), err);
    if (trainer) {
        *trainer = (baton_trainer){.arena = arena,
                                   .team = team,
                                   .model = model,
                                   .options = defaults,
                                   .is_dry = is_dry,
                                   .created_at = bt_now()};
        bt_options_copy(&trainer->options, options);
        if (status == BATON_OK)
            status = set_up(trainer, err);
    }
    *out = status == BATON_OK ? trainer : NULL;
    if (status != BATON_OK)
        baton_trainer_free(trainer);
    return status;
}

baton_status baton_trainer_create(baton_trainer **out, baton_team *team, const baton_model *model,
                                  const baton_train_options *options, baton_error *err)
{
    return create(out, team, model, options, false, err);
}

baton_status baton_train_forecast(char **out, baton_team *team, const baton_model *model,
                                  const baton_train_options *options, bool json, baton_error *err)
{
    baton_trainer *trainer;
    *out = NULL;
    baton_status status = create(&trainer, team, model, options, true, err);
    if (status != BATON_OK || !trainer)
        return status;
    const bt_run_plan *run_plan = &trainer->run_plan;
    if (json && team->rank == 0) {
        status = baton_plan_describe(out, run_plan->plan, run_plan->profile, run_plan->cluster,
                                     BATON_PLAN_JSON, err);
    } else {
        bt_buffer text = {0};
        bt_buffer_puts(&text, "");
        if (team->rank == 0)
            bt_print_forecast(&text, trainer);
        status = bt_buffer_take(&text, out, err);
    }
    baton_trainer_free(trainer);
    return status;
}

void baton_trainer_free(baton_trainer *trainer)
{
    if (!trainer)
        return;
    bt_saver_free(&trainer->saver);
    bt_replanner_free(trainer->replanner);
    bt_trace_free(&trainer->trace);
    bt_evaluator_free(trainer->evaluator);
    bt_optimizer_free(trainer->optimizer);
    bt_engine_free(trainer->engine);
    bt_run_plan_free(&trainer->run_plan);
    bt_run_folder_close(&trainer->folder);
    bt_dataset_free(trainer->data);
    bt_dataset_free(trainer->eval_data);
    baton_model_free(trainer->shortened);
    json_decref(trainer->progress.settings);
    bt_arena_free(&trainer->arena);
}
