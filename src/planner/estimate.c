/* The closed-form step: the longest of the chains of work that cannot overlap. */
#include "base/common.h"

#include "planner/pipeline.h"

/* A replica's share of a step. */
typedef struct {
    const bt_stage_cost *stage;
    double each[BT_PHASES], all[BT_PHASES]; /* seconds of one pass, and of all */
    double head[2];
} share;

static inline share share_of(const bt_pipeline *p, int r, double slowness)
{
    const bt_replica *replica = &p->replicas[r];
    share own = {.stage = &p->stages[replica->stage]};
    for (int phase = BT_F; phase < BT_PHASES; phase++) {
        own.each[phase] = own.stage->seconds[phase] * slowness;
        own.all[phase] = own.each[phase] * replica->count;
    }
    for (int way = BT_F; way <= BT_I; way++)
        own.head[way] =
            own.stage->head[way] + bt_lag(own.stage->throttle[way], r - own.stage->first_replica);
    return own;
}

/* When a replica's last I ends, if each F beyond its window has to wait for an I. */
static double window_finish(const bt_replica *replica, const share *own, double queueing)
{
    double turns = floor((replica->count - 1) / replica->window);
    double rest = replica->count - 1 - turns * replica->window;
    double step =
        turns > 0 ? own->each[BT_F] + own->each[BT_I] : bt_max(own->each[BT_F], own->each[BT_I]);
    return own->head[BT_I] + turns * queueing * bt_round_trip(own->stage) + rest * step +
           own->each[BT_I];
}

/* Sets when the device's last pass ends, and returns when the step can end after its passes. */
static double estimate_device(bt_pipeline *p, int d, double backward_delay)
{
    bt_device_cost *device = &p->devices[d];
    double slowness = 1 / p->problem->cluster->devices[d].speed;
    double forward = 0, backward = 0, weight = 0, warm_up = 0, end = 0, finish = 0;
    double first_backward = INFINITY, later_backward = -INFINITY, later_forward = -INFINITY;
    double away = bt_round_trip(&p->stages[0]); /* of a micro-batch, on other devices */
    double head = 0, tail = 0, deferred = 0;
    /* On its way round, a micro-batch waits for passes that a greedy device began meanwhile. */
    double queueing = bt_is_fixed(&p->order) ? 1 : device->stage_count > 1 ? 2 : 1.3;
    /* From its last stage to its first: work that is released late must still all be done. */
    for (int r = device->last_replica; r >= 0; r = p->replicas[r].previous) {
        const bt_replica *replica = &p->replicas[r];
        if (!replica->count)
            continue;
        share own = share_of(p, r, slowness);
        own.head[BT_I] += backward_delay;
        later_backward = bt_max(later_backward, own.head[BT_I] - backward);
        first_backward = bt_min(first_backward, own.head[BT_I]);
        forward += own.all[BT_F];
        backward += own.all[BT_I] + own.all[BT_W];
        weight += own.all[BT_W];
        deferred += own.stage->split ? replica->count * own.stage->deferred : 0;
        warm_up += replica->window * own.each[BT_F];
        later_forward = bt_max(later_forward, own.head[BT_F] + forward);
        head = own.head[BT_F];
        away -= own.each[BT_F] + own.each[BT_I];

        tail = own.stage->tail[BT_I];
        end = bt_max(end, own.head[BT_F] + own.all[BT_F] + own.stage->tail[BT_F]);
        end = bt_max(end, window_finish(replica, &own, queueing) + tail);
    }
    if (first_backward < INFINITY) {
        finish = bt_max(later_forward, later_backward) + backward;
        finish = bt_max(finish, first_backward + backward + forward - warm_up);
        /* W passes can fill the drain, as far as there is room to put them off. */
        double put_off = deferred > device->room ? weight * device->room / deferred : weight;
        end = bt_max(end, bt_max(finish, head + device->load) - put_off + tail);
        /* Several stages on a device shorten the fill and drain only if their passes interlock. */
        if (device->stage_count > 1 && !bt_is_fixed(&p->order))
            end = bt_max(end, device->load + 0.75 * away - put_off);
    }
    device->finish = finish;
    return bt_max(end, finish + device->copy_seconds);
}

/* Under a fixed order, two neighbours pass micro-batches to and fro like a pipeline of their own,
 * with only the difference of their windows to cover the messages. */
static double estimate_neighbours(const bt_pipeline *p)
{
    double end = 0;
    for (int l = 0; l < p->link_count; l++) {
        const bt_link *link = &p->links[l];
        const bt_stage_cost *a = &p->stages[link->from], *b = &p->stages[link->to];
        double loop = link->seconds[BT_F] + link->seconds[BT_I];
        for (int way = BT_F; way <= BT_I; way++)
            loop += bt_typical_seconds(a, way) + bt_typical_seconds(b, way);
        double ahead = p->replicas[a->first_replica].window * a->ring.width;
        double behind = (p->replicas[b->first_replica].window - 1) * b->ring.width;
        double steady = p->chain->micro_batches - ahead;
        if (steady > 0 && ahead > behind && p->tick_stride == 1 && a->group != b->group)
            end = bt_max(end, a->head[BT_I] + steady * loop / (ahead - behind) + a->tail[BT_I]);
    }
    return end;
}

/* Sets when each stage that syncs has its gradient: the less urgent stages' W passes come after. */
static void finish_stages(bt_pipeline *p)
{
    const bt_device *devices = p->problem->cluster->devices;
    double *last = p->port_finish;
    for (int d = 0; d < p->problem->cluster->device_count; d++)
        last[d] = p->devices[d].finish;
    for (int i = -p->stage_count; i < p->sync_count; i++) {
        bt_stage_cost *stage = &p->stages[i < 0 ? i + p->stage_count : p->by_urgency[i]];
        if (i < 0 && stage->ring.width > 1 && stage->trainable > 0)
            continue;
        stage->finish = 0;
        for (int k = 0; k < stage->ring.width; k++) {
            const bt_replica *replica = &p->replicas[stage->first_replica + k];
            int d = replica->device;
            double weight = replica->count * stage->seconds[BT_W] / devices[d].speed;
            stage->finish = bt_max(stage->finish, replica->count ? last[d] : 0);
            last[d] -= replica->window < replica->count ? weight * replica->window / replica->count
                                                        : weight;
        }
    }
}

/* Queues one sync on its ports, and returns when it ends. */
static double queue_sync(bt_pipeline *p, const bt_ring *ring, double finish, double seconds,
                         double exposed)
{
    const baton_cluster *cluster = p->problem->cluster;
    double end = finish + exposed;
    for (int k = 0; k < ring->width; k++)
        end = bt_max(end, p->port_finish[bt_sync_port(cluster, ring, k)] + seconds);
    for (int k = 0; k < ring->width; k++)
        p->port_finish[bt_sync_port(cluster, ring, k)] = end;
    return end;
}

/* Leaves in `port_finish` when each port's syncs end. */
static void estimate_syncs(bt_pipeline *p)
{
    if (p->sync_count || p->tie_count)
        finish_stages(p);
    memset(p->port_finish, 0, (size_t)p->port_count * sizeof *p->port_finish);
    for (int i = p->sync_count - 1; i >= 0; i--) {
        const bt_stage_cost *stage = &p->stages[p->by_urgency[i]];
        queue_sync(p, &stage->ring, stage->finish, stage->sync_seconds, stage->sync_exposed);
    }
    for (int t = 0; t < p->tie_count; t++) {
        const bt_tie_cost *tie = &p->ties[t];
        double finish = 0, bytes = tie->tie->bytes;
        for (int i = 0; i < tie->tie->node_count; i++)
            finish = bt_max(finish, p->stages[bt_tie_stage(p, tie, i)].finish);
        queue_sync(p, &tie->ring, finish, bytes * bt_max(tie->ring.inside, tie->ring.across),
                   bytes * (tie->ring.inside + tie->ring.across) + tie->ring.latency);
    }
}

/* When the step can end after all micro-batches have squeezed through the tightest link. */
static double estimate_links(const bt_pipeline *p)
{
    double end = 0;
    for (int l = 0; l < p->link_count; l++) {
        const bt_link *link = &p->links[l];
        for (int way = BT_F; way <= BT_I; way++) {
            const bt_stage_cost *to = &p->stages[way == BT_F ? link->to : link->from];
            if (link->throttle[way].seconds > 0)
                end = bt_max(end, to->head[way] +
                                      bt_lag(link->throttle[way], p->chain->micro_batches - 1) +
                                      bt_typical_seconds(to, way) + to->tail[way]);
        }
    }
    return end;
}

/* Where every F comes before any backward pass, the first of those waits for all the others. */
static double backward_delay(const bt_pipeline *p)
{
    const bt_stage_cost *last = &p->stages[p->stage_count - 1];
    int batches = p->chain->micro_batches;
    if (p->order.schedule->greedy || last->key[BT_I] - last->key[BT_F] < batches)
        return 0;
    double delay = 0;
    for (int s = 0; s < p->stage_count; s++) {
        const bt_stage_cost *stage = &p->stages[s];
        bt_throttle own = {stage->ring.width, bt_typical_seconds(stage, BT_F)};
        delay = bt_max(delay, bt_lag(own, batches - 1));
    }
    return delay;
}

static void estimate_memory(const bt_pipeline *p, bt_estimate *estimate)
{
    const baton_cluster *cluster = p->problem->cluster;
    double worst = 0;
    for (int d = 0; d < cluster->device_count; d++) {
        double lacking = bt_needed_bytes(p, d) / cluster->devices[d].memory - 1;
        if (lacking <= 0 || !p->devices[d].stage_count)
            continue;
        estimate->shortfall += bt_shortfall_term(lacking);
        if (lacking > worst) {
            worst = lacking;
            estimate->worst_device = d;
        }
    }
}

bt_estimate bt_pipeline_estimate(bt_pipeline *p)
{
    int devices = p->problem->cluster->device_count;
    double scale = 1 / (p->period * p->chain->micro_batches + 1e-30);
    double delay = backward_delay(p), end = 0, update = 0, powers = 0;
    bt_estimate estimate = {0};
    for (int d = 0; d < devices; d++) {
        double own = estimate_device(p, d, delay);
        if (own > end) {
            end = own;
            estimate.worst_device = d;
        }
        powers += bt_pressure_term(bt_min(own * scale, 1e9));
        update = bt_max(update, bt_update_seconds(p, d));
    }
    estimate_syncs(p);
    /* No message leaves before the first F ends, and some I follows the last. */
    double margin =
        bt_typical_seconds(&p->stages[0], BT_F) + bt_typical_seconds(&p->stages[0], BT_I);
    for (int port = 0; port < p->port_count; port++) {
        double messages = bt_max(p->ports[port][BT_OUT], p->ports[port][BT_IN]);
        double own =
            bt_max(p->port_finish[port], margin + p->crowding * messages + p->port_sync[port]);
        end = bt_max(end, own);
        powers += bt_pressure_term(bt_min(own * scale, 1e9));
    }
    end = bt_max(end, estimate_links(p));
    if (bt_is_fixed(&p->order))
        end = bt_max(end, estimate_neighbours(p));

    estimate.seconds = end + update + p->gather_seconds;
    estimate.pressure = bt_pressure_root(powers / devices) / scale;
    if (p->problem->limited_memory)
        estimate_memory(p, &estimate);
    return estimate;
}
