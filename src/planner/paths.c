/* The way of one micro-batch through the stages, and how many may be on it at once. */
#include <math.h>

#include "planner/pipeline.h"

static void tighten(bt_throttle *throttle, bt_throttle other, int width)
{
    if (width > 1 && bt_lag(other, width - 1) > bt_lag(*throttle, width - 1))
        *throttle = other;
}

/* Carries the first micro-batch from `source` over a link to `stage`, in one direction. */
static void arrive(bt_stage_cost *stage, const bt_stage_cost *source, const bt_link *link, int way)
{
    double seconds = bt_typical_seconds(source, way);
    int width = stage->ring.width;
    stage->head[way] = bt_max(stage->head[way], source->head[way] + seconds + link->seconds[way]);
    tighten(&stage->throttle[way], source->throttle[way], width);
    tighten(&stage->throttle[way], (bt_throttle){source->ring.width, seconds}, width);
    if (link->throttle[way].seconds > 0)
        tighten(&stage->throttle[way], link->throttle[way], width);
}

void bt_trace_paths(bt_pipeline *p)
{
    for (int s = 0; s < p->stage_count; s++) {
        bt_stage_cost *stage = &p->stages[s];
        stage->head[BT_F] = 0;
        stage->throttle[BT_F] = (bt_throttle){1, 0};
        stage->tail[BT_I] = bt_typical_seconds(stage, BT_W) + stage->sync_exposed;
        for (int l = stage->first_in; l < stage->first_in + stage->in_count; l++) {
            const bt_link *link = &p->links[l];
            const bt_stage_cost *from = &p->stages[link->from];
            arrive(stage, from, link, BT_F);
            /* A whole backward pass queues its sync ahead of its message. */
            bool queued = !stage->split && link->seconds[BT_I] > 0 &&
                          (link->far ? stage->ring.across : stage->ring.inside) > 0;
            stage->tail[BT_I] =
                bt_max(stage->tail[BT_I], (queued ? stage->sync_exposed : 0) + link->seconds[BT_I] +
                                              bt_typical_seconds(from, BT_I) + from->tail[BT_I]);
        }
    }
    for (int s = p->stage_count - 1; s >= 0; s--) {
        bt_stage_cost *stage = &p->stages[s];
        stage->head[BT_I] = stage->head[BT_F] + bt_typical_seconds(stage, BT_F);
        stage->throttle[BT_I] = stage->throttle[BT_F];
        stage->tail[BT_F] = bt_typical_seconds(stage, BT_I) + stage->tail[BT_I];
        for (int l = stage->first_out; l >= 0; l = p->links[l].next_out) {
            const bt_link *link = &p->links[l];
            const bt_stage_cost *to = &p->stages[link->to];
            arrive(stage, to, link, BT_I);
            stage->tail[BT_F] =
                bt_max(stage->tail[BT_F],
                       link->seconds[BT_F] + bt_typical_seconds(to, BT_F) + to->tail[BT_F]);
        }
    }
}

double bt_steady_window(const bt_pipeline *p, const bt_replica *replica)
{
    double share = (double)replica->count / p->chain->micro_batches;
    return p->period > 0 ? share * bt_round_trip(&p->stages[replica->stage]) / p->period : 1;
}

static double wanted_window(const bt_pipeline *p, const bt_replica *replica)
{
    if (p->order.window == 0)
        return replica->count;
    return bt_min(replica->count, bt_max(1, ceil(p->order.window * bt_steady_window(p, replica))));
}

/* Gives one more micro-batch to the stage that is furthest below its need. False if none fits. */
static bool widen_neediest(bt_pipeline *p, const bt_device_cost *device, double *room)
{
    bt_replica *neediest = NULL;
    double least = INFINITY;
    for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous) {
        bt_replica *replica = &p->replicas[r];
        if (replica->window >= wanted_window(p, replica) ||
            bt_charge(&p->stages[replica->stage]) > *room)
            continue;
        double met = replica->window / (bt_steady_window(p, replica) + 1e-9);
        if (met < least) {
            least = met;
            neediest = replica;
        }
    }
    if (neediest) {
        neediest->window++;
        *room -= bt_charge(&p->stages[neediest->stage]);
    }
    return neediest;
}

/* Shares a device's room among its stages. With a micro-batch each, the oldest one can always
 * advance, so greedy orders never deadlock. */
static void share_room(bt_pipeline *p, bt_device_cost *device)
{
    double wanted = 0, least = 0, steady = 0;
    for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous) {
        bt_replica *replica = &p->replicas[r];
        replica->window = wanted_window(p, replica);
        wanted += replica->window * bt_charge(&p->stages[replica->stage]);
    }
    if (wanted <= device->room) {
        device->room = wanted;
        return;
    }
    for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous) {
        double charge = p->replicas[r].count ? bt_charge(&p->stages[p->replicas[r].stage]) : 0;
        least += charge;
        steady += charge * bt_steady_window(p, &p->replicas[r]);
    }
    device->room = bt_max(device->room, least);
    double left = device->room, scale = steady > 0 ? (device->room - least) / steady : 0;
    for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous) {
        bt_replica *replica = &p->replicas[r];
        double charge = bt_charge(&p->stages[replica->stage]);
        if (charge > 0)
            replica->window =
                bt_min(replica->window, bt_max(1, floor(scale * bt_steady_window(p, replica))));
        left -= replica->window * charge;
    }
    for (int tries = 4 * device->stage_count; tries && widen_neediest(p, device, &left);)
        tries--;
}

/* Under a fixed order, the keys say how many forward passes come before the first backward. */
static double fixed_window(const bt_pipeline *p, const bt_replica *replica)
{
    const bt_stage_cost *stage = &p->stages[replica->stage];
    double batches = (stage->key[BT_I] - stage->key[BT_F]) * p->tick_lanes;
    double own =
        batches * p->tick_round / p->tick_stride *
        (stage->even ? 1.0 / stage->ring.width : (double)replica->count / p->chain->micro_batches);
    bool whole = p->tick_stride == 1 || own < 1;
    return bt_min(replica->count, whole ? ceil(own) : own);
}

static double committed_bytes(const bt_pipeline *p, int d, bool one_each)
{
    double bytes = 0;
    for (int r = p->devices[d].last_replica; r >= 0; r = p->replicas[r].previous) {
        const bt_replica *replica = &p->replicas[r];
        bytes += (one_each ? replica->count > 0 : replica->window) *
                 bt_charge(&p->stages[replica->stage]);
    }
    return bytes;
}

void bt_set_windows(bt_pipeline *p)
{
    const baton_cluster *cluster = p->problem->cluster;
    bool fixed = bt_is_fixed(&p->order);
    for (int r = 0; fixed && r < p->replica_count; r++)
        p->replicas[r].window = fixed_window(p, &p->replicas[r]);
    for (int d = 0; d < cluster->device_count; d++) {
        bt_device_cost *device = &p->devices[d];
        device->room = cluster->devices[d].memory - device->weight_bytes - device->buffer_bytes -
                       device->transient;
        if (!fixed)
            share_room(p, device);
        else if (p->order.window > 0)
            device->room = bt_min(device->room, p->order.window * committed_bytes(p, d, false));
    }
}

double bt_needed_bytes(const bt_pipeline *p, int d)
{
    const bt_device_cost *device = &p->devices[d];
    return device->weight_bytes + device->buffer_bytes + device->transient +
           committed_bytes(p, d, !bt_is_fixed(&p->order));
}
