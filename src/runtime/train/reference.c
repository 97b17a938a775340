#include "runtime/train/reference.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/units.h"
#include "runtime/routine.h"
#include "runtime/train/run_data.h"

static const char format[] = "baton-reference";
enum { VERSION = 1, MOST_FILE_BYTES = 1 << 30 };

/* Seconds between saves and their progress lines: the most work that a killed job loses. */
#define SAVE_PERIOD 60.0

typedef struct {
    baton_trainer *trainer;
    const bt_dataset *dataset;
    bt_preference *preference;
    const char *file;
} reference_table;

/* All that the values depend on. */
static json_t *origin_of(const reference_table *table)
{
    static const char *const settings[] = {"model", "first_weights", "frozen_weights", "seq_len",
                                           "seed"};
    const baton_trainer *trainer = table->trainer;
    json_t *origin = json_object();
    for (int i = 0; i < BT_COUNT(settings); i++)
        bt_json_put(&origin, settings[i],
                    json_incref(json_object_get(trainer->progress.settings, settings[i])));
    bt_json_put(&origin, "precision", json_string(bt_precision_names[trainer->model->precision]));
    bt_json_put(&origin, "data",
                json_sprintf("%016" PRIx64, bt_dataset_fingerprint(table->dataset)));
    return origin;
}

/* A file that is absent, damaged or of other settings only costs the time to compute it again. */
static void read_table(const reference_table *table)
{
    char path[PATH_MAX];
    json_t *document = NULL, *origin = origin_of(table);
    bt_json_load(&document, bt_path_join(path, table->trainer->options.out, table->file),
                 MOST_FILE_BYTES, NULL);
    bt_json_reader reader = {.file = path};
    bt_json root = bt_json_root(&reader, document);
    bt_json_format(root, format, VERSION);
    bt_json values = bt_json_need(root, "log_probabilities");
    int count = bt_json_length(values);
    if (reader.status == BATON_OK && count == bt_dataset_size(table->dataset) &&
        json_equal(json_object_get(document, "origin"), origin))
        for (int i = 0; i < count; i++) {
            const json_t *value = json_array_get(values.value, (size_t)i);
            table->preference->reference[i] =
                json_is_number(value) ? json_number_value(value) : NAN;
        }
    json_decref(origin);
    json_decref(document);
}

static baton_status recall(const reference_table *table, baton_error *err)
{
    baton_trainer *trainer = table->trainer;
    if (!trainer->options.resume)
        return BATON_OK;
    if (trainer->folder.held)
        read_table(table);
    return bt_team_broadcast(trainer->team, table->preference->reference,
                             (size_t)bt_dataset_size(table->dataset) * sizeof(double), 0, err);
}

static baton_status write_table(const reference_table *table, baton_error *err)
{
    char path[PATH_MAX];
    json_t *values = json_array();
    for (int64_t i = 0; i < bt_dataset_size(table->dataset); i++)
        bt_json_push(&values, bt_json_real(table->preference->reference[i]));
    json_t *document = json_pack("{s:s, s:i, s:o, s:o}", "format", format, "version", VERSION,
                                 "origin", origin_of(table), "log_probabilities", values);
    baton_status status = bt_json_save(bt_path_join(path, table->trainer->options.out, table->file),
                                       document, 1, err);
    json_decref(document);
    return status;
}

static baton_status save(const reference_table *table, baton_error *err)
{
    const baton_trainer *trainer = table->trainer;
    bool writes = trainer->folder.held && trainer->options.checkpoint_every;
    return baton_team_agree(trainer->team, writes ? write_table(table, err) : BATON_OK, err);
}

static baton_status settle_validation(baton_trainer *trainer, baton_error *err)
{
    reference_table table = {trainer, trainer->eval_data, trainer->eval_preference,
                             "eval-reference.json"};
    bt_evaluator_options validation = bt_run_validation(trainer);
    baton_status status = recall(&table, err);
    int64_t unknown = 0;
    for (int64_t at = 0; at < bt_evaluated_samples(&validation); at++)
        unknown += !bt_has_reference(table.preference, bt_evaluated_sample(&validation, at));
    if (status != BATON_OK || unknown == 0)
        return status;
    bt_team_log(trainer->team, "reference: scoring %" PRId64 " validation pairs",
                bt_evaluated_samples(&validation));
    status = bt_evaluator_set_reference(trainer->evaluator, err);
    return status == BATON_OK ? save(&table, err) : status;
}

/* The pairs that the steps left will meet without a reference, in the order that they come. */
static int64_t list_unknown(int64_t *pairs, bool *listed, const baton_trainer *trainer)
{
    const baton_train_options *options = &trainer->options;
    /* Wherever two epochs' worth begins, it holds a whole one. */
    int64_t ahead = BT_MIN((options->steps - trainer->progress.step) * options->global_batch,
                           2 * bt_feeder_size(&trainer->feeder));
    int64_t count = 0;
    for (int64_t i = 0; i < ahead; i++) {
        int64_t pair = bt_feeder_index(&trainer->feeder, trainer->progress.position + i);
        if (!listed[pair] && !bt_has_reference(trainer->feeder.preference, pair))
            pairs[count++] = pair;
        listed[pair] = true;
    }
    return count;
}

static int64_t listed_pair(const void *pairs, int place)
{
    return ((const int64_t *)pairs)[place];
}

static baton_status score_pairs(const reference_table *table, const int64_t *pairs, int64_t count,
                                baton_error *err)
{
    baton_trainer *trainer = table->trainer;
    const baton_train_options *options = &trainer->options;
    bt_local_batch *batch = &trainer->routine->batch; /* the same layers read it */
    bt_routine_input input = {
        .samples = &batch->samples, .preference = table->preference, .sets_reference = true};
    bt_routine *routine;
    baton_status status =
        bt_routine_create(&routine, trainer->engine,
                          &(bt_routine_options){.method = trainer->model->training_method}, err);
    bt_team_log(trainer->team, "reference: scoring %" PRId64 " pairs", count);
    double start = bt_now(), saved_at = start;
    for (int64_t done = 0; status == BATON_OK && done < count;) {
        int size = (int)BT_MIN(options->global_batch, count - done);
        bt_local_batch_read(batch, table->dataset, size, listed_pair, pairs + done,
                            table->preference->batch);
        done += size;
        status = bt_routine_run(routine, &input, &(bt_routine_result){0}, err);
        double now = bt_now(); /* rank 0's, so that all decide alike */
        double times[] = {now - trainer->created_at, now - saved_at};
        if (status == BATON_OK)
            status = bt_team_broadcast(trainer->team, times, sizeof times, 0, err);
        if (options->max_seconds > 0 && times[0] > options->max_seconds)
            break;
        if (status == BATON_OK && times[1] > SAVE_PERIOD && done < count) {
            bt_team_log(
                trainer->team, "reference: %" PRId64 " of %" PRId64 " pairs, %s left", done, count,
                bt_show_seconds((now - start) * (double)(count - done) / (double)done).text);
            status = save(table, err);
            saved_at = bt_now();
        }
    }
    return status == BATON_OK ? save(table, err) : status;
}

static baton_status settle_training(baton_trainer *trainer, baton_error *err)
{
    reference_table table = {trainer, trainer->data, trainer->feeder.preference, "reference.json"};
    bt_arena arena = {0};
    int64_t *pairs = BT_NEW(&arena, int64_t, bt_example_count(trainer->data));
    bool *listed = BT_NEW(&arena, bool, bt_example_count(trainer->data));
    baton_status status =
        baton_team_agree(trainer->team, pairs && listed ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK)
        status = recall(&table, err);
    int64_t count =
        status == BATON_OK && pairs && listed ? list_unknown(pairs, listed, trainer) : 0;
    if (count)
        status = score_pairs(&table, pairs, count, err);
    bt_arena_free(&arena);
    return status;
}

baton_status bt_run_reference_settle(baton_trainer *trainer, baton_error *err)
{
    baton_status status = trainer->eval_preference ? settle_validation(trainer, err) : BATON_OK;
    return status == BATON_OK && trainer->feeder.preference ? settle_training(trainer, err)
                                                            : status;
}
