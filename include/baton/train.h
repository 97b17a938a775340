/* Training a model on a team of ranks, as `baton train` does. docs/training.md has the details. */
#ifndef BATON_TRAIN_H
#define BATON_TRAIN_H

#include "baton/data.h"
#include "baton/model.h"
#include "baton/optimizer.h"
#include "baton/team.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct baton_trainer baton_trainer;

/* A sample that a data callback is filling. */
typedef struct baton_sample baton_sample;

/* Room for one sample's part of a model input, as float or int32_t; NULL for an unknown name. It
 * starts as the input's default, or as zeros. */
BATON_API void *baton_sample_input(baton_sample *sample, const char *name);
/* How many positions of its ragged inputs are filled. Without this call, all are. */
BATON_API void baton_sample_set_length(baton_sample *sample, int length);

/* Runs on every rank, and must fill in the same values on each. */
typedef baton_status baton_sample_callback(void *context, int64_t index, baton_sample *sample,
                                           baton_error *err);

/* What one step did. Later releases only append fields. */
typedef struct {
    int64_t step, steps; /* from 1, of so many */
    double loss, grad_norm, learning_rate;
    double accuracy;          /* NaN if the loss does not classify */
    double step_seconds;      /* without validation and saving */
    double tokens_per_second; /* samples a second for a model without sequences */
    bool counts_tokens;
    double seconds_left;
    double eval_loss, eval_accuracy; /* NaN on steps without validation */
    /* DPO's mean rewards; NaN without pairs. The accuracies are then the share of pairs whose
     * chosen reward is the higher. */
    double chosen_reward, rejected_reward, eval_chosen_reward, eval_rejected_reward;
    bool has_checkpoint; /* one follows this step, so ending the run here costs no other */
    int64_t saved_step;  /* of the newest checkpoint that is finished; 0 for none */
    double predicted_step_seconds; /* as it stood before this step ran */
    int plan;                      /* from 1; it rises with each new plan */
} baton_step;

/* Runs on every rank after each step. If it returns false on any, the run saves and ends. */
typedef bool baton_step_callback(void *context, const baton_step *step);

typedef struct {
    size_t size;
    const char *out; /* the run's folder; with NULL nothing is written */
    int steps;       /* the total, also when resuming */
    int epochs;      /* in place of `steps`: enough for so many passes over the samples */
    int global_batch;
    uint64_t seed;
    const baton_optimizer_options *optimizer; /* may be NULL */

    /* Samples come from files or from a callback. */
    const baton_data_options *data;
    baton_sample_callback *get_sample;
    int64_t sample_count; /* the callback's; with 0 its index counts up for ever */
    bool no_shuffle;
    baton_step_callback *on_step; /* may be NULL */
    void *context;                /* for both callbacks */

    const baton_data_options *eval_data; /* may be NULL */
    int eval_every;                      /* steps; 0 for ten times in the run */
    int eval_samples;                    /* at most so many; 0 for all */

    /* A plan file, or else limits on the plan that baton searches for. 0 and NULL leave it free. */
    const char *plan;
    int micro_batch;
    int stages; /* also makes it use every rank */
    const char *schedule, *recompute;
    double memory_limit; /* bytes a rank, where that is less than what it finds */

    int checkpoint_every; /* steps; 0 for never; -1, the default, as often as is cheap */
    int keep_checkpoints; /* 2 */
    bool resume;
    bool allow_changes; /* resume although settings that alter the result have changed */
    double max_seconds; /* then save and end; 0 for no limit */

    const char *trace; /* the steps for trace.json, as "3,10-12"; NULL for one early step */
    int stats_every;   /* steps between lines of stats.jsonl; 0 for none */

    /* These need `eval_data`; see docs/runs.md. */
    double min_improvement; /* the fall in the loss that `early_stop` asks for; 0 for any */
    int early_stop; /* ends after so many validations in a row that do not improve; 0 for never */
    bool keep_best; /* saves the best weights in the folder's best/; implied by `early_stop` */

    /* Data with `pairs` trains by DPO, and the batches then count pairs. */
    double dpo_beta; /* 0.1 */

    /* "auto" switches to a better plan in mid-run, and "never" does not. NULL means "never" with a
     * `plan`, and else "auto". */
    const char *replan;
} baton_train_options;

BATON_API void baton_train_options_init(baton_train_options *options, size_t size);

/* Collective. Checks and plans as baton_trainer_create does, but loads no weights and writes only
 * to the cache. Gives each rank's memory and the run's time for people, or with `json` the plan
 * file. Ranks other than 0 get an empty string. Release `*out` with baton_string_free. */
BATON_API baton_status baton_train_forecast(char **out, baton_team *team, const baton_model *model,
                                            const baton_train_options *options, bool json,
                                            baton_error *err);

/* Collective, with equal options on every rank. Checks everything, plans, reserves all memory and
 * loads the weights. Borrows the team, the model, and what the options point to. */
BATON_API baton_status baton_trainer_create(baton_trainer **out, baton_team *team,
                                            const baton_model *model,
                                            const baton_train_options *options, baton_error *err);

/* Collective; once for each trainer. Trains, and saves the result. Ending early on request is no
 * failure. */
BATON_API baton_status baton_trainer_run(baton_trainer *trainer, baton_error *err);

/* After a run: how far it got, and predicted beside measured time and memory, for people or as
 * JSON. Ranks other than 0 get an empty string. Release `*out` with baton_string_free. */
BATON_API baton_status baton_trainer_summary(char **out, const baton_trainer *trainer, bool json,
                                             baton_error *err);

BATON_API void baton_trainer_free(baton_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
