/* A profile and a cluster that follow what a run's steps take. Nothing here is collective.
 *
 * Passes give each kind of node a factor and each rank a speed, and messages each host's rate.
 * What the step takes beyond those is fitted as `baton calibrate` fits it. */
#ifndef BT_RUNTIME_PLANNING_CORRECTION_H
#define BT_RUNTIME_PLANNING_CORRECTION_H

#include "cluster/cluster.h"
#include "runtime/activity.h"
#include "runtime/ranks/team.h"

/* What one rank measured in some steps, summed. */
typedef struct {
    double positions;        /* as in bt_activity_log */
    double off_core_seconds; /* likewise */
    double speed;            /* from a probe, as in the cluster, if it had no work; else 0 */
    bt_link_meter links[2];  /* by direction */
    double seconds[];        /* by column */
} bt_timing;

/* The update has a column, and so has each pass of each kind of node. */
enum { BT_UPDATE_COLUMN };
static inline int bt_pass_column(int kind, int pass)
{
    return 1 + kind * BT_NODE_PASSES + pass;
}

static inline size_t bt_timing_bytes(int kind_count)
{
    return sizeof(bt_timing) + (size_t)bt_pass_column(kind_count, 0) * sizeof(double);
}

typedef struct {
    const baton_team *team;
    const int *kinds; /* by node, numbered from 0 */
    int kind_count;
    double positions; /* of a micro-batch, as the profile has it; 0 without sequences */
} bt_correction_setting;

typedef struct bt_correction bt_correction;

/* Copies the profile and the cluster, and borrows what the setting points to. */
baton_status bt_correction_create(bt_correction **out, const bt_correction_setting *setting,
                                  const baton_profile *profile, const baton_cluster *cluster,
                                  baton_error *err);
void bt_correction_free(bt_correction *correction);

/* Says which plan runs from now on. Borrows it. */
baton_status bt_correction_follow(bt_correction *correction, const baton_plan *plan,
                                  baton_error *err);

typedef struct {
    const bt_timing *timings; /* by rank, bt_timing_bytes apart */
    int steps;
    double step_seconds; /* their median */
    bool is_cold;        /* so they count only until others come */
} bt_measured_steps;

baton_status bt_correction_add(bt_correction *correction, const bt_measured_steps *measured,
                               baton_error *err);

/* Puts the ranks back at their first speeds, and fits the rest to a step of this length: the
 * figures for another run to start from. */
baton_status bt_correction_settle(bt_correction *correction, double step_seconds, baton_error *err);

/* These change with each call above. */
const baton_profile *bt_corrected_profile(const bt_correction *correction);
const baton_cluster *bt_corrected_cluster(const bt_correction *correction);
double bt_corrected_step(const bt_correction *correction);
/* Whether something else takes a share of a rank's core or of a host's link. A processor that is
 * merely slower has none. */
bool bt_has_neighbour(const bt_correction *correction);

#endif
