/* What another framework can run, in terms that the search can obey. */
#ifndef BT_PLAN_TARGET_H
#define BT_PLAN_TARGET_H

#include "profile/profile.h"

/* {0} allows everything. */
typedef struct {
    const char *name;
    const char *const *schedules; /* the names that it runs, ending with NULL; NULL for all */

    /* Every stage has the same number of replicas, two stages share all their devices or none, and
     * micro-batches are dealt j mod r with the same number for each replica. */
    bool equal_replicas;
    /* As above, but stages may differ in width and the counts need not divide. */
    bool even_dealing;
    bool one_stage_per_device;
    bool looped_only;   /* with P groups of devices, stage k is on group k mod P, and P divides S */
    bool rank_order;    /* stage k of P is on devices k * r to k * r + r - 1: none spread or idle */
    bool adjacent_only; /* no tensor skips a stage */
    bool ties_together; /* all users of a trainable tied weight are on the same devices */
    bool no_recompute;
    bool uniform_recompute; /* all stages recompute, or none */
    bool full_pipeline;     /* a replica of a looped pipeline gets a multiple of P micro-batches */

    /* Whether a stage may begin at this node. If set, stages follow the profile's order. */
    bool (*may_begin_stage)(const baton_profile *profile, int node);
    const char *cut_rule; /* the same for people; completes "it cuts only ..." */
} bt_target;

/* Finds a framework by name. */
baton_status bt_target_find(const bt_target **out, const char *name, baton_error *err);

#endif
