#include "runtime/train/saver.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "data/tokenizer/tokenizer.h"
#include "runtime/train/param_stats.h"
#include "runtime/train/trainer.h"

/* These trade the work that a fault loses against what saving costs, and are judgements. By default
 * checkpoints come as often as they can while they take no more than these shares of the training's
 * time, and of the time of the disks and the network, which other people may need too. */
#define TRAINING_SHARE 0.01
#define DISK_SHARE 0.1
/* A restart takes about this long, so more would save little. */
#define SHORTEST_PERIOD 10.0
/* A solid-state disk of 600 TB written lasts four years at this rate. But wear alone never puts
 * checkpoints further apart than ten minutes. */
#define BYTES_PER_SECOND 5e6
#define LONGEST_PERIOD_FOR_WEAR 600.0

double bt_checkpoint_period(double cost, double seconds, double bytes)
{
    double wear = fmin(bytes / BYTES_PER_SECOND, LONGEST_PERIOD_FOR_WEAR);
    return fmax(fmax(SHORTEST_PERIOD, wear), fmax(cost / TRAINING_SHARE, seconds / DISK_SHARE));
}

/* Of one checkpoint. */
static double bytes_a_store(const baton_trainer *trainer)
{
    const baton_model *model = trainer->model;
    int stores = BT_MAX(trainer->folder.stores.count, 1);
    double values = 0;
    for (int param = 0; param < model->param_count; param++)
        if (model->params[param].trainable)
            values += (double)bt_shape_elements(&model->params[param].shape);
    values *= 1 + bt_optimizer_state_count(&trainer->optimizer_options);
    return values * sizeof(float) * BT_MIN(stores, BT_COPIES) / stores;
}

static void add_stall(bt_saver *saver, double since)
{
    double seconds = bt_now() - since;
    saver->all_save_seconds += seconds;
    saver->stall_seconds += seconds;
}

/* Waits for the job in the background, if there is one. */
static baton_status finish_job(bt_saver *saver, baton_error *err)
{
    const bt_checkpoint_writer *writer = &saver->writer;
    baton_status status = bt_background_finish(&saver->background, err);
    if (status == BATON_OK && writer->stores) {
        saver->saved_step = writer->step;
        bt_team_log(writer->stores->team, "checkpoint of step %" PRId64 " is finished",
                    writer->step);
        if (writer->warning.status != BATON_OK)
            bt_team_log(writer->stores->team, "warning: an old checkpoint may remain: %s",
                        writer->warning.message);
    }
    bt_checkpoint_writer_free(&saver->writer);
    saver->is_busy = false;
    return status;
}

/* The same, and a checkpoint's cost sets the time to the next. */
static baton_status await_job(baton_trainer *trainer, baton_error *err)
{
    bt_saver *saver = &trainer->saver;
    bool is_checkpoint = saver->writer.stores != NULL;
    double start = bt_now();
    baton_status status = finish_job(saver, err);
    add_stall(saver, start);
    if (status != BATON_OK || !is_checkpoint)
        return status;
    /* The job's thread takes turns with the layers. All ranks wait for one that stalls, so the mean
     * is near the worst. */
    int64_t microseconds =
        llround(1e6 * (saver->stall_seconds + saver->background.processor_seconds));
    status = bt_team_sum(trainer->team, &microseconds, 1, err);
    saver->save_seconds = saver->background.seconds;
    saver->period = bt_checkpoint_period(1e-6 * (double)microseconds / trainer->team->size,
                                         saver->save_seconds, bytes_a_store(trainer));
    return status;
}

/* The same, but only if it has ended on every rank. */
static baton_status check_on_job(baton_trainer *trainer, baton_error *err)
{
    if (!trainer->saver.is_busy)
        return BATON_OK;
    int64_t running = !trainer->saver.background.has_ended;
    baton_status status = bt_team_sum(trainer->team, &running, 1, err);
    return status == BATON_OK && !running ? await_job(trainer, err) : status;
}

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
    const bt_run_folder *folder = &trainer->folder;
    char path[PATH_MAX];
    if (!trainer->options.out || trainer->saver.has_saved_model)
        return BATON_OK;
    bt_path_join(path, trainer->options.out, trainer->model->is_adapted ? "adapter" : "model");
    baton_status status = save_weights(trainer, path, err);
    trainer->saver.has_saved_model = true;
    if (status != BATON_OK)
        return status;
    bool has_others = folder->stores.count > 1;
    bt_team_log(trainer->team, "saved %s%s%s", path, has_others ? " on " : "",
                has_others ? trainer->team->members[0].host_name : "");
    /* It replaces what a host saved when that had rank 0. */
    if (folder->stores.is_keeper && !folder->held)
        status = bt_run_folder_drop_result(folder, true, err);
    return baton_team_agree(trainer->team, status, err);
}

static baton_status start_checkpoint(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    bt_saver *saver = &trainer->saver;
    if (!options->out || !options->checkpoint_every ||
        BT_MAX(saver->saved_step, saver->writer.step) == trainer->progress.step)
        return BATON_OK;
    baton_status status = await_job(trainer, err);
    if (status != BATON_OK)
        return status;
    saver->saved_at = bt_now();
    saver->stall_seconds = 0;
    bt_run_folder_measure_logs(&trainer->folder, saver->logs);
    saver->writer = (bt_checkpoint_writer){.stores = &trainer->folder.stores,
                                           .folder = saver->checkpoints,
                                           .keep = options->keep_checkpoints,
                                           .logs = saver->logs,
                                           .log_count = BT_LOG_COUNT};
    status = bt_check_weights(trainer->engine, trainer->progress.step, err);
    if (status == BATON_OK)
        status = bt_checkpoint_writer_start(&saver->writer, &saver->background, &trainer->progress,
                                            trainer->engine, trainer->optimizer, err);
    saver->is_busy = status == BATON_OK;
    if (status != BATON_OK)
        bt_checkpoint_writer_free(&saver->writer);
    add_stall(saver, saver->saved_at);
    return status;
}

static baton_status save_checkpoint(baton_trainer *trainer, baton_error *err)
{
    baton_status status = start_checkpoint(trainer, err);
    return status == BATON_OK ? await_job(trainer, err) : status;
}

static baton_status copy_best(bt_background *background, void *context, baton_error *err)
{
    const bt_run_folder *folder = context;
    bt_background_give_back(background);
    return bt_run_folder_mirror(folder, BT_RECORD_BEST, folder->held, err);
}

/* The checkpoint comes first, and the next waits for the copy: a run that is killed in between
 * resumes at this step, and so comes here again. */
static baton_status save_if_best(baton_trainer *trainer, baton_error *err)
{
    char path[PATH_MAX];
    const bt_progress *progress = &trainer->progress;
    if (!trainer->options.out || !progress->best.step || progress->best.step != progress->step)
        return BATON_OK;
    baton_status status = save_checkpoint(trainer, err);
    if (status == BATON_OK)
        status = save_weights(trainer, bt_path_join(path, trainer->options.out, "best"), err);
    trainer->saver.is_busy = status == BATON_OK && trainer->folder.stores.count > 1;
    if (trainer->saver.is_busy)
        bt_background_start(&trainer->saver.background, trainer->team, copy_best, &trainer->folder);
    return status;
}

bool bt_saver_wants_checkpoint(const baton_trainer *trainer)
{
    const bt_saver *saver = &trainer->saver;
    int every = trainer->options.checkpoint_every;
    if (!trainer->options.out)
        return false;
    if (every >= 0)
        return every && (trainer->progress.step + 1) % every == 0;
    return !saver->is_due && !saver->is_busy && bt_now() - saver->saved_at > saver->period;
}

baton_status bt_saver_begin(baton_trainer *trainer, baton_error *err)
{
    trainer->saver.saved_at = bt_now();
    trainer->saver.period = bt_checkpoint_period(0, 0, bytes_a_store(trainer));
    trainer->saver.is_due = bt_saver_wants_checkpoint(trainer);
    return save_if_best(trainer, err);
}

/* A failure in the background shows later, when all ranks ask for it together. */
baton_status bt_saver_before_change(baton_trainer *trainer, baton_error *err)
{
    (void)err;
    if (!trainer->saver.background.is_lent)
        return BATON_OK;
    double start = bt_now();
    bt_background_reclaim(&trainer->saver.background);
    add_stall(&trainer->saver, start);
    return BATON_OK;
}

baton_status bt_saver_after_step(baton_trainer *trainer, bool is_last, bool is_wanted,
                                 baton_error *err)
{
    baton_status status = check_on_job(trainer, err);
    if (status == BATON_OK && trainer->saver.is_due && !is_last)
        status = start_checkpoint(trainer, err);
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
    finish_job(saver, NULL);
    *saver = (bt_saver){0};
}
