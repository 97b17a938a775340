/* A run on rank 0 whose steps are computed from true figures, which its own profile gets wrong. */
#ifndef TEST_REPLANNING_MADE_UP_RUN_H
#define TEST_REPLANNING_MADE_UP_RUN_H

#include "runtime/planning/advisor.h"
#include "support/support.h"

enum { RANKS = 2, LENGTH = 16, GLOBAL_BATCH = 16 };

typedef struct {
    bt_run_plan run_plan; /* each rank is a host */
    baton_profile *true_profile;
    baton_cluster *true_cluster;
    double lengths[RANKS];  /* of each rank's samples, as multiples of the usual one */
    double off_core[RANKS]; /* the share of its passes that each rank loses to a neighbour */
    bt_correction *correction;
} made_up_run;

/* A step takes about a second. The true head takes `head_error` times what the profile says. */
made_up_run *start_run(double head_error, int stages);

double true_step(const made_up_run *run, const baton_plan *plan);

/* Hands the correction one step of the current plan. */
void run_step(made_up_run *run);

#endif
