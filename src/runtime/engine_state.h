/* The inside of an engine, for the runtime's own files. */
#ifndef BT_RUNTIME_ENGINE_STATE_H
#define BT_RUNTIME_ENGINE_STATE_H

#include "runtime/activity.h"
#include "runtime/engine.h"
#include "runtime/ranks/resources.h"
#include "runtime/shards/flow.h"

typedef struct {
    void *data; /* NULL if only other ranks hold it */
    bt_form form;
} bt_held_param;

struct bt_engine {
    bt_arena arena;
    baton_team *team;
    const baton_model *model;
    bt_engine_options options;
    baton_plan plan_in_samples; /* with pairs, the placement's */
    bt_layer_placement placement;
    bt_shards shards;
    bt_pages weights, gradients;
    bt_held_param *held;            /* by parameter */
    bt_flow *reduction, *gathering; /* NULL without gradients */
    const bool *has_gradient;       /* by parameter, from the last backward routine */
    bt_routine *routines;           /* a list */
    /* Routines run one at a time, so those that keep nothing between runs share a pool. */
    bt_pages shared_pool;
    bt_activity_log activity;
};

/* Memory for the weights, or for the state that goes with them. */
static inline baton_status bt_engine_pages(bt_pages *out, const bt_engine *engine, size_t bytes,
                                           const char *what, baton_error *err)
{
    return (engine->options.is_hollow ? bt_pages_reserve : bt_pages_create)(out, bytes, what, err);
}

/* Sets `weights` and `held`. Not collective. */
baton_status bt_engine_load_weights(bt_engine *engine, baton_error *err);

/* Copies elements of a parameter that this rank holds, as float32 or int32. Not collective. */
void bt_engine_copy_weights(const bt_engine *engine, int param, int64_t first, int64_t count,
                            void *out);

/* One of this rank's terms of a parameter's gradient. */
static inline float *bt_engine_term(const bt_engine *engine, int param, int term)
{
    const bt_param_place *place = &engine->shards.params[param];
    const bt_group *group = &engine->shards.groups[place->group];
    return (float *)engine->gradients.data + group->gradients_at + term * group->elements +
           place->at;
}

/* The most events that one run of the routine and one update log. */
int bt_routine_event_count(const bt_routine *routine);

/* Frees a list of routines. */
void bt_routines_free(bt_routine *first);

#endif
