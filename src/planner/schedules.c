/* The schedules. Under a fixed order, a pass's key must exceed the keys of the passes that it waits
 * for; all devices then follow one global order, and no widths or placement can deadlock. */
#include <math.h>

#include "base/common.h"
#include "base/names.h"
#include "planner/ordering.h"

static void set_fixed(bt_stage_cost *stage, double forward, double backward)
{
    stage->key[BT_F] = forward;
    stage->key[BT_I] = backward;
    stage->pace[BT_F] = stage->pace[BT_I] = 1;
}

/* The devices that a stage has to itself, counting a shared one in part. */
static double own_devices(const bt_pipeline *p, int s)
{
    const bt_ring *ring = &p->stages[s].ring;
    return (double)ring->width / p->devices[ring->devices[0]].stage_count;
}

/* A stage has as many micro-batches in flight as there are devices from it to the end, plus
 * `extra`. */
static void set_depths(bt_pipeline *p, double extra)
{
    double total = 0, before = 0, margin = 0.5 / BT_MAX_STAGES;
    for (int s = 0; s < p->stage_count; s++)
        total += own_devices(p, s);
    for (int s = 0; s < p->stage_count; s++) {
        set_fixed(&p->stages[s], before / 2, total - before / 2 - margin + extra);
        before += own_devices(p, s);
    }
}

static void set_1f1b_keys(bt_pipeline *p)
{
    set_depths(p, 0);
}

static void set_gpipe_keys(bt_pipeline *p)
{
    set_depths(p, p->chain->micro_batches);
}

/* Micro-batches advance in rounds of one for each group of devices, as in Megatron-LM. */
static void set_interleaved_keys(bt_pipeline *p)
{
    int stages = p->stage_count, groups = bt_count_groups(p);
    p->tick_lanes = p->stages[0].ring.width;
    for (int s = 0; s < stages; s++) {

        p->tick_lanes = BT_MIN(p->tick_lanes, p->stages[s].ring.width);
        set_fixed(&p->stages[s], s, 2 * (stages - 1) - s + 0.5);
    }
    p->tick_round = groups;
    p->tick_stride = (int)bt_round_up(stages, groups);
}

/* Gives each stage's W the time by which it should end, counted back from the end of the step, so
 * that the syncs that share a port can follow one another. */
static void set_weight_deadlines(bt_pipeline *p)
{
    const baton_cluster *cluster = p->problem->cluster;
    double *later = p->port_finish;
    memset(later, 0, (size_t)p->port_count * sizeof *later);
    for (int s = 0; s < p->stage_count; s++)
        p->stages[s].key[BT_W] = 0;
    for (int i = 0; i < p->sync_count; i++) {
        bt_stage_cost *stage = &p->stages[p->by_urgency[i]];
        double queued = 0;
        for (int k = 0; k < stage->ring.width; k++)
            queued = bt_max(queued, later[bt_sync_port(cluster, &stage->ring, k)]);
        for (int k = 0; k < stage->ring.width; k++)
            later[bt_sync_port(cluster, &stage->ring, k)] = queued + stage->sync_seconds;
        stage->key[BT_W] = -queued - stage->sync_seconds;
    }
    for (int t = 0; t < p->tie_count; t++) {
        const bt_tie_cost *tie = &p->ties[t];
        for (int i = 0; i < tie->tie->node_count; i++)
            p->stages[bt_tie_stage(p, tie, i)].key[BT_W] -=
                tie->tie->bytes * (tie->ring.inside + tie->ring.across);
    }
}

/* Earliest deadline first: the key is the latest time at which the last micro-batch's pass could
 * start, and earlier micro-batches are due earlier by the order's pace. Nothing waits for W but
 * the sync, so it fills the gaps. */
static void set_deadlines(bt_pipeline *p)
{
    set_weight_deadlines(p);
    for (int s = 0; s < p->stage_count; s++) {
        bt_stage_cost *stage = &p->stages[s];
        double due = stage->key[BT_W] - bt_typical_seconds(stage, BT_W);
        for (int l = stage->first_in; l < stage->first_in + stage->in_count; l++)
            due = bt_min(due, p->stages[p->links[l].from].key[BT_I] - p->links[l].seconds[BT_I]);
        stage->key[BT_I] = due - bt_typical_seconds(stage, BT_I);
    }
    for (int s = p->stage_count - 1; s >= 0; s--) {
        bt_stage_cost *stage = &p->stages[s];
        double due = stage->key[BT_I];
        for (int l = stage->first_out; l >= 0; l = p->links[l].next_out)
            due = bt_min(due, p->stages[p->links[l].to].key[BT_F] - p->links[l].seconds[BT_F]);
        stage->key[BT_F] = due - bt_typical_seconds(stage, BT_F);
    }
    double pace = p->period * bt_max(p->order.pace, 1e-4);
    for (int s = 0; s < p->stage_count; s++) {
        bt_stage_cost *stage = &p->stages[s];
        stage->pace[BT_F] = stage->pace[BT_I] = pace;
        stage->pace[BT_W] = p->period * 1e-4;
        for (int phase = BT_F; phase < BT_PHASES; phase++)
            stage->key[phase] -= stage->pace[phase] * p->chain->micro_batches;
    }
}

static bool is_regular_v(const bt_pipeline *p)
{
    int last = p->stage_count - 1;
    for (int s = 0; s <= last; s++)
        if (!p->stages[s].even || p->stages[s].ring.width != p->stages[0].ring.width ||
            p->stages[s].group != BT_MIN(s, last - s))
            return false;
    return p->stage_count % 2 == 0 && bt_follows_shape(p, BT_SHAPE_V);
}

/* ZB-V (Qi et al., 2024). In each tick a device runs F and I of its early stage, then F and I of
 * its late one; at the start, it runs ahead with the early stage's F. */
static void set_v_keys(bt_pipeline *p)
{
    int groups = p->stage_count / 2;
    p->tick_lanes = p->stages[0].ring.width;
    for (int g = 0; g < groups; g++) {
        bt_stage_cost *early = &p->stages[g], *late = &p->stages[p->stage_count - 1 - g];
        set_fixed(early, g + 1 - 2 * groups, 0.25);
        set_fixed(late, 0.5 - groups, 0.75 + g - groups);
        early->warm_up_ticks = 2 * groups - 1 - g;
        early->warm_up_lead = groups - g - 0.625;
    }
}

static void set_zero_bubble_keys(bt_pipeline *p)
{
    set_deadlines(p);
    if (!p->order.patterned)
        return;
    if (is_regular_v(p))
        set_v_keys(p);
    else if (bt_follows_shape(p, BT_SHAPE_LOOP) && !bt_follows_shape(p, BT_SHAPE_LINE))
        set_interleaved_keys(p);
    else
        set_1f1b_keys(p);
}

const bt_schedule bt_1f1b = {"1f1b", BT_SHAPE_LINE, false, set_1f1b_keys};
const bt_schedule bt_gpipe = {"gpipe", BT_SHAPE_LINE, false, set_gpipe_keys};
const bt_schedule bt_interleaved = {"interleaved", BT_SHAPE_LOOP, false, set_interleaved_keys};
const bt_schedule bt_zb = {"zb", BT_SHAPE_LINE, true, set_zero_bubble_keys};
const bt_schedule bt_zbv = {"zbv", BT_SHAPE_V, true, set_zero_bubble_keys};

const bt_schedule *const bt_schedules[] = {&bt_1f1b, &bt_gpipe, &bt_interleaved,
                                           &bt_zb,   &bt_zbv,   NULL};

baton_status bt_schedule_find(const bt_schedule **out, const char *name, baton_error *err)
{
    const char *names[BT_COUNT(bt_schedules) + 1] = {"auto"};
    for (int i = 0; bt_schedules[i]; i++)
        names[i + 1] = bt_schedules[i]->name;
    int index = 0;
    baton_status status = name ? bt_choose(&index, name, names, "schedule", err) : BATON_OK;
    *out = status == BATON_OK && index ? bt_schedules[index - 1] : NULL;
    return status;
}
