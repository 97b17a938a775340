#include "runtime/train/saver.h"

#include <math.h>

#include "base/file.h"
#include "data/tokenizer/tokenizer.h"
#include "runtime/train/param_stats.h"
#include "runtime/train/trainer.h"

/* By default a checkpoint comes this often, unless that would take over its share of the time. It
 * is a judgement between work lost in a crash and time spent saving. */
#define CHECKPOINT_PERIOD 600.0
#define CHECKPOINT_SHARE 0.02

/* A tokenizer that has become unreadable since the start must not cost the weights. */
static baton_status save_tokenizer(void *context, const char *folder, baton_error *err)
{
    const baton_trainer *trainer = context;
    baton_error cause;
    baton_status status = bt_tokenizer_save(trainer->model, trainer->tokenizer, folder, &cause);
    if (status != BATON_EINPUT)
        return status == BATON_OK ? status : bt_fail(err, status, "%s", cause.message);
    bt_team_log(trainer->team, "warning: the tokenizer was not saved: %s", cause.message);
    return BATON_OK;
}

static baton_status save_weights(baton_trainer *trainer, const char *path, baton_error *err)
{
    double start = bt_now();
    baton_status status = bt_check_weights(trainer->engine, trainer->progress.step, err);
    bool has_tokenizer =
        trainer->tokenizer || (trainer->data && bt_dataset_is_tokenized(trainer->data));
    bt_tokenizer_writer tokenizer = {save_tokenizer, trainer};
    if (status == BATON_OK)
        status = bt_engine_save(trainer->engine, path, has_tokenizer ? &tokenizer : NULL, err);
    trainer->saver.all_save_seconds += bt_now() - start;
    return status;
}

baton_status bt_save_result(baton_trainer *trainer, baton_error *err)
{
    char path[PATH_MAX];
    if (!trainer->options.out || trainer->saver.has_saved_model)
        return BATON_OK;
    bt_path_join(path, trainer->options.out, trainer->model->is_adapted ? "adapter" : "model");
    baton_status status = save_weights(trainer, path, err);
    trainer->saver.has_saved_model = true;
    if (status == BATON_OK)
        bt_team_log(trainer->team, "saved %s", path);
    return status;
}

static baton_status save_checkpoint(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    if (!options->out || !options->checkpoint_every ||
        trainer->saver.saved_step == trainer->progress.step)
        return BATON_OK;
    double start = bt_now();
    /* The logs first, so that no checkpoint is ever ahead of them. */
    baton_status status =
        baton_team_agree(trainer->team, bt_run_folder_sync(&trainer->folder, err), err);
    if (status == BATON_OK)
        status = bt_check_weights(trainer->engine, trainer->progress.step, err);
    if (status == BATON_OK)
        status =
            bt_checkpoint_save(trainer->saver.checkpoints, &trainer->progress,
                               options->keep_checkpoints, trainer->engine, trainer->optimizer, err);
    trainer->saver.saved_step = trainer->progress.step;
    trainer->saver.saved_at = bt_now();
    trainer->saver.save_seconds = trainer->saver.saved_at - start;
    trainer->saver.all_save_seconds += trainer->saver.save_seconds;
    return status;
}

/* The checkpoint comes first: a run that is killed between the two resumes at this step, and so
 * comes here again. */
static baton_status save_if_best(baton_trainer *trainer, baton_error *err)
{
    char path[PATH_MAX];
    const bt_progress *progress = &trainer->progress;
    if (!trainer->options.out || !progress->best.step || progress->best.step != progress->step)
        return BATON_OK;
    baton_status status = save_checkpoint(trainer, err);
    bt_path_join(path, trainer->options.out, "best");
    return status == BATON_OK ? save_weights(trainer, path, err) : status;
}

bool bt_saver_wants_checkpoint(const baton_trainer *trainer)
{
    const bt_saver *saver = &trainer->saver;
    int every = trainer->options.checkpoint_every;
    if (every >= 0)
        return every && (trainer->progress.step + 1) % every == 0;
    return !saver->is_due && bt_now() - saver->saved_at >
                                 fmax(CHECKPOINT_PERIOD, saver->save_seconds / CHECKPOINT_SHARE);
}

baton_status bt_saver_begin(baton_trainer *trainer, baton_error *err)
{
    trainer->saver.saved_at = bt_now();
    trainer->saver.is_due = bt_saver_wants_checkpoint(trainer);
    return save_if_best(trainer, err);
}

baton_status bt_saver_before_change(baton_trainer *trainer, baton_error *err)
{
    (void)trainer;
    (void)err;
    return BATON_OK;
}

baton_status bt_saver_after_step(baton_trainer *trainer, bool is_last, bool is_wanted,
                                 baton_error *err)
{
    baton_status status =
        trainer->saver.is_due && !is_last ? save_checkpoint(trainer, err) : BATON_OK;
    trainer->saver.is_due = is_wanted;
    return status == BATON_OK ? save_if_best(trainer, err) : status;
}

baton_status bt_saver_end(baton_trainer *trainer, baton_error *err)
{
    /* The model is smaller than a checkpoint, and may still fit where that does not. */
    baton_status status = save_checkpoint(trainer, err);
    baton_status saved = bt_save_result(trainer, status == BATON_OK ? err : NULL);
    return status != BATON_OK ? status : saved;
}

void bt_saver_free(bt_saver *saver)
{
    *saver = (bt_saver){0};
}
