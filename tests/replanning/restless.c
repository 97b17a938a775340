/* Linked into `baton-restless`, which is baton but for its advice: it switches to a random plan
 * every $RESTLESS_STEPS steps (2 to 10; 3 by default), whatever that gains. The plans have replicas
 * unless $RESTLESS_STRAIGHT is set. */
#include <stdlib.h>

#include "runtime/planning/advisor.h"
#include "runtime/random_plan.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names */
bt_advisor *__real_bt_advisor_create(const bt_run_plan *current, const bt_correction *correction);
bt_advisor *__wrap_bt_advisor_create(const bt_run_plan *current, const bt_correction *correction);
bool __wrap_bt_advise(bt_proposal *out, bt_advisor *advisor, int steps, int64_t steps_left);

static const bt_run_plan *run_plan;

bt_advisor *__wrap_bt_advisor_create(const bt_run_plan *current, const bt_correction *correction)
{
    run_plan = current;
    return __real_bt_advisor_create(current, correction);
}

static bool propose(bt_proposal *out, uint64_t seed)
{
    baton_plan *plan;
    bool fits = make_random_plan(&plan, run_plan->profile, run_plan->setting.team->size,
                                 run_plan->plan->global_batch, run_plan->plan->micro_batch,
                                 !getenv("RESTLESS_STRAIGHT"), seed, NULL) == BATON_OK;
    if (fits)
        plan->options.optimizer_scale = run_plan->plan->options.optimizer_scale;
    fits = fits &&
           bt_propose(out, run_plan, plan, run_plan->profile, run_plan->cluster, NULL) == BATON_OK;
    if (!fits)
        bt_proposal_free(out);
    baton_plan_free(plan);
    return fits;
}

bool __wrap_bt_advise(bt_proposal *out, bt_advisor *advisor, int steps, int64_t steps_left)
{
    enum { TRIES = 200 };
    static long age = 1; /* a plan's first step brings no call */
    (void)advisor;
    age += steps;
    if (age < strtol(getenv("RESTLESS_STEPS") ?: "3", NULL, 10))
        return false;
    age = 1;
    for (int i = 0; i < TRIES; i++)
        if (propose(out, (uint64_t)steps_left * TRIES + (uint64_t)i))
            return true;
    return false;
}
/* NOLINTEND(bugprone-reserved-identifier) */
