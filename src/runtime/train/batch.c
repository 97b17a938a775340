#include "runtime/train/batch.h"

#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "runtime/routine.h"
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
    return bt_samples_create(&trainer->samples, trainer->model, bt_example_samples(trainer->data),
                             &trainer->arena, err);
}

int bt_typical_length(baton_trainer *trainer)
{
    /* More samples and levels fit the profile better, but delay the start and share it less often.
     * These keep both errors to a few percent of the limit. */
    enum { SAMPLED = 512, LEVELS = 32 };
    int limit = trainer->model->sequence_length;
    int seen = (int)bt_round_up(SAMPLED, BT_MIN(trainer->options.global_batch, SAMPLED));
    double positions = 0;
    if (!trainer->data || limit == 0)
        return limit;
    for (int position = 0; position < seen; position++) {
        bt_feeder_fill(&trainer->feeder, position, 1, &trainer->samples, NULL);
        positions += (double)trainer->samples.offsets[trainer->samples.count] /
                     bt_example_samples(trainer->data);
    }
    return (int)ceil(ceil(positions / seen / limit * LEVELS) * limit / LEVELS);
}

baton_status bt_run_batch_follow_plan(baton_trainer *trainer, baton_error *err)
{
    return bt_routine_reserve_batch(trainer->routine, err);
}

static int64_t example_at(const void *context, int place)
{
    const baton_trainer *trainer = context;
    return bt_feeder_index(&trainer->feeder, trainer->progress.position + place);
}

/* A callback may read a stream or draw from a generator, so it is asked for every sample in turn.
 */
static baton_status load_from_callback(baton_trainer *trainer, baton_error *err)
{
    baton_team *team = trainer->team;
    bt_local_batch *batch = &trainer->routine->batch;
    baton_status status = BATON_OK;
    uint64_t own = 0;
    bt_local_batch_begin(batch, trainer->options.global_batch);
    for (int place = 0; place < trainer->options.global_batch; place++) {
        status = bt_feeder_fill(&trainer->feeder, trainer->progress.position + place, 1,
                                &batch->read, err);
        if (status != BATON_OK)
            break;
        if (team->size > 1)
            own = bt_random(own, bt_samples_hash(&batch->read, trainer->model));
        if (place == bt_local_batch_next(batch))
            bt_local_batch_keep(batch);
    }
    /* Ranks with different samples would expect messages of different sizes. */
    uint64_t first = own;
    baton_status shared = bt_team_broadcast(team, &first, sizeof first, 0, err);
    if (status == BATON_OK && shared == BATON_OK && own != first)
        status = bt_fail_input(err,
                               "step %" PRId64 ": the data callback gave other samples than "
                               "on rank 0",
                               trainer->progress.step + 1);
    return baton_team_agree(team, status, err);
}

baton_status bt_run_batch_load(baton_trainer *trainer, baton_error *err)
{
    bt_local_batch *batch = &trainer->routine->batch;
    baton_status status = BATON_OK;
    if (trainer->data)
        bt_local_batch_read(batch, trainer->data, trainer->options.global_batch, example_at,
                            trainer, bt_pairs_in_batch(trainer->feeder.preference));
    else
        status = load_from_callback(trainer, err);
    trainer->samples = batch->samples;
    return status;
}

double bt_run_batch_tokens(const baton_trainer *trainer)
{
    return trainer->model->sequence_length ? (double)trainer->routine->totals.positions
                                           : bt_whole_count(&trainer->samples);
}
