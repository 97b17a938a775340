/* Seeded plans that no planner would choose, but that the runtime has to run. */
#ifndef TEST_RUNTIME_RANDOM_PLAN_H
#define TEST_RUNTIME_RANDOM_PLAN_H

#include "plan/plan.h"

/* A number below `limit`, and the next state. */
int draw(uint64_t *state, int limit);

/* Random cuts, placement, recomputation and programs, with replicas only if asked for. */
baton_status make_random_plan(baton_plan **out, const baton_profile *profile, int ranks,
                              int global_batch, int micro_batch, bool replicas, uint64_t seed,
                              baton_error *err);

#endif
