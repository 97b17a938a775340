/* A model spread over a team by a plan: this rank's weights, and the routines that run on them.
 * Training, evaluation, generation and verification all go through it. Unless a comment says
 * otherwise, calls are collective and every rank gets the same status. */
#ifndef BT_RUNTIME_ENGINE_H
#define BT_RUNTIME_ENGINE_H

#include "model/files/save.h"
#include "model/samples.h"
#include "plan/plan.h"
#include "runtime/preference.h"
#include "runtime/program/placement.h"
#include "runtime/ranks/team.h"

typedef struct bt_engine bt_engine;
typedef struct bt_routine bt_routine;

typedef struct {
    uint64_t seed;       /* for first weights and dropout */
    bool with_gradients; /* needed by routines that run backward; without, all is frozen */
    bool resumes;        /* the trainable weights will come from a checkpoint: do not read them */
    bool has_pairs;      /* the plan counts pairs, and a method's first loss becomes DPO's */
    /* Its weights, and its optimizer's state, take no memory until a move fills them. It has no
     * gradients until bt_engine_finish_hollow. */
    bool is_hollow;
} bt_engine_options;

/* Verifies the plan and loads this rank's weights. Borrows `team`, `model` and `plan`. */
baton_status bt_engine_create(bt_engine **out, baton_team *team, const baton_model *model,
                              const baton_plan *plan, const bt_engine_options *options,
                              baton_error *err);
/* Also frees its routines. */
void bt_engine_free(bt_engine *engine);

/* For a hollow engine, once a move has filled it. */
baton_status bt_engine_finish_hollow(bt_engine *engine, baton_error *err);
/* Frees the routines and the gradients. Only the weights may be used after that. Not collective. */
void bt_engine_keep_weights_only(bt_engine *engine);

/* A plan that needs no measuring: one stage a rank, with about equal weights in each, and as many
 * ranks as there are nodes. Not collective. */
baton_status bt_plan_by_weight(baton_plan **out, const baton_model *model, int ranks,
                               int global_batch, int micro_batch, baton_error *err);

/* Compiles this rank's program and reserves all the memory that running it takes. */
baton_status bt_routine_create(bt_routine **out, bt_engine *engine,
                               const bt_routine_options *options, baton_error *err);

typedef struct {
    const bt_samples *samples; /* the whole batch or a bt_local_batch; at most the plan's */
    int64_t step;              /* keys the dropout */
    int past;                  /* as in bt_batch */
    const float *const *output_gradients; /* a tensor for each output, if the routine takes them */
    bt_preference *preference;            /* with pairs */
    bool sets_reference; /* to what the weights now give this batch; forward routines only */
} bt_routine_input;

typedef struct {
    double loss;              /* the sum of each loss layer's mean; 0 without targets */
    int64_t targets;          /* of the first loss layer; or pairs */
    int64_t correct;          /* of those targets */
    double rewards[BT_SIDES]; /* the means over the pairs */
    double grad_norm;         /* after a backward routine */
    /* With `with_outputs`: a tensor for each output, valid until the routine runs again. */
    void *const *outputs;
} bt_routine_result;

/* Runs one batch. Does not allocate. */
baton_status bt_routine_run(bt_routine *routine, const bt_routine_input *input,
                            bt_routine_result *result, baton_error *err);

typedef enum { BT_WEIGHTS, BT_GRADIENTS } bt_param_part;

/* Copies `count` elements of a parameter, from element `first` on, to `out` on every rank. */
baton_status bt_engine_read(bt_engine *engine, int param, bt_param_part part, int64_t first,
                            int64_t count, void *out, baton_error *err);

/* Replaces a whole parameter, which is float32 from then on, whatever its form was. */
baton_status bt_engine_write(bt_engine *engine, int param, const void *values, baton_error *err);

/* Where this rank keeps a parameter's weights or gradient; NULL if it does not. Frozen weights are
 * in their own form. Of a gradient that several ranks hold, each has only its own shards summed.
 * Not collective. */
void *bt_engine_local(bt_engine *engine, int param, bt_param_part part);

/* Rank 0 writes the model, or its adapter, to a folder; see bt_model_save_with. */
baton_status bt_engine_save(bt_engine *engine, const char *folder,
                            const bt_tokenizer_writer *tokenizer, baton_error *err);

/* Logs the model's warning and, with `needs_weights`, that it has none. Not collective. */
void bt_warn_of_model(const baton_team *team, const baton_model *model, bool needs_weights);

#endif
