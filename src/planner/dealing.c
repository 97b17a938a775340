/* Sharing a stage's micro-batches among its replicas, so that their devices finish together. */
#include <stdlib.h>

#include "base/common.h"
#include "planner/pipeline.h"

static int compare_bids(const void *left, const void *right)
{
    const struct bt_bid *a = left, *b = right;
    return a->finish < b->finish ? -1 : a->finish > b->finish ? 1 : a->replica - b->replica;
}

static void sort_bids(struct bt_bid *bids, int count)
{
    if (count > 32) {
        qsort(bids, (size_t)count, sizeof *bids, compare_bids);
        return;
    }
    for (int i = 1; i < count; i++) {
        struct bt_bid bid = bids[i];
        int at = i;
        for (; at && bids[at - 1].finish > bid.finish; at--)
            bids[at] = bids[at - 1];
        bids[at] = bid;
    }
}

/* The time at which the devices would all finish if micro-batches could be divided. Those that
 * are busy until later take no part. */
static double water_level(const bt_pipeline *p, const bt_ring *ring, double seconds)
{
    const bt_device *devices = p->problem->cluster->devices;
    double level = INFINITY;
    for (int before = -1, taking = 0; taking != before;) {
        double work = seconds * p->chain->micro_batches, speed = 0;
        before = taking ? taking : -1;
        taking = 0;
        for (int k = 0; k < ring->width; k++) {
            int d = ring->devices[k];
            if (p->devices[d].load > level)
                continue;
            work += p->devices[d].load * devices[d].speed;
            speed += devices[d].speed;
            taking++;
        }
        if (!taking)
            break;
        level = bt_min(level, work / speed);
    }
    return level;
}

static void deal_by_load(bt_pipeline *p, const bt_stage_cost *stage, double seconds)
{
    const bt_device *devices = p->problem->cluster->devices;
    bt_replica *replicas = &p->replicas[stage->first_replica];
    int width = stage->ring.width, left = p->chain->micro_batches;
    double level = water_level(p, &stage->ring, seconds);
    for (int k = 0; k < width; k++) {
        double load = p->devices[replicas[k].device].load;
        double each = seconds / devices[replicas[k].device].speed;
        replicas[k].count = (int)bt_max(0, bt_min(left, (level - load) / each));
        left -= replicas[k].count;
        p->bids[k] = (struct bt_bid){load + (replicas[k].count + 1) * each, k};
    }
    sort_bids(p->bids, width);
    /* What rounding left goes one at a time to whoever would finish it first. */
    for (; left > 0; left--) {
        struct bt_bid bid = p->bids[0];
        replicas[bid.replica].count++;
        bid.finish += seconds / devices[replicas[bid.replica].device].speed;
        int at = 0;
        for (; at + 1 < width && p->bids[at + 1].finish <= bid.finish; at++)
            p->bids[at] = p->bids[at + 1];
        p->bids[at] = bid;
    }
}

static bool devices_are_alike(const bt_pipeline *p, const bt_ring *ring)
{
    const bt_device *devices = p->problem->cluster->devices;
    int first = ring->devices[0];
    for (int k = 1; k < ring->width; k++)
        if (devices[ring->devices[k]].speed != devices[first].speed ||
            p->devices[ring->devices[k]].load != p->devices[first].load)
            return false;
    return true;
}

/* Stages on the same devices are dealt alike, so that nothing travels between them. */
static void deal_group(bt_pipeline *p, int group, bool even)
{
    const bt_device *devices = p->problem->cluster->devices;
    bt_stage_cost *leader = &p->stages[group];
    bt_replica *replicas = &p->replicas[leader->first_replica];
    int width = leader->ring.width, batches = p->chain->micro_batches;
    int last = p->devices[leader->ring.devices[0]].last_replica;
    double seconds = 0;
    for (int r = last; r >= 0; r = p->replicas[r].previous) {
        const bt_stage_cost *stage = &p->stages[p->replicas[r].stage];
        if (stage->group == group)
            seconds += stage->seconds[BT_F] + stage->seconds[BT_I] + stage->seconds[BT_W];
    }

    even |= seconds < 1e-12 || devices_are_alike(p, &leader->ring);
    if (!even)
        deal_by_load(p, leader, seconds);
    int each = batches / width, extra = batches % width;
    bool came_out_even = true;
    double slowness = 0;
    for (int k = 0; k < width; k++) {
        if (even)
            replicas[k].count = each + (k < extra);
        came_out_even &= replicas[k].count == each + (k < extra);
        double turns = replicas[k].count / devices[replicas[k].device].speed;
        p->devices[replicas[k].device].load += turns * seconds;
        slowness += turns;
    }
    for (int r = last; r >= 0; r = p->replicas[r].previous) {
        bt_stage_cost *stage = &p->stages[p->replicas[r].stage];
        if (stage->group != group)
            continue;
        stage->even = came_out_even;
        stage->slowness = slowness / batches;
        for (int k = 0; k < width; k++)
            p->replicas[stage->first_replica + k].count = replicas[k].count;
    }
}

void bt_deal(bt_pipeline *p, bool even)
{
    /* Narrow groups have the least choice, so they go first and wider ones fill in around them. */
    for (int width = 1, next; width; width = next) {
        next = 0;
        for (int s = 0; s < p->stage_count; s++) {
            int own = p->stages[s].ring.width;
            if (own == width && p->stages[s].group == s)
                deal_group(p, s, even);
            else if (own > width && (!next || own < next))
                next = own;
        }
    }
}

void bt_deal_sequence(int *owners, const bt_pipeline *p, int s)
{
    const bt_stage_cost *stage = &p->stages[s];
    const bt_replica *replicas = &p->replicas[stage->first_replica];
    int width = stage->ring.width, rounds = 0;
    if (stage->even) {
        for (int j = 0, k = 0; j < p->chain->micro_batches; j++, k = k + 1 < width ? k + 1 : 0)
            owners[j] = k;
        return;
    }
    for (int k = 0; k < width; k++)
        rounds = BT_MAX(rounds, replicas[k].count);
    /* A replica with fewer micro-batches sits out rounds at even intervals. */
    for (int64_t round = 0; round < rounds; round++)
        for (int k = 0; k < width; k++)
            if (bt_ceil_div((round + 1) * replicas[k].count, rounds) >
                bt_ceil_div(round * replicas[k].count, rounds))
                *owners++ = k;
}
