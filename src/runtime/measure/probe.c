#include "runtime/measure/probe.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "baton/measure.h"
#include "runtime/measure/products.h"
#include "runtime/measure/speeds.h"
#include "runtime/ranks/resources.h"

enum { NO_PEER = -1 };

/* These trade the time that every start takes against noise in its figures. They are estimates,
 * and were not searched for.
 *
 * Messages grow until one takes LONG_MESSAGE_SECONDS, which dwarfs latency and a shaper's burst. */
enum { SMALLEST_MESSAGE = 1 << 17, LARGEST_MESSAGE = BT_PRODUCT_BYTES };
#define LONG_MESSAGE_SECONDS 0.04
/* Long enough to span the periods in which a scheduler shares out a contested core. */
#define COMPUTE_SECONDS 0.2
/* A lone rank is compared with no other. */
#define LONE_SECONDS 0.05
enum { SPEED_TRIES = 4 };

/* For a port that no message will use. */
static const bt_port unused_port = {.bandwidth = 1e10};

/* The lower rank sends `bytes` and times the answer, and both learn the best of a few tries. */
static baton_status time_message(double *out, baton_team *team, int peer, void *data, size_t bytes,
                                 int tries, baton_error *err)
{
    bool leads = team->rank < peer;
    baton_status status = BATON_OK;
    *out = INFINITY;
    for (int i = 0; status == BATON_OK && i < tries; i++) {
        double start = bt_now();
        /* A send is synchronous: it ends when the peer's acknowledgement is back. */
        status = leads ? bt_team_send(team, peer, data, bytes, err)
                       : bt_team_receive(team, peer, data, bytes, err);
        if (status == BATON_OK && bytes > 0)
            status = leads ? bt_team_receive(team, peer, data, 0, err)
                           : bt_team_send(team, peer, data, 0, err);
        *out = fmin(*out, bt_now() - start);
    }
    if (status != BATON_OK)
        return status;
    return leads ? bt_team_send(team, peer, out, sizeof *out, err)
                 : bt_team_receive(team, peer, out, sizeof *out, err);
}

/* The rate is the slope between two sizes, which leaves out latency and a shaper's first burst. */
static baton_status measure_link(bt_port *out, baton_team *team, int peer, void *data,
                                 baton_error *err)
{
    /* The best try counts. Empty messages are cheap and noisy, so they get more. */
    enum { LATENCY_TRIES = 20, TRIES = 3, GROWTH = 4 };
    double round_trip, shorter = 0, longer = 0;
    size_t bytes = SMALLEST_MESSAGE;
    baton_status status = time_message(&round_trip, team, peer, data, 0, LATENCY_TRIES, err);
    if (status == BATON_OK)
        status = time_message(&longer, team, peer, data, bytes, 1, err);
    while (status == BATON_OK && bytes < LARGEST_MESSAGE &&
           (bytes == SMALLEST_MESSAGE || longer < LONG_MESSAGE_SECONDS)) {
        shorter = longer;
        bytes *= GROWTH;
        status = time_message(&longer, team, peer, data, bytes, TRIES, err);
    }
    double slope = (double)bytes * (GROWTH - 1) / GROWTH / fmax(longer - shorter, longer / 2);
    /* A burst that fell on the longer message alone would make the slope too steep. */
    double mean = (double)bytes / fmax(longer - 2 * round_trip, longer / 2);
    *out = (bt_port){.bandwidth = fmin(slope, mean), .latency = round_trip / 2};
    return status;
}

static int first_rank_of(const baton_team *team, int host)
{
    for (int rank = 0; rank < team->size; rank++)
        if (team->members[rank].host == host)
            return rank;
    return NO_PEER;
}

/* Each host times one pair of its own ranks, and then the hosts before and after it. A link is as
 * slow as its slower end, so a host's port is the better of those two. */
static baton_status measure_links(bt_reading *own, baton_team *team, void *data, baton_error *err)
{
    int rank = team->rank, host = team->members[rank].host, first = first_rank_of(team, host);
    bool has_second = first + 1 < team->size && team->members[first + 1].host == host;
    baton_status status = BATON_OK;
    own->inner = own->outer = unused_port;
    if (has_second && rank <= first + 1)
        status = measure_link(&own->inner, team, rank == first ? first + 1 : first, data, err);
    for (int round = 0, measured = 0; status == BATON_OK && round < 2; round++) {
        int peer = first_rank_of(team, host % 2 == round ? host + 1 : host - 1);
        bt_port link;
        if (rank != first || peer == NO_PEER)
            continue;
        status = measure_link(&link, team, peer, data, err);
        if (!measured++ || link.bandwidth > own->outer.bandwidth)
            own->outer = link;
    }
    return status;
}

void bt_read_memory(bt_reading *reading, const baton_team *team)
{
    reading->resident_bytes = bt_measure_memory().resident;
    reading->free_share = bt_memory_share(team->neighbours);
    reading->machine_room = bt_machine_room();
}

/* A difference has to show in every try. */
static baton_status measure_speed(bt_reading *own, baton_team *team, float *memory,
                                  bt_precision precision, baton_error *err)
{
    double *flops = calloc((size_t)team->size, sizeof *flops), best = 0;
    baton_status status = baton_team_agree(team, flops ? BATON_OK : bt_fail_memory(err), err);
    for (int i = 0; status == BATON_OK && flops && i < SPEED_TRIES; i++) {
        best = fmax(best, bt_measure_flops(memory, precision,
                                           team->size > 1 ? COMPUTE_SECONDS : LONE_SECONDS));
        flops[team->rank] = best;
        status = bt_team_gather(team, flops, sizeof *flops, err);
        bt_pool_shared_speeds(flops, team);
        if (!bt_thread_speeds_differ(flops, team))
            break;
    }
    if (status == BATON_OK && flops) {
        bt_level_speeds(flops, team);
        own->flops = flops[team->rank];
    }
    free(flops);
    return status;
}

baton_status bt_probe(bt_reading *readings, baton_team *team, bt_precision precision,
                      baton_error *err)
{
    bt_reading *own = &readings[team->rank];
    bt_pages memory;
    baton_status status =
        baton_team_agree(team, bt_pages_create(&memory, LARGEST_MESSAGE, "test data", err), err);
    if (status == BATON_OK)
        status = measure_speed(own, team, memory.data, precision, err);
    if (status == BATON_OK)
        status = measure_links(own, team, memory.data, err);
    bt_pages_free(&memory);
    bt_read_memory(own, team);
    return status == BATON_OK ? bt_team_gather(team, readings, sizeof *readings, err) : status;
}

static void add_host(baton_cluster *cluster, const bt_member *member, bt_port port)
{
    const bt_core_share *share = &member->share;
    bt_host *host = bt_cluster_add_host(cluster, member->host_name, port);
    if (host)
        host->description = bt_arena_printf(
            &cluster->arena, "%s: packages %d, NUMA nodes %d, cores %d", share->processor,
            share->packages, share->numa_nodes, share->machine_cores);
}

baton_status bt_cluster_from_readings(baton_cluster **out, const baton_team *team,
                                      const bt_reading *readings, double unit_flops,
                                      baton_error *err)
{
    baton_status status = bt_cluster_create(out, err);
    if (status != BATON_OK)
        return status;
    baton_cluster *cluster = *out;
    for (int rank = 0, first = 0; rank < team->size && !cluster->arena.failed; rank++) {
        const bt_member *member = &team->members[rank];
        char name[100];
        if (rank == 0 || member->host != member[-1].host) {
            first = rank;
            add_host(cluster, member, readings[first].outer);
        }
        bt_format(name, sizeof name, "rank %d, CPU %s", rank, member->share.cpus);
        bt_device *device = cluster->arena.failed
                                ? NULL
                                : bt_cluster_add_device(cluster, name, readings[first].inner);
        if (!device)
            break;
        device->speed = bt_relative_speed(readings[rank].flops, unit_flops);
        device->memory = readings[rank].resident_bytes + readings[rank].free_share;
        device->cores = member->share.threads;
    }
    bt_cluster_note(cluster,
                    "Speeds and links were measured; a speed of 1 is %.0f GFLOP/s. Memory is each "
                    "rank's share of what was free, within its limits.",
                    unit_flops / 1e9);
    if (!cluster->arena.failed)
        return BATON_OK;
    baton_cluster_free(cluster);
    *out = NULL;
    return bt_fail_memory(err);
}

baton_status baton_cluster_probe(baton_cluster **out, baton_team *team, baton_error *err)
{
    *out = NULL;
    bt_reading *readings = calloc((size_t)team->size, sizeof *readings);
    baton_status status = baton_team_agree(team, readings ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK && readings)
        status = bt_probe(readings, team, BT_PRECISION_FLOAT32, err);
    if (status == BATON_OK && readings)
        status = baton_team_agree(
            team, bt_cluster_from_readings(out, team, readings, readings[0].flops, err), err);
    free(readings);
    if (status != BATON_OK) {
        baton_cluster_free(*out);
        *out = NULL;
    }
    return status;
}
