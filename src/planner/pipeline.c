#include "planner/pipeline.h"

#include <math.h>

#include "base/common.h"

bool bt_reserve(bt_arena *arena, void *items, int *capacity, int count, size_t size)
{
    if (count <= *capacity)
        return true;
    int grown_capacity = BT_MAX(count, 2 * *capacity);
    void *grown = bt_arena_alloc(arena, (size_t)grown_capacity, size);
    if (!grown)
        return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = grown_capacity;
    return true;
}

bool bt_pipeline_init(bt_pipeline *p, const bt_problem *problem)
{
    const baton_cluster *cluster = problem->cluster;
    *p = (bt_pipeline){.problem = problem};
    p->port_count = cluster->device_count + cluster->host_count;
    p->devices = BT_NEW(&p->arena, bt_device_cost, cluster->device_count);
    p->ties = BT_NEW(&p->arena, bt_tie_cost, problem->profile->tie_count);
    p->ports = bt_arena_alloc(&p->arena, (size_t)p->port_count, sizeof *p->ports);
    p->port_sync = BT_NEW(&p->arena, double, p->port_count);
    p->port_scratch = BT_NEW(&p->arena, double, p->port_count);
    p->port_finish = BT_NEW(&p->arena, double, p->port_count);
    p->bids = BT_NEW(&p->arena, struct bt_bid, cluster->device_count);
    p->by_urgency = BT_NEW(&p->arena, int, BT_MAX_STAGES);
    return !p->arena.failed;
}

int bt_count_groups(const bt_pipeline *p)
{
    int groups = 1;
    for (int s = 1; s < p->stage_count; s++)
        groups += p->stages[s].group == s;
    return groups;
}

int bt_pipeline_stage_at(const bt_pipeline *p, int position)
{
    int low = 0, high = p->stage_count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (position < p->stages[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bt_ring bt_ring_of(const bt_problem *problem, const int *devices, int width, double *members)
{
    const baton_cluster *cluster = problem->cluster;
    bt_ring ring = {.devices = devices, .width = width, .hosts = 1};
    if (width == 1)
        return ring;
    /* A sharded optimizer only reduces here, and gathers after its update. */
    double laps = problem->profile->native ? 1 : 2;
    double inside_latency = 0, across_latency = 0, across_bandwidth = INFINITY;
    ring.hosts = 0;
    for (int k = 0; k < width; k++)
        ring.hosts += members[bt_host_port(cluster, devices[k])]++ == 0;
    for (int k = 0; k < width; k++) {
        const bt_device *device = &cluster->devices[devices[k]];
        const bt_port *network = &cluster->hosts[device->host].port;
        double n = members[bt_host_port(cluster, devices[k])];
        ring.inside = bt_max(ring.inside, laps * (n - 1) / (n * device->port.bandwidth));
        inside_latency = bt_max(inside_latency, (n - 1) * device->port.latency);
        across_bandwidth = bt_min(across_bandwidth, network->bandwidth);
        across_latency = bt_max(across_latency, network->latency);
    }
    for (int k = 0; k < width; k++)
        members[bt_host_port(cluster, devices[k])] = 0;
    ring.across = laps * (ring.hosts - 1) / (ring.hosts * across_bandwidth);
    ring.latency = laps * (inside_latency + (ring.hosts - 1) * across_latency);
    return ring;
}

double bt_exposed_sync(const bt_chain *chain, int begin, int end, const bt_ring *ring,
                       double slowness, bool split)
{
    enum { SAMPLES = 4 };
    int first = chain->trained_before[begin], count = chain->trained_before[end] - first;
    if (ring->width == 1 || count == 0)
        return 0;
    double slower = bt_max(ring->inside, ring->across), faster = bt_min(ring->inside, ring->across);
    const bt_sums *start = &chain->before[begin];
    double exposed = 0;
    /* A node's gradient is ready while the nodes before it still compute, and theirs follow it. */
    for (int sample = 0, samples = BT_MIN(count, SAMPLES); sample < samples; sample++) {
        int index = count <= SAMPLES ? sample : sample * (count - 1) / (SAMPLES - 1);
        const bt_sums *at = &chain->before[chain->trained[first + index]];
        double remaining = at->weight - start->weight + (split ? 0 : at->input - start->input);
        exposed =
            bt_max(exposed, slower * (at[1].trainable - start->trainable) +
                                faster * (at[1].trainable - at->trainable) - remaining * slowness);
    }
    return exposed + ring->latency;
}

static int find_group(const bt_pipeline *p, int s, const bt_span *span)
{
    for (int r = p->devices[span->devices[0]].last_replica; r >= 0; r = p->replicas[r].previous) {
        const bt_stage_cost *other = &p->stages[p->replicas[r].stage];
        if (other->ring.width == span->width &&
            (other->ring.devices == span->devices ||
             memcmp(other->ring.devices, span->devices, (size_t)span->width * sizeof(int)) == 0))
            return other->group;
    }
    return s;
}

static void add_stage(bt_pipeline *p, const bt_layout *layout, int s)
{
    const bt_span *span = &layout->stages[s];
    bt_stage_cost *stage = &p->stages[s];
    stage->begin = bt_stage_begin(layout, s);
    stage->end = span->end;
    stage->recompute = span->recompute;
    stage->group = find_group(p, s, span);
    stage->ring = stage->group == s
                      ? bt_ring_of(p->problem, span->devices, span->width, p->port_scratch)
                      : p->stages[stage->group].ring;
    stage->first_out = -1;
    stage->warm_up_ticks = 0;

    bt_sums sums = bt_chain_sums(p->chain, stage->begin, stage->end);
    /* A later W would have to keep what recomputing was meant to drop. And nothing waits for the
     * first stage's I, while its sync overlaps a whole backward pass better than a W. */
    stage->split = p->order.schedule->greedy && !p->order.whole_backward && !span->recompute &&
                   sums.weight > 0 && (s > 0 || span->width == 1);
    double *pass = stage->pass_seconds;
    pass[BT_FORWARD] = sums.forward;
    pass[BT_BACKWARD_INPUT] = sums.input + (span->recompute ? sums.forward : 0);
    pass[BT_BACKWARD_WEIGHT] = sums.weight;
    pass[BT_BACKWARD] = pass[BT_BACKWARD_INPUT] + sums.weight;
    stage->seconds[BT_F] = sums.forward;
    stage->seconds[BT_I] = pass[stage->split ? BT_BACKWARD_INPUT : BT_BACKWARD];
    stage->seconds[BT_W] = stage->split ? sums.weight : 0;
    stage->trainable = sums.trainable;
    stage->held = span->recompute ? 0 : sums.saved;
    stage->deferred = sums.deferred;
    stage->transient = 0;
    for (int at = stage->begin; p->chain->workspace && at < stage->end; at++)
        stage->transient = bt_max(stage->transient, p->chain->workspace[at]);
    stage->transient += span->recompute ? sums.saved : 0;

    double weight_bytes = bt_state_bytes(p->problem, sums.trainable, span->width) + sums.frozen;
    double updated = sums.trainable / (p->problem->profile->native ? span->width : 1);
    stage->first_replica = p->replica_count;
    for (int k = 0; k < span->width; k++) {
        bt_device_cost *device = &p->devices[span->devices[k]];
        p->replicas[p->replica_count] =
            (bt_replica){.stage = s, .device = span->devices[k], .previous = device->last_replica};
        device->last_replica = p->replica_count++;
        device->stage_count++;
        device->weight_bytes += weight_bytes;
        device->updated_bytes += updated;
        device->transient = bt_max(device->transient, stage->transient);
    }
}

static bt_link *find_link(bt_pipeline *p, int from, int to)
{
    /* Links to `to` are the newest, so an existing one heads its source's list. */
    int newest = p->stages[from].first_out;
    if (newest >= 0 && p->links[newest].to == to)
        return &p->links[newest];
    p->links[p->link_count] = (bt_link){.from = from, .to = to, .next_out = newest};
    p->stages[from].first_out = p->link_count;
    return &p->links[p->link_count++];
}

static void add_buffers(bt_pipeline *p, const bt_stage_cost *stage, double bytes)
{
    for (int k = 0; k < stage->ring.width; k++)
        p->devices[stage->ring.devices[k]].buffer_bytes += bytes;
}

/* The passes at both ends of a link also do the copying. */
static void add_copying(bt_pipeline *p, const bt_link *link)
{
    const bt_device *devices = p->problem->cluster->devices;
    bt_stage_cost *ends[] = {&p->stages[link->from], &p->stages[link->to]};
    const bt_ring *a = &ends[0]->ring, *b = &ends[1]->ring;
    bool far = devices[a->devices[0]].host != devices[b->devices[0]].host ||
               (a->width != b->width && a->hosts + b->hosts > 2);
    for (int end = 0; end < 2; end++)
        for (int way = BT_F; way <= (link->has_gradient ? BT_I : BT_F); way++) {
            double seconds = bt_copy_seconds(link->bytes[way], far);
            ends[end]->seconds[way] += seconds;
            ends[end]->pass_seconds[way == BT_F ? BT_FORWARD : BT_BACKWARD] += seconds;
            ends[end]->pass_seconds[BT_BACKWARD_INPUT] += way == BT_I ? seconds : 0;
        }
}

static void add_links(bt_pipeline *p, int s)
{
    const bt_chain *chain = p->chain;
    bt_stage_cost *stage = &p->stages[s];
    stage->first_in = p->link_count;
    int last = chain->first_hop[BT_MIN(stage->end, chain->reach[stage->begin])];
    for (int h = chain->first_hop[stage->begin]; h < last; h++) {
        const bt_hop *hop = &chain->hops[h];
        if (hop->from >= stage->begin)
            continue;
        bool adjacent = hop->from >= p->stages[s - 1].begin;
        bt_link *link = find_link(p, adjacent ? s - 1 : bt_pipeline_stage_at(p, hop->from), s);
        link->bytes[BT_F] += hop->bytes;
        link->bytes[BT_I] += hop->has_gradient ? hop->bytes : 0;
        link->has_gradient |= hop->has_gradient;
    }
    stage->in_count = p->link_count - stage->first_in;

    for (int l = stage->first_in; l < p->link_count; l++) {
        const bt_link *link = &p->links[l];
        const bt_stage_cost *source = &p->stages[link->from];
        bool remote = source->group != stage->group;
        if (remote || stage->recompute)
            stage->held += link->bytes[BT_F];
        if (remote && p->problem->profile->native)
            add_copying(p, link);
        if (remote) {
            add_buffers(p, source, link->bytes[BT_F] + link->bytes[BT_I]);
            add_buffers(p, stage, link->bytes[BT_F] + link->bytes[BT_I]);
        }
    }
    stage->pass_bytes[BT_FORWARD] = stage->held;
    stage->pass_bytes[BT_BACKWARD] = -stage->held;
    stage->pass_bytes[BT_BACKWARD_INPUT] = stage->deferred - stage->held;
    stage->pass_bytes[BT_BACKWARD_WEIGHT] = -stage->deferred;
}

/* Lists the devices that hold a user of the tie, and leaves each one's number of users in the
 * scratch. */
static int find_holders(bt_pipeline *p, const bt_profile_tie *tie, int *holders)
{
    int count = 0;
    for (int i = 0; i < tie->node_count; i++) {
        int position = p->chain->position[tie->nodes[i]];
        if (position < 0)
            continue;
        const bt_ring *ring = &p->stages[bt_pipeline_stage_at(p, position)].ring;
        for (int k = 0; k < ring->width; k++)
            if (p->port_scratch[ring->devices[k]]++ == 0)
                holders[count++] = ring->devices[k];
    }
    return count;
}

static void add_ties(bt_pipeline *p)
{
    const baton_profile *profile = p->problem->profile;
    bool has_replicas = p->replica_count > p->stage_count;
    int *holders = p->tie_devices;
    for (int t = 0; t < profile->tie_count; t++) {
        const bt_profile_tie *tie = &profile->ties[t];
        int count = find_holders(p, tie, holders);
        for (int k = 0; k < count; k++) {
            bt_device_cost *device = &p->devices[holders[k]];
            /* Without replicas baton keeps a gradient for each user, to sum them in one order. */
            double extra = profile->native && !has_replicas ? p->port_scratch[holders[k]] - 1 : 0;
            p->port_scratch[holders[k]] = 0;
            device->weight_bytes +=
                tie->frozen ? tie->bytes
                            : bt_state_bytes(p->problem, tie->bytes, count) + extra * tie->bytes;
            device->updated_bytes += tie->frozen ? 0 : tie->bytes / (profile->native ? count : 1);
        }
        if (tie->frozen || count < 2)
            continue;
        p->ties[p->tie_count++] =
            (bt_tie_cost){tie, bt_ring_of(p->problem, holders, count, p->port_scratch)};
        holders += count;
    }
}

static bool reserve(bt_pipeline *p, const bt_layout *layout)
{
    const baton_profile *profile = p->problem->profile;
    int stages = layout->stage_count, replicas = 0, widest = 0, holders = 0;
    for (int s = 0; s < stages; s++) {
        replicas += layout->stages[s].width;
        widest = BT_MAX(widest, layout->stages[s].width);
    }
    for (int t = 0; t < profile->tie_count; t++)
        holders += (int)BT_MIN((int64_t)profile->ties[t].node_count * widest,
                               p->problem->cluster->device_count);
    int links = BT_MIN(stages * stages / 2, layout->chain->first_hop[layout->chain->length]);
    return BT_RESERVE(&p->arena, p->stages, p->stage_capacity, stages) &&
           BT_RESERVE(&p->arena, p->replicas, p->replica_capacity, replicas) &&
           BT_RESERVE(&p->arena, p->links, p->link_capacity, links + 1) &&
           BT_RESERVE(&p->arena, p->tie_devices, p->tie_capacity, holders + 1);
}

bool bt_pipeline_build(bt_pipeline *p, const bt_layout *layout)
{
    if (!reserve(p, layout))
        return false;
    p->chain = layout->chain;
    p->order = layout->order;
    p->stage_count = p->replica_count = p->link_count = p->tie_count = 0;
    for (int d = 0; d < p->problem->cluster->device_count; d++)
        p->devices[d] = (bt_device_cost){
            .last_replica = -1, .buffer_bytes = p->problem->profile->device_overhead_bytes};
    for (int s = 0; s < layout->stage_count; s++) {
        add_stage(p, layout, p->stage_count++);
        add_links(p, s);
    }
    add_ties(p);
    bt_deal(p, layout->even_dealing);
    bt_count_traffic(p);
    bt_trace_paths(p);
    p->tick_lanes = p->tick_round = p->tick_stride = 1;

    p->order.schedule->set_keys(p);
    bt_set_windows(p);
    return true;
}
