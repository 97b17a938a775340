/* A plan as the search handles it: cuts in a chain, devices for each stage, and a way to order
 * the passes. */
#ifndef BT_PLANNER_LAYOUT_H
#define BT_PLANNER_LAYOUT_H

#include "planner/problem.h"

struct bt_pipeline;

typedef enum {
    BT_SHAPE_LINE, /* one stage a device */
    BT_SHAPE_LOOP, /* the stages visit the groups of devices again and again, in one direction */
    BT_SHAPE_V,    /* there and back */
} bt_shape;

/* A schedule gives every pass a key. Where it is `greedy`, a device runs the pass with the lowest
 * key among those that are ready and fit; otherwise it runs its passes in order of key. */
typedef struct {
    const char *name;
    bt_shape shape; /* what the search builds for it; any layout can run under it */
    bool greedy;
    void (*set_keys)(struct bt_pipeline *pipeline);
} bt_schedule;

/* Simplest first; ends with NULL. */
extern const bt_schedule *const bt_schedules[];
extern const bt_schedule bt_gpipe, bt_1f1b, bt_interleaved, bt_zb, bt_zbv;

/* Finds a schedule by name. "auto" and NULL give NULL. */
baton_status bt_schedule_find(const bt_schedule **out, const char *name, baton_error *err);

/* A schedule and, if it is greedy, its settings. */
typedef struct {
    const bt_schedule *schedule;
    /* How much more urgent a micro-batch is than the next, in steady-state periods. At 0 a stage
     * goes through all micro-batches before the next; at large values backward passes go first. */
    float pace;
    /* The most micro-batches in flight, as a multiple of what the steady state needs; 0 for as
     * many as fit. */
    float window;
    /* A device idles for a more urgent pass that is due within this share of the pass that it
     * could run. */
    float patience;
    /* In place of a W it idles longer too, for up to this share of the time that it has to spare
     * beside the device that will finish last. */
    float generosity;
    bool patterned;      /* F and I keep the fixed order of the layout's shape; only W is free */
    bool whole_backward; /* B in place of I and W */
} bt_order;

/* Whether F and I run strictly by key, so that the keys say how many micro-batches are in flight.
 */
static inline bool bt_is_fixed(const bt_order *order)
{
    return !order->schedule->greedy || order->patterned;
}

typedef struct {
    int end; /* the cut after it; it begins where the stage before ends */
    int width;
    const int *devices;
    bool recompute;
} bt_span;

typedef struct {
    const bt_chain *chain;
    bt_span *stages;
    int stage_count;
    bt_order order;
    bool even_dealing; /* j mod r, whatever the devices' speeds and other work */
} bt_layout;

static inline int bt_stage_begin(const bt_layout *layout, int stage)
{
    return stage ? layout->stages[stage - 1].end : 0;
}

#endif
