#include "runtime/train/run_data.h"

#include <inttypes.h>

#include "runtime/saving/shared_data.h"
#include "runtime/train/settings.h"
#include "runtime/train/validation.h"

static baton_status open_data(bt_dataset **out, baton_trainer *trainer, const bt_shared_data *data,
                              bt_dataset_use use, const char *role, baton_error *err)
{
    const baton_model *model = trainer->model;
    baton_data_options own = data->options;
    use.copies = data->copies;
    if (trainer->data && !own.columns)
        own.columns = bt_dataset_columns(trainer->data);
    baton_status status = baton_team_agree(
        trainer->team, bt_dataset_open_for(out, &own, model, model->training_method, use, err),
        err);
    if (status != BATON_OK)
        return status;
    bt_team_log(trainer->team, "%s: %s", role, bt_dataset_summary(*out));
    if (bt_dataset_warning(*out))
        bt_team_log(trainer->team, "warning: %s", bt_dataset_warning(*out));
    return BATON_OK;
}

static bt_input_run run_of(const baton_trainer *trainer)
{
    return (bt_input_run){trainer->options.out, trainer->options.resume};
}

baton_status bt_run_share_plan(baton_trainer *trainer, baton_error *err)
{
    return bt_input_share_path(&trainer->options.plan, "plan", bt_file_list_add_file,
                               run_of(trainer), trainer->team, &trainer->arena, err);
}

baton_status bt_run_data_open(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    bt_shared_data training = {0}, validation = {0};
    baton_status status = BATON_OK;
    if (options->data)
        status = bt_share_data(&training, options->data, run_of(trainer), trainer->team,
                               &trainer->arena, err);
    if (status == BATON_OK && options->eval_data)
        status = bt_share_data(&validation, options->eval_data, run_of(trainer), trainer->team,
                               &trainer->arena, err);
    if (status == BATON_OK && training.options.tokenizer)
        trainer->tokenizer = bt_arena_strdup(&trainer->arena, training.options.tokenizer);
    bt_dataset_use use = {.held_out = validation.options.path,
                          .held_out_copies = validation.copies};
    if (status == BATON_OK && options->data)
        status = open_data(&trainer->data, trainer, &training, use, "data", err);
    if (status == BATON_OK && options->eval_data)
        status = open_data(&trainer->eval_data, trainer, &validation, (bt_dataset_use){0},
                           "validation", err);
    return status;
}

baton_status bt_run_data_pair(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    bool has_pairs = trainer->data && bt_dataset_has_pairs(trainer->data);
    if (trainer->eval_data && bt_dataset_has_pairs(trainer->eval_data) != has_pairs)
        return bt_fail_input(
            err, "`pairs` must be set for both the training and the validation data, or neither");
    trainer->run_plan.setting.has_pairs = has_pairs;
    baton_status status = bt_preference_check(trainer->model, trainer->model->training_method,
                                              has_pairs, options->dpo_beta, err);
    if (status == BATON_OK)
        status =
            bt_preference_create(&trainer->feeder.preference, trainer->data, options->global_batch,
                                 options->dpo_beta, &trainer->arena, err);
    if (status == BATON_OK)
        status =
            bt_preference_create(&trainer->eval_preference, trainer->eval_data,
                                 options->global_batch, options->dpo_beta, &trainer->arena, err);
    return status;
}

baton_status bt_run_data_follow(baton_trainer *trainer, const json_t *saved, baton_error *err)
{
    const baton_model *model = trainer->model;
    if (!trainer->data || bt_settings_have_data(saved, trainer->data))
        return BATON_OK;
    bt_dataset *earlier;
    bt_shared_data data;
    baton_status status = bt_share_data(&data, trainer->options.data, run_of(trainer),
                                        trainer->team, &trainer->arena, err);
    if (status != BATON_OK)
        return status;
    bt_dataset_open_for(&earlier, &data.options, model, model->training_method,
                        (bt_dataset_use){.as_version_0_1 = true, .copies = data.copies}, NULL);
    int64_t ranks = earlier && bt_settings_have_data(saved, earlier);
    status = bt_team_sum(trainer->team, &ranks, 1, err);
    if (status != BATON_OK || ranks < trainer->team->size) {
        bt_dataset_free(earlier);
        return status;
    }
    bt_dataset_free(trainer->data);
    trainer->feeder.dataset = trainer->data = earlier;
    bt_team_log(trainer->team,
                "warning: %s: the run goes on with these files as baton 0.1 read them (%s); %s",
                trainer->options.data->path, bt_dataset_summary(earlier),
                bt_with_options("`allow_changes` reads them as above").text);
    return BATON_OK;
}

bt_evaluator_options bt_run_validation(const baton_trainer *trainer)
{
    return (bt_evaluator_options){.model = trainer->model,
                                  .dataset = trainer->eval_data,
                                  .method = trainer->model->training_method,
                                  .batch = trainer->options.global_batch,
                                  .max_samples = trainer->options.eval_samples,
                                  .preference = trainer->eval_preference};
}

static void warn_of_overlap(baton_trainer *trainer, const bt_evaluator_options *validation)
{
    bt_overlap overlap = bt_find_overlap(validation, trainer->data, &trainer->samples);
    if (overlap.found)
        bt_team_log(trainer->team,
                    "warning: %s: %s%" PRId64 " of %" PRId64
                    " validation samples%s are in the training data too",
                    trainer->options.eval_data->path, overlap.is_partial ? "at least " : "",
                    overlap.found, overlap.compared,
                    overlap.compared < bt_evaluated_samples(validation) ? " that were compared"
                                                                        : "");
}

baton_status bt_run_data_check(baton_trainer *trainer, baton_error *err)
{
    if (!trainer->eval_data)
        return BATON_OK;
    bt_evaluator_options validation = bt_run_validation(trainer);
    baton_status status = BATON_OK;
    if (!bt_validation_has_targets(&validation, &trainer->samples))
        status = bt_fail_input(
            err, "%s: has no targets%s: every label is masked", trainer->options.eval_data->path,
            bt_evaluated_samples(&validation) < bt_dataset_size(trainer->eval_data)
                ? bt_with_options(" in the samples that `eval_samples` takes").text
                : "");
    else if (trainer->data && trainer->team->rank == 0)
        warn_of_overlap(trainer, &validation);
    return baton_team_agree(trainer->team, status, err);
}
