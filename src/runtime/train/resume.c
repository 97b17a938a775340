#include "runtime/train/resume.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "runtime/train/run_data.h"
#include "runtime/train/settings.h"

/* Epochs count samples, since a resumed run may have had another batch size so far. */
void bt_count_steps(baton_trainer *trainer, const bt_progress *from)
{
    baton_train_options *options = &trainer->options;
    double left =
        (double)bt_feeder_size(&trainer->feeder) * options->epochs - (double)from->position;
    if (options->epochs)
        options->steps =
            (int)fmin((double)from->step + ceil(fmax(left, 0) / options->global_batch), INT32_MAX);
}

/* Makes the steps and the settings those of a run that goes on from `saved`. */
static baton_status settle_resumed_run(baton_trainer *trainer, const bt_progress *saved,
                                       baton_error *err)
{
    baton_status status = trainer->options.allow_changes
                              ? BATON_OK
                              : bt_run_data_follow(trainer, saved->settings, err);
    if (status != BATON_OK)
        return status;
    bt_count_steps(trainer, saved);
    json_decref(trainer->progress.settings);
    status = bt_settings_create(&trainer->progress.settings, &trainer->feeder, err);
    return baton_team_agree(trainer->team, status, err);
}

/* Whether the step before the checkpoint's last had completed the epochs already. */
static bool is_past_epochs(const baton_trainer *trainer, const bt_progress *saved)
{
    double batch = json_number_value(json_object_get(saved->settings, "global_batch"));
    return trainer->options.epochs &&
           (double)saved->position - batch >=
               (double)bt_feeder_size(&trainer->feeder) * trainer->options.epochs;
}

/* Losses on other samples cannot be compared. A run that keeps no best hands the record on. */
static baton_status accept_best(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                                baton_error *err)
{
    const bt_best *saved = &checkpoint->progress.best;
    if (!trainer->options.keep_best || saved->samples == trainer->progress.best.samples)
        trainer->progress.best = *saved;
    else if (saved->step && !trainer->options.allow_changes)
        return bt_fail_input(
            err,
            "%s: its best loss is of other validation samples. Add `allow_changes` to "
            "forget it, and have best/ replaced",
            checkpoint->path);
    return BATON_OK;
}

/* Not collective, but the same on every rank. */
static baton_status accept_checkpoint(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                                      baton_error *err)
{
    char changes[700];
    const bt_progress *saved = &checkpoint->progress;
    bt_settings_upgrade(saved->settings);
    bt_settings_compare(changes, sizeof changes, saved->settings, trainer->progress.settings, "was",
                        "and is now");
    if (changes[0] && !trainer->options.allow_changes)
        return bt_fail_input(
            err, "%s: resuming would change the result: %s%s. Add `allow_changes` if that is meant",
            checkpoint->path, changes,
            strstr(changes, "first_weights was")
                ? bt_with_options(" (give the model and `adapter` that the run began with)").text
            : strstr(changes, "model was")
                ? bt_with_options(" (its config, `sequence_length`, `lora` or `freeze` differ)")
                      .text
                : "");
    if (changes[0])
        bt_team_log(trainer->team, "warning: settings have changed: %s", changes);
    if (is_past_epochs(trainer, saved))
        return bt_fail_input(err, "%s: is already past epoch %d; `epochs` is the total",
                             checkpoint->path, trainer->options.epochs);
    if (saved->step > trainer->options.steps)
        return bt_fail_input(err, "%s: is already past step %d; `steps` is the total",
                             checkpoint->path, trainer->options.steps);
    baton_status status = accept_best(trainer, checkpoint, err);
    if (status != BATON_OK)
        return status;
    trainer->first_step = trainer->saver.saved_step = trainer->progress.step = saved->step;
    trainer->progress.position = saved->position;
    bt_team_log(trainer->team, "resuming after step %" PRId64 ", from %s", saved->step,
                checkpoint->path);
    return BATON_OK;
}

/* A dry run only looks, and may be of a run that is meant for another folder. */
static baton_status claim_folder(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    baton_error refusal;
    if (!trainer->is_dry)
        return bt_run_folder_open(&trainer->folder, trainer->team, options->out, options->resume,
                                  options->resume || options->checkpoint_every, err);
    trainer->folder.path = options->out;
    if (!options->resume && bt_run_folder_check_unused(&trainer->folder, &refusal) != BATON_OK)
        bt_team_log(trainer->team, "warning: %s", refusal.message);
    return BATON_OK;
}

baton_status bt_resume_find(baton_trainer *trainer, bt_checkpoint *checkpoint, baton_error *err)
{
    baton_team *team = trainer->team;
    const baton_train_options *options = &trainer->options;
    bt_path_join(trainer->saver.checkpoints, options->out, "checkpoints");
    baton_status status = claim_folder(trainer, err);
    if (status == BATON_OK && options->resume)
        status = bt_checkpoint_find(checkpoint, trainer->saver.checkpoints, team, err);
    if (status == BATON_OK && checkpoint->manifest)
        status = settle_resumed_run(trainer, &checkpoint->progress, err);
    if (status != BATON_OK || !options->resume)
        return status;
    if (checkpoint->manifest)
        return accept_checkpoint(trainer, checkpoint, err);
    if (team->rank == 0 && bt_run_folder_is_finished(&trainer->folder))
        status = bt_fail_input(err, "%s: holds a finished run, but no checkpoint to resume",
                               options->out);
    else
        bt_team_log(team, "no checkpoint yet, so starting at step 1");
    return baton_team_agree(team, status, err);
}

baton_status bt_resume_load(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                            baton_error *err)
{
    baton_status status = BATON_OK;
    if (checkpoint->manifest)
        status = bt_checkpoint_load(checkpoint, trainer->saver.checkpoints, trainer->engine,
                                    trainer->optimizer, err);
    if (status == BATON_OK)
        status = bt_run_folder_rewind(&trainer->folder, trainer->progress.step, err);
    return baton_team_agree(trainer->team, status, err);
}
