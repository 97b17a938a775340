#include "runtime/train/batch.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/train/trainer.h"

enum { MOST_BATCH_POSITIONS = INT32_MAX };

baton_status bt_run_batch_create(baton_trainer *trainer, baton_error *err)
{
    const baton_train_options *options = &trainer->options;
    int64_t samples = (int64_t)options->global_batch * bt_example_samples(trainer->data);
    if (samples * trainer->model->sequence_length > MOST_BATCH_POSITIONS)
        return bt_fail_input(
            err, "a batch of %" PRId64 " samples of %d tokens is over the limit of %d tokens",
            samples, trainer->model->sequence_length, MOST_BATCH_POSITIONS);
    return bt_samples_create(&trainer->samples, trainer->model, (int)samples, &trainer->arena, err);
}

int bt_typical_length(baton_trainer *trainer)
{
    /* More samples and levels fit the profile better, but delay the start and share it less often.
     * These keep both errors to a few percent of the limit. */
    enum { SAMPLED = 512, LEVELS = 32 };
    int limit = trainer->model->sequence_length, batch = trainer->options.global_batch, seen = 0;
    double positions = 0;
    if (!trainer->data || limit == 0)
        return limit;
    for (; seen < SAMPLED; seen += batch) {
        bt_feeder_fill(&trainer->feeder, seen, batch, &trainer->samples, NULL);
        positions += (double)trainer->samples.offsets[trainer->samples.count] /
                     bt_example_samples(trainer->data);
    }
    return (int)ceil(ceil(positions / seen / limit * LEVELS) * limit / LEVELS);
}

baton_status bt_run_batch_follow_plan(baton_trainer *trainer, baton_error *err)
{
    (void)trainer;
    (void)err;
    return BATON_OK;
}

baton_status bt_run_batch_load(baton_trainer *trainer, baton_error *err)
{
    baton_team *team = trainer->team;
    baton_status status = bt_feeder_fill(&trainer->feeder, trainer->progress.position,
                                         trainer->options.global_batch, &trainer->samples, err);
    if (trainer->data || team->size == 1)
        return status;
    /* Ranks with different samples would expect messages of different sizes. */
    uint64_t own = bt_samples_hash(&trainer->samples, trainer->model), first = own;
    baton_status shared = bt_team_broadcast(team, &first, sizeof first, 0, err);
    if (status == BATON_OK && shared == BATON_OK && own != first)
        status = bt_fail_input(err,
                               "step %" PRId64 ": the data callback gave other samples than "
                               "on rank 0",
                               trainer->progress.step + 1);
    return baton_team_agree(team, status, err);
}

double bt_run_batch_tokens(const baton_trainer *trainer)
{
    const bt_samples *samples = &trainer->samples;
    return trainer->model->sequence_length ? samples->offsets[samples->count] : samples->count;
}
