/* What a step's messages and gradient syncs ask of each port. */
#include <math.h>

#include "base/common.h"
#include "planner/pipeline.h"

/* Of all micro-batches, the shares that go to another device of a host, and to another host. */
typedef struct {
    double near, far;
} shares;

/* The slowest ports of a stage's devices and of their hosts. */
static void find_slowest(const baton_cluster *cluster, const bt_ring *ring, bt_port *near,
                         bt_port *far)
{
    for (int k = 0; k < ring->width; k++) {
        const bt_device *device = &cluster->devices[ring->devices[k]];
        const bt_port *network = &cluster->hosts[device->host].port;
        near->bandwidth = bt_min(near->bandwidth, device->port.bandwidth);
        near->latency = bt_max(near->latency, device->port.latency);
        far->bandwidth = bt_min(far->bandwidth, network->bandwidth);
        far->latency = bt_max(far->latency, network->latency);
    }
}

/* Adds `sign` times a stage's micro-batches to its devices' and hosts' scratch. */
static void mark(bt_pipeline *p, const bt_stage_cost *stage, double sign)
{
    for (int k = 0; k < stage->ring.width; k++) {
        const bt_replica *replica = &p->replicas[stage->first_replica + k];
        p->port_scratch[replica->device] += sign * replica->count;
        p->port_scratch[bt_host_port(p->problem->cluster, replica->device)] +=
            sign * replica->count;
    }
}

/* Loads the ports at one end of a link, whose forward messages go in `direction`. Replicas pair up
 * where both ends are dealt alike; otherwise each talks to all of the other end's. */
static shares load_end(bt_pipeline *p, const bt_link *link, int direction, bt_port near,
                       bt_port far)
{
    const baton_cluster *cluster = p->problem->cluster;
    const bt_stage_cost *own = &p->stages[direction == BT_OUT ? link->from : link->to];
    const bt_stage_cost *other = &p->stages[direction == BT_OUT ? link->to : link->from];
    bool paired = own->even && other->even && own->ring.width == other->ring.width;
    double share = 1.0 / p->chain->micro_batches;
    double near_seconds = 1 / near.bandwidth, far_seconds = 1 / far.bandwidth;
    shares total = {0};
    if (!paired)
        mark(p, other, 1);
    for (int k = 0; k < own->ring.width; k++) {
        int device = own->ring.devices[k], host = bt_host_port(cluster, device);
        int count = p->replicas[own->first_replica + k].count;
        double here = paired ? other->ring.devices[k] == device : p->port_scratch[device] * share;
        double in_host = paired ? bt_host_port(cluster, other->ring.devices[k]) == host
                                : p->port_scratch[host] * share;
        double near_count = count * (in_host - here), far_count = count * (1 - in_host);
        for (int way = BT_F; way <= BT_I; way++) {
            p->ports[device][direction ^ way] += near_count * link->bytes[way] * near_seconds;
            p->ports[host][direction ^ way] += far_count * link->bytes[way] * far_seconds;
        }
        total.near += near_count * share;
        total.far += far_count * share;
    }
    if (!paired)
        mark(p, other, -1);
    return total;
}

static void count_link(bt_pipeline *p, bt_link *link)
{
    const bt_stage_cost *from = &p->stages[link->from], *to = &p->stages[link->to];
    if (from->group == to->group)
        return;
    bt_port near = {INFINITY, 0}, far = {INFINITY, 0};
    find_slowest(p->problem->cluster, &from->ring, &near, &far);
    find_slowest(p->problem->cluster, &to->ring, &near, &far);
    load_end(p, link, BT_IN, near, far);
    shares sent = load_end(p, link, BT_OUT, near, far);
    double near_seconds = sent.near / near.bandwidth, far_seconds = sent.far / far.bandwidth;
    double near_lanes = BT_MIN(from->ring.width, to->ring.width);
    double far_lanes = BT_MIN(from->ring.hosts, to->ring.hosts);
    bool far_is_tighter = far_seconds * near_lanes > near_seconds * far_lanes;
    link->far = far_is_tighter;
    /* A message holds one port while it waits for the other, which wastes time as soon as both
     * have other partners. */
    bool paired = from->even && to->even && from->ring.width == to->ring.width;
    bool many_to_many = !paired && (link->far ? far_lanes : near_lanes) > 1;
    if ((many_to_many || link > p->links) &&
        (link->far ? p->problem->cluster->host_count : p->problem->cluster->device_count) > 2)
        p->crowding = 1.5;
    for (int way = BT_F; way <= (link->has_gradient ? BT_I : BT_F); way++) {
        link->seconds[way] = sent.near * near.latency + sent.far * far.latency +
                             link->bytes[way] * (near_seconds + far_seconds);
        link->throttle[way] = far_is_tighter
                                  ? (bt_throttle){far_lanes, link->bytes[way] * far_seconds}
                                  : (bt_throttle){near_lanes, link->bytes[way] * near_seconds};
    }
}

/* Each device sends and receives all but its own share, first in its host and then of that share.
 */
static double ring_copy_seconds(const bt_ring *ring, double bytes)
{
    double local = (double)ring->width / ring->hosts, share = bytes / local;
    return 2 * ((local > 1 ? bt_copy_seconds(bytes - share, false) : 0) +
                (ring->hosts > 1 ? bt_copy_seconds(share - share / ring->hosts, true) : 0));
}

static void count_sync(bt_pipeline *p, const bt_ring *ring, double bytes)
{
    const baton_cluster *cluster = p->problem->cluster;
    double copying = p->problem->profile->native ? ring_copy_seconds(ring, bytes) : 0;
    for (int k = 0; k < ring->width; k++) {
        int host = bt_host_port(cluster, ring->devices[k]);
        p->devices[ring->devices[k]].copy_seconds += copying;
        p->port_sync[ring->devices[k]] += bytes * ring->inside;
        if (p->port_scratch[host] == 0)
            p->port_sync[host] += bytes * ring->across;
        p->port_scratch[host] = 1;
    }
    for (int k = 0; k < ring->width; k++)
        p->port_scratch[bt_host_port(cluster, ring->devices[k])] = 0;
}

/* The gather retraces the reduction, on the same ports. */
static double gather_seconds(const bt_pipeline *p)
{
    double inside = 0, across = 0, latency = 0;
    for (int port = 0; port < p->port_count; port++) {
        double *longest = port < p->problem->cluster->device_count ? &inside : &across;
        *longest = bt_max(*longest, p->port_sync[port]);
    }
    for (int i = 0; i < p->sync_count; i++)
        latency = bt_max(latency, p->stages[p->by_urgency[i]].ring.latency);
    double seconds = inside + across + latency;
    for (int d = 0; d < p->problem->cluster->device_count; d++)
        seconds = bt_max(seconds, p->devices[d].copy_seconds);
    return seconds;
}

/* Sync is best hidden if stages with much to send and little to compute finish first. */
static void insert_by_urgency(bt_pipeline *p, int s)
{
    const bt_stage_cost *stage = &p->stages[s];
    int at = p->sync_count++;
    for (; at; at--) {
        const bt_stage_cost *other = &p->stages[p->by_urgency[at - 1]];
        if (other->sync_seconds * other->ring.width * stage->seconds[BT_W] <=
            1.001 * stage->sync_seconds * stage->ring.width * other->seconds[BT_W])
            break;
        p->by_urgency[at] = p->by_urgency[at - 1];
    }
    p->by_urgency[at] = s;
}

void bt_count_traffic(bt_pipeline *p)
{
    memset(p->ports, 0, (size_t)p->port_count * sizeof *p->ports);
    memset(p->port_sync, 0, (size_t)p->port_count * sizeof *p->port_sync);
    p->crowding = 1;
    for (int l = 0; l < p->link_count; l++)
        count_link(p, &p->links[l]);

    p->sync_count = 0;
    for (int s = 0; s < p->stage_count; s++) {
        bt_stage_cost *stage = &p->stages[s];
        stage->sync_seconds = stage->trainable * bt_max(stage->ring.inside, stage->ring.across);
        stage->sync_exposed = bt_exposed_sync(p->chain, stage->begin, stage->end, &stage->ring,
                                              stage->slowness, stage->split);
        if (stage->ring.width == 1 || stage->trainable <= 0)
            continue;
        count_sync(p, &stage->ring, stage->trainable);
        insert_by_urgency(p, s);
    }
    for (int t = 0; t < p->tie_count; t++)
        count_sync(p, &p->ties[t].ring, p->ties[t].tie->bytes);
    p->gather_seconds = p->problem->profile->native ? gather_seconds(p) : 0;

    double busiest = 0;
    for (int d = 0; d < p->problem->cluster->device_count; d++)
        busiest = bt_max(busiest, p->devices[d].load);
    for (int port = 0; port < p->port_count; port++)
        busiest = bt_max(busiest, bt_max(p->ports[port][BT_OUT], p->ports[port][BT_IN]));
    p->period = busiest / p->chain->micro_batches;
}
