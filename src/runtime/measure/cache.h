/* Measurements that earlier runs made. They save time, and they make a repeated run plan from the
 * same figures and so get the same plan. A cache that is missing or damaged is simply not used. */
#ifndef BT_RUNTIME_MEASURE_CACHE_H
#define BT_RUNTIME_MEASURE_CACHE_H

#include "baton/measure.h"
#include "runtime/measure/probe.h"

/* Replaces each reading by this team's earlier one, unless it has clearly changed. */
void bt_reuse_earlier_readings(bt_reading *readings, const baton_team *team,
                               bt_precision precision);

/* Covers all that a profile depends on. */
uint64_t bt_profile_key(const baton_team *team, const baton_model *model,
                        const baton_measure_options *options);

/* `flops` is the reading of the rank that measured the profile. NULL if there is none. */
baton_profile *bt_recall_profile(uint64_t key, double *flops);
void bt_remember_profile(uint64_t key, const baton_profile *profile, double flops);

/* What a run has measured since, beside the profile of that key: a profile, and the rates of the
 * `corrected` cluster's links as multiples of those that were `probed`. */
void bt_remember_correction(uint64_t key, const baton_profile *profile,
                            const baton_cluster *corrected, const baton_cluster *probed);
/* Also corrects the cluster's links. NULL if there is none. */
baton_profile *bt_recall_correction(uint64_t key, baton_cluster *cluster);

#endif
