/* The cluster as people describe it: devices, hosts, and the switches above them. links.h turns it
 * into the tree that answers routes and collectives. */
#ifndef BT_CLUSTER_CLUSTER_H
#define BT_CLUSTER_CLUSTER_H

#include "base/json.h"
#include "base/memory.h"
#include "baton/cluster.h"
#include "cluster/catalogue.h"

enum {
    BT_CLUSTER_MAX_DEVICES = 65536,
    BT_CLUSTER_MAX_FILE_BYTES = 64 << 20,
    BT_CLUSTER_MAX_TIERS = 3, /* of switches above the hosts: a rack, a pod and a region, say */
};

/* A full-duplex port. A message moves at the lower rate of its two ports, after the higher
 * latency. */
typedef struct {
    double bandwidth; /* bytes a second */
    double latency;   /* seconds */
} bt_port;

static inline bool bt_same_port(bt_port a, bt_port b)
{
    return a.bandwidth == b.bandwidth && a.latency == b.latency;
}

typedef enum { BT_DEVICE_CPU, BT_DEVICE_GPU } bt_device_kind;
extern const char *const bt_device_kind_names[]; /* ends with NULL */

typedef struct {
    const char *name;
    int host;
    bt_device_kind kind;
    double speed;                 /* divides the profile's times */
    double memory;                /* bytes; INFINITY where nothing states it */
    int cores;                    /* 0 if unknown */
    bt_port port;                 /* to the other devices of its host */
    const bt_device_model *model; /* NULL if it has no name in the catalogue */
    /* Devices with the same number above 0 share a faster fabric. An island lies inside one host,
     * or is made of whole hosts. */
    int island;
    bt_port island_port;
} bt_device;

typedef struct {
    const char *name;
    int first_device, device_count;
    bt_port port;            /* to other hosts, shared by all its devices */
    const char *description; /* its hardware in a line; NULL, or a string in the cluster's arena */
    int cards; /* network cards that divide `port` and the devices between them; 0 means 1 */
    /* For each tier, lowest first, the switch that it is under, counted from 1; or 0. Hosts under
     * one switch are under the same switches of the higher tiers. */
    int switches[BT_CLUSTER_MAX_TIERS];
    int island_hosts; /* how many hosts its island has room for; 0 if none reaches beyond it */
    int stem_length;  /* of its name, if a running number follows; else 0 */
} bt_host;

enum { BT_RACK, BT_POD, BT_REGION };
extern const char *const bt_tier_names[BT_CLUSTER_MAX_TIERS];

/* A rack, a pod or a region. Its hosts are consecutive. */
typedef struct {
    const char *name;
    int stem_length; /* as for a host */
    bt_port uplink;  /* shared by all that enters or leaves it */
} bt_switch;

struct baton_cluster {
    bt_arena arena; /* owns the cluster and all that it points to */
    bt_host *hosts;
    int host_count;
    bt_device *devices; /* host by host; device i is rank i */
    int device_count;
    bt_switch *switches;
    int switch_count, tier_counts[BT_CLUSTER_MAX_TIERS];
    int island_count;
    const char **notes; /* where figures came from and which were assumed, a sentence each */
    int note_count;
};

/* An empty cluster. Add a host, then its devices, and so on. The adders return NULL if memory
 * ran out, and their result is valid until the next one of its kind is added. They copy the
 * name; NULL gives a numbered one. */
baton_status bt_cluster_create(baton_cluster **out, baton_error *err);
bt_host *bt_cluster_add_host(baton_cluster *cluster, const char *name, bt_port port);
/* Adds a CPU device of speed 1 and unlimited memory to the last host. */
bt_device *bt_cluster_add_device(baton_cluster *cluster, const char *name, bt_port port);
/* Returns its number for a host's `switches`, or 0. */
int bt_cluster_add_switch(baton_cluster *cluster, const char *name, int tier, bt_port uplink);
/* Adds a note, unless the cluster has the same one. */
void bt_cluster_note(baton_cluster *cluster, const char *format, ...) BT_PRINTF(2, 3);

/* A copy with `device_count` devices: the first ones, or all and then more hosts like these,
 * under switches like theirs. A host that loses devices loses their network cards too. */
baton_status bt_cluster_resize(baton_cluster **out, const baton_cluster *cluster, int device_count,
                               baton_error *err);

/* NULL if memory ran out. */
static inline baton_cluster *bt_cluster_copy(const baton_cluster *cluster)
{
    baton_cluster *copy;
    return bt_cluster_resize(&copy, cluster, cluster->device_count, NULL) == BATON_OK ? copy : NULL;
}

/* The cluster as its file holds it. NULL if memory ran out. */
json_t *bt_cluster_to_json(const baton_cluster *cluster);
/* Reads that back, from a whole document or from a member of one. */
baton_status bt_cluster_from_json(baton_cluster **out, bt_json root);

#endif
