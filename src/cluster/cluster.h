/* The cluster: devices, the hosts that hold them, and the ports that their messages queue for. */
#ifndef BT_CLUSTER_CLUSTER_H
#define BT_CLUSTER_CLUSTER_H

#include "base/memory.h"

/* A full-duplex port. A message moves at the lower rate of its two ports, after the higher
 * latency. */
typedef struct {
    double bandwidth; /* bytes a second */
    double latency;   /* seconds */
} bt_port;

typedef enum { BT_DEVICE_CPU, BT_DEVICE_GPU } bt_device_kind;

typedef struct {
    const char *name;
    int host;
    bt_device_kind kind;
    double speed;  /* divides the profile's times */
    double memory; /* bytes; INFINITY where nothing states it */
    int cores;     /* 0 if unknown */
    bt_port port;  /* to the other devices of its host */
} bt_device;

typedef struct {
    const char *name;
    int first_device, device_count;
    bt_port port; /* to other hosts, shared by all its devices */
} bt_host;

typedef struct baton_cluster {
    bt_arena arena; /* owns the cluster and all that it points to */
    bt_host *hosts;
    int host_count;
    bt_device *devices; /* host by host; device i is rank i */
    int device_count;
    const char **notes; /* where figures came from and which were assumed, a sentence each */
    int note_count;
} baton_cluster;

/* An empty cluster. Add a host, then its devices, and so on. The adders return NULL if memory
 * ran out, and their result is valid until the next one of its kind is added. */
baton_status bt_cluster_create(baton_cluster **out, baton_error *err);
bt_host *bt_cluster_add_host(baton_cluster *cluster, const char *name, bt_port port);
/* Adds a CPU device of speed 1 and unlimited memory to the last host. */
bt_device *bt_cluster_add_device(baton_cluster *cluster, const char *name, bt_port port);
void bt_cluster_note(baton_cluster *cluster, const char *format, ...) BT_PRINTF(2, 3);

/* The rate and latency of a message between two different devices. */
bt_port bt_cluster_link(const baton_cluster *cluster, int from, int to);

#endif
