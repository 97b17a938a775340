/* On a shared machine, the larger a swing in speed, the sooner it is over or else is real. So both
 * rules weigh a change by its cube. docs/replanning.md has the waits that result. */
#include "runtime/planning/evidence.h"

/* Smaller changes and gains are within the cost model's error. */
#define LEAST_CHANGE 0.1
#define LEAST_GAIN 0.05
/* A rank at half speed is worth a tenth of the time in searches, and one that is 25% slower 0.15%.
 */
#define SEARCH_SHARE 0.1
/* Seconds times the cube of the gain. A lower limit reacts sooner, and chases more noise: a core of
 * a virtual machine can be 1.8 times slower than its twin for a minute, which gives 2. */
#define FIRM 3
/* Going back to a plan that has run is a smaller risk, and a neighbour's work is no noise. */
#define KNOWN_WEIGHT 100
#define EXPLAINED_WEIGHT 10
/* The gain may end early, and the move take longer than predicted. */
#define MOVE_MARGIN 2

static double cube(double x)
{
    return x * x * x;
}

bool bt_search_pays(double change, double seconds_since, double search_seconds)
{
    return change - 1 > LEAST_CHANGE &&
           SEARCH_SHARE * cube(change - 1) * seconds_since >= search_seconds;
}

void bt_evidence_add(bt_evidence *evidence, bt_comparison comparison)
{
    double gain = comparison.step_seconds / comparison.other_seconds - 1;
    if (!(gain >= LEAST_GAIN)) {
        *evidence = (bt_evidence){0};
        return;
    }
    evidence->saving = comparison.step_seconds - comparison.other_seconds;
    evidence->lost_seconds += comparison.steps * evidence->saving;
    double weight = comparison.is_known       ? KNOWN_WEIGHT
                    : comparison.is_explained ? EXPLAINED_WEIGHT
                                              : 1;
    evidence->strength += comparison.steps * comparison.step_seconds * cube(gain) * weight;
}

bool bt_evidence_is_firm(const bt_evidence *evidence)
{
    return evidence->strength >= FIRM;
}

/* Having lost as much as the move costs, a run pays at most double for a neighbour that leaves. */
bool bt_move_pays(const bt_evidence *evidence, double move_seconds, double steps_left)
{
    return evidence->lost_seconds >= move_seconds &&
           evidence->saving * steps_left > MOVE_MARGIN * move_seconds;
}
