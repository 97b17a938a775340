#include "planner/ordering.h"

#include "base/common.h"

/* A simpler or leaner order may be this much slower: more on CPUs, whose caches reward it. */
static double tolerance(const bt_pipeline *p)
{
    return p->problem->profile->native ? 0.01 : 0.002;
}

/* Large pipelines get fewer tries. */
enum { EVENT_BUDGET = 4000000 };

static const bt_order settings[] = {
    {.pace = 0.5f, .generosity = 0.3f},
    [BT_PATTERNED_SETTING] = {.pace = 1, .patience = 0.75f, .patterned = true},
    {.pace = 0.25f},
    {.pace = 1},
    {.pace = 16, .generosity = 0.3f},
    {.pace = 0.5f, .generosity = 1},
    {.pace = 1, .window = 1.5f},
    {.pace = 1, .generosity = 0.3f, .patterned = true},
    {.pace = 0.5f, .patience = 0.25f, .generosity = 0.1f},
    {.pace = 0},
    {.pace = 2, .window = 2.5f, .generosity = 0.3f},
    {.pace = 0.25f, .patience = 0.5f},
    {.pace = 16},
    {.pace = 0.1f, .generosity = 0.3f},
    {.pace = 2, .patience = 1},
};
const int bt_setting_count = BT_COUNT(settings);

bt_order bt_order_with(const bt_schedule *schedule, int setting)
{
    bt_order order = settings[setting];
    order.schedule = schedule;
    return order;
}

typedef struct {
    bt_layout layout;
    bt_pipeline *pipeline;
    bt_simulator *simulator;
    int64_t events;
    bool failed;
} trial;

typedef struct {
    bt_order order;
    bt_outcome outcome;
} result;

static result try_order(trial *t, bt_order order)
{
    result tried = {order, {.seconds = INFINITY, .shortfall = INFINITY}};
    t->layout.order = order;
    t->failed |= !bt_pipeline_build(t->pipeline, &t->layout) ||
                 !bt_simulate(&tried.outcome, t->simulator, t->pipeline, &(bt_run){0});
    t->events += tried.outcome.events;
    return tried;
}

/* Whether `a` fits better than `b`, or as well and beats its time by `margin`. */
static bool beats(const result *a, const result *b, double margin)
{
    if (a->outcome.shortfall != b->outcome.shortfall)
        return a->outcome.shortfall < b->outcome.shortfall;
    return a->outcome.seconds * (1 + margin) < b->outcome.seconds;
}

static result tune_greedy(trial *t, bt_order first)
{
    result best = try_order(t, first);
    /* No order can beat the busiest device or port. */
    double least = t->pipeline->period * t->layout.chain->micro_batches;
    if (best.outcome.shortfall == 0 && best.outcome.seconds <= 1.003 * least)
        return best;
    for (int i = 0; i < bt_setting_count && t->events < EVENT_BUDGET / 2; i++) {
        bt_order order = bt_order_with(first.schedule, i);
        order.whole_backward = first.whole_backward;
        result tried = try_order(t, order);
        if (beats(&tried, &best, 1e-9))
            best = tried;
    }
    return best;
}

/* A greedy order fills all the memory there is. This finds a smaller window that does as well. */
static result narrow_window(trial *t, result best)
{
    static const float windows[] = {1, 1.5f, 2, 3, 5};
    for (int i = 0;
         i < BT_COUNT(windows) && (best.order.window == 0 || windows[i] < best.order.window) &&
         t->events < EVENT_BUDGET;
         i++) {
        bt_order order = best.order;
        order.window = windows[i];
        result tried = try_order(t, order);
        if (!beats(&best, &tried, tolerance(t->pipeline)))
            return tried;
    }
    return best;
}

static bool has_shape(const bt_pipeline *p, bt_shape shape)
{
    int groups = bt_count_groups(p);
    return shape == BT_SHAPE_LINE
               ? bt_follows_shape(p, shape)
               : groups > 1 && groups < p->stage_count && bt_follows_shape(p, shape);
}

bool bt_choose_order(bt_layout *layout, const bt_schedule *const *allowed, bt_pipeline *pipeline,
                     bt_simulator *simulator)
{
    trial t = {.layout = *layout, .pipeline = pipeline, .simulator = simulator};
    if (!bt_pipeline_build(pipeline, layout))
        return false;
    /* Greedy schedules differ only in the layouts that they are named for. */
    const bt_schedule *greedy = NULL;
    for (int i = 0; allowed[i]; i++)
        if (allowed[i]->greedy && (!greedy || has_shape(pipeline, allowed[i]->shape)))
            greedy = allowed[i];
    /* Where one try would spend the whole budget, a greedy order stays as it is. */
    int64_t passes = (int64_t)BT_PHASES * layout->stage_count * layout->chain->micro_batches;
    if (greedy && layout->order.schedule->greedy && passes > EVENT_BUDGET) {
        layout->order.schedule = greedy;
        return bt_pipeline_build(pipeline, layout);
    }
    result best = {.outcome = {.seconds = INFINITY, .shortfall = INFINITY}};
    for (int i = 0; allowed[i]; i++) {
        if (allowed[i]->greedy || (i && !has_shape(pipeline, allowed[i]->shape)))
            continue;
        result tried = try_order(&t, bt_default_order(allowed[i]));
        if (!best.order.schedule || beats(&tried, &best, tolerance(pipeline)))
            best = tried;
    }
    if (greedy) {
        bt_order first = layout->order.schedule->greedy ? layout->order : bt_default_order(greedy);
        first.schedule = greedy;
        result tuned = tune_greedy(&t, first);
        if (!best.order.schedule || beats(&tuned, &best, tolerance(pipeline)))
            best = narrow_window(&t, tuned);
    }
    layout->order = best.order;
    return !t.failed && bt_pipeline_build(pipeline, layout);
}

int bt_shape_group(bt_shape shape, int stage, int groups)
{
    int place = stage % groups;
    return shape == BT_SHAPE_V && stage / groups % 2 ? groups - 1 - place : place;
}

bool bt_follows_shape(const bt_pipeline *p, bt_shape shape)
{
    int groups = 1;
    while (groups < p->stage_count && p->stages[groups].group == groups)
        groups++;
    if (shape == BT_SHAPE_LINE && groups < p->stage_count)
        return false;
    for (int s = 0; s < p->stage_count; s++)
        if (p->stages[s].group != bt_shape_group(shape, s, groups))
            return false;
    for (int r = 0; r < p->replica_count; r++) {
        const bt_replica *replica = &p->replicas[r];
        if (replica->previous >= 0 && p->stages[p->replicas[replica->previous].stage].group !=
                                          p->stages[replica->stage].group)
            return false;
    }
    return true;
}
