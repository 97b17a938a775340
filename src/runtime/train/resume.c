#include "runtime/train/resume.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "runtime/saving/loader.h"
#include "runtime/saving/repair.h"
#include "runtime/saving/search.h"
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
    if (saved->run || trainer->progress.run)
        trainer->progress.run = bt_run_identity(saved);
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
    bt_run_folder *folder = &trainer->folder;
    baton_error refusal;
    bt_store_search search = trainer->is_dry                                ? BT_STORES_READ_ONLY
                             : options->resume || options->checkpoint_every ? BT_STORES_CREATED
                                                                            : BT_STORES_OF_RANK_0;
    baton_status status = bt_run_folder_open(folder, trainer->team, options->out, options->resume,
                                             search, &trainer->arena, err);
    if (status != BATON_OK)
        return status;
    if (trainer->is_dry && !options->resume &&
        bt_run_folder_check_unused(folder, &refusal) != BATON_OK)
        bt_team_log(trainer->team, "warning: %s", refusal.message);
    if (trainer->is_dry || folder->stores.count == 1)
        return BATON_OK;
    trainer->progress.run = bt_run_identity(&trainer->progress);
    bt_team_log(trainer->team,
                "%s is %d folders, so each part of a checkpoint goes to two; the results go to %s",
                options->out, folder->stores.count, trainer->team->members[0].host_name);
    return BATON_OK;
}

/* Going on would overwrite the only copy of its result. */
static baton_status refuse_finished_run(const baton_trainer *trainer, bool has_others,
                                        baton_error *err)
{
    const bt_run_folder *folder = &trainer->folder;
    baton_status status = BATON_OK;
    if (folder->stores.is_keeper && bt_run_folder_is_finished(folder) &&
        bt_newest_step_before(trainer->saver.checkpoints, INT64_MAX) == BT_NO_STEP)
        status = bt_fail(err, has_others ? BATON_ESYSTEM : BATON_EINPUT,
                         "%s: holds a finished run, but no checkpoint to resume", folder->path);
    return baton_team_agree(trainer->team, status, err);
}

/* Whether this rank's store has followed the run up to the checkpoint. */
static bool is_current(const baton_trainer *trainer, const bt_checkpoint *checkpoint)
{
    return !checkpoint->manifest || checkpoint->has_manifest[trainer->folder.stores.own];
}

baton_status bt_resume_find(baton_trainer *trainer, bt_checkpoint *checkpoint, baton_error *err)
{
    const bt_stores *stores = &trainer->folder.stores;
    const char *folder =
        bt_path_join(trainer->saver.checkpoints, trainer->options.out, "checkpoints");
    baton_status status = claim_folder(trainer, err);
    if (status != BATON_OK || !trainer->options.resume)
        return status;
    status = bt_checkpoint_check_runs(stores, folder, trainer->progress.settings, err);
    if (status == BATON_OK)
        status = bt_checkpoint_find(checkpoint, stores, folder, &trainer->arena, err);
    if (status == BATON_OK)
        status = refuse_finished_run(trainer, checkpoint->manifest != NULL, err);
    if (status == BATON_OK && checkpoint->manifest)
        status = settle_resumed_run(trainer, &checkpoint->progress, err);
    if (status == BATON_OK && checkpoint->manifest)
        status = accept_checkpoint(trainer, checkpoint, err);
    else if (status == BATON_OK)
        bt_team_log(trainer->team, "no checkpoint yet, so starting at step 1");
    /* Rank 0 needs these before the checkpoint is loaded. They say themselves what they are of. */
    if (status == BATON_OK && !trainer->is_dry)
        status = bt_run_folder_mirror(&trainer->folder, BT_RECORD_REFERENCES,
                                      is_current(trainer, checkpoint), err);
    return status;
}

static baton_status restore_copies(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                                   baton_error *err)
{
    const bt_stores *stores = &trainer->folder.stores;
    const char *folder = trainer->saver.checkpoints;
    int64_t best_step = checkpoint->progress.best.step;
    bt_checkpoint best = {.manifest = NULL};
    baton_status status = bt_run_folder_mirror(&trainer->folder, BT_RECORD_LOGS | BT_RECORD_BEST,
                                               is_current(trainer, checkpoint), err);
    if (status == BATON_OK)
        status = bt_checkpoint_restore_copies(checkpoint, stores, folder, err);
    if (status == BATON_OK && best_step && best_step != checkpoint->progress.step)
        status = bt_checkpoint_find_step(&best, stores, folder, best_step, &trainer->arena, err);
    if (status == BATON_OK && best.manifest)
        status = bt_checkpoint_restore_copies(&best, stores, folder, err);
    json_decref(best.manifest);
    return status;
}

/* Takes every store back to the checkpoint, or brings it up to there. */
static baton_status rewind_stores(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                                  baton_error *err)
{
    bt_run_folder *folder = &trainer->folder;
    baton_status status =
        bt_checkpoint_clear_later(checkpoint, &folder->stores, trainer->saver.checkpoints, err);
    if (status != BATON_OK)
        return status;
    if (is_current(trainer, checkpoint))
        status = bt_run_folder_rewind(folder, trainer->progress.step, err);
    else if (folder->stores.is_keeper)
        status = bt_run_folder_drop_result(folder, false, err);
    status = baton_team_agree(trainer->team, status, err);
    if (status == BATON_OK && checkpoint->manifest && folder->stores.count > 1)
        status = restore_copies(trainer, checkpoint, err);
    return status;
}

baton_status bt_resume_load(baton_trainer *trainer, const bt_checkpoint *checkpoint,
                            baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    baton_status status = BATON_OK;
    if (checkpoint->manifest)
        status = bt_checkpoint_load(checkpoint, &trainer->folder.stores, trainer->engine,
                                    trainer->optimizer, err);
    if (status == BATON_OK && options->resume)
        status = rewind_stores(trainer, checkpoint, err);
    if (status == BATON_OK && options->out)
        status =
            bt_run_folder_mirror(&trainer->folder, BT_RECORD_REFERENCES, trainer->folder.held, err);
    return status;
}
