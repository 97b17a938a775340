/* Measuring a model's layers and a team's ranks and links, for the planner. */
#ifndef BATON_MEASURE_H
#define BATON_MEASURE_H

#include "baton/cluster.h"
#include "baton/model.h"
#include "baton/profile.h"
#include "baton/team.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t size;
    /* Micro-batch sizes run from 1 up to this. 0 gives 8 for sequence models, else 256. */
    int largest_batch;
    int only_batch;      /* if not 0, the one size to measure */
    int typical_length;  /* time samples of this many positions; 0 for the model's limit */
    int optimizer_state; /* numbers that the optimizer keeps for each weight: 2 as Adam, 1 or 0 */
    bool pairs;          /* for DPO: the profile's batch sizes count pairs of samples */
} baton_measure_options;

BATON_API void baton_measure_options_init(baton_measure_options *options, size_t size);

/* Times each node's passes with this rank's threads. It measures identical nodes once, and holds
 * at most the largest node and 96 MB more. Not collective. `options` may be NULL. */
BATON_API baton_status baton_profile_measure(baton_profile **out, baton_team *team,
                                             const baton_model *model,
                                             const baton_measure_options *options,
                                             baton_error *err);

/* Collective. Describes the team as a cluster with a device for each rank: measured speeds, with
 * rank 0's as 1, usable memory, and measured links. Every rank gets the same cluster. */
BATON_API baton_status baton_cluster_probe(baton_cluster **out, baton_team *team, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
