/* What the sources of a cluster share: flags, files and hwloc.
 *
 * A source leaves a bandwidth that it does not know at 0, and bt_cluster_settle fills it in. */
#ifndef BT_CLUSTER_SOURCES_H
#define BT_CLUSTER_SOURCES_H

#include <hwloc.h>

#include "cluster/cluster.h"

#define BT_HOST_NAME "host%d"
#define BT_DEVICE_NAME "device%d"

/* Assumed where nothing states them, in bytes a second: 10 Gb/s Ethernet, PCIe 3.0 x16, and a copy
 * between neighbouring NUMA nodes. */
#define BT_ASSUMED_NETWORK 1.25e9
#define BT_ASSUMED_GPU_LINK 16e9
#define BT_ASSUMED_CPU_LINK 10e9

/* Adds a host like one of `from`, which may be `to`, with the first of its devices. */
void bt_cluster_copy_host(baton_cluster *to, const char *name, const baton_cluster *from, int host,
                          int device_count);

/* Applies the options' figures, assumes the missing ones and notes both. `options` may be NULL. */
baton_status bt_cluster_settle(baton_cluster *cluster, const baton_cluster_options *options,
                               baton_error *err);

/* Adds the hosts of a cluster file. Failures go to the document's reader. */
void bt_cluster_read(baton_cluster *cluster, bt_json root);

/* Gives the last host the devices of a topology: an XML file, a synthetic description, or NULL for
 * this machine. `device_type` may be NULL. */
baton_status bt_topology_read(baton_cluster *cluster, const char *topology, const char *device_type,
                              baton_error *err);

/* Its two halves. The first adds nothing if there is no GPU. */
void bt_topology_add_gpus(baton_cluster *cluster, hwloc_topology_t topology);
void bt_topology_add_cpus(baton_cluster *cluster, hwloc_topology_t topology, hwloc_obj_type_t type);

#endif
