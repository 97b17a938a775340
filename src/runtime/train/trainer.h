/* The state of a training run: trainer.c builds it, loop.c runs it, summary.c reports on it. */
#ifndef BT_RUNTIME_TRAIN_TRAINER_H
#define BT_RUNTIME_TRAIN_TRAINER_H

#include "runtime/engine_state.h"
#include "runtime/evaluate.h"
#include "runtime/planning/run_plan.h"
#include "runtime/saving/checkpoint.h"
#include "runtime/train/feeder.h"
#include "runtime/train/run_folder.h"
#include "runtime/train/saver.h"
#include "runtime/train/trace.h"

/* The median step is of the last so many, so that memory stays flat; more would add little. */
enum { BT_REMEMBERED_STEPS = 512 };

/* How one rank's steps went. */
typedef struct {
    double compute_seconds, wait_seconds, sync_seconds; /* over all the timed steps */
    double peak_bytes;
} bt_rank_account;

typedef struct bt_replanner bt_replanner;

struct baton_trainer {
    bt_arena arena;
    baton_team *team;
    const baton_model *model;
    baton_model *shortened; /* what `model` points to where no sample needs the whole length */
    baton_train_options options;
    baton_optimizer_options optimizer_options;
    bt_dataset *data, *eval_data;
    const char *tokenizer; /* the one named for the training data, or NULL */
    bt_feeder feeder;
    bt_preference *eval_preference; /* NULL without validation on pairs */
    bt_samples samples;
    bt_run_folder folder;
    bt_saver saver;
    bt_run_plan run_plan;
    bt_engine *engine;
    bt_routine *routine;
    bt_optimizer *optimizer;
    bt_evaluator *evaluator;
    bt_trace trace;
    bt_replanner *replanner;

    bt_progress progress;
    int64_t first_step; /* where this run began */
    int64_t plan_step;  /* and its current plan */
    int plan_number;
    double predicted_seconds; /* of the next step */
    double created_at;
    bt_memory_use memory_before; /* the weights were loaded */
    bool is_dry;                 /* it only plans */
    bool has_run, has_warned_of_no_targets;
    const char *stopped_by; /* NULL if it ran to the end, or stopped early */
    baton_step last;

    /* Of the current plan, whose first step of several is not timed. */
    int64_t timed_steps;
    double recent_seconds[BT_REMEMBERED_STEPS], timed_seconds, timed_tokens;
    bt_rank_account *accounts; /* by rank */
};

/* Whether `early_stop` has ended the run before its last step. */
static inline bool bt_has_stopped_early(const baton_trainer *trainer)
{
    const baton_train_options *options = &trainer->options;
    return options->early_stop && trainer->progress.best.stale >= options->early_stop &&
           trainer->progress.step < options->steps;
}

/* The steps between validations: by default a tenth of the run. */
static inline int64_t bt_validation_period(const baton_train_options *options)
{
    enum { VALIDATIONS = 10 };
    return options->eval_every ? options->eval_every : bt_ceil_div(options->steps, VALIDATIONS);
}

/* The median of at most so many of the last timed steps; NaN if there are none. */
double bt_median_step(const baton_trainer *trainer, int most);

/* What baton_train_forecast prints for people. For rank 0, once there is a plan. */
void bt_print_forecast(bt_buffer *out, const baton_trainer *trainer);

/* The summary as summary.json holds it. For rank 0, after a run. NULL if memory ran out. */
json_t *bt_summary_to_json(const baton_trainer *trainer);

/* Logs a warning if one rank computed much more slowly than was predicted for it. */
void bt_warn_of_straggler(const baton_trainer *trainer);

#endif
