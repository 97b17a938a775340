/* Watches a run's corrected figures on rank 0, searches when they change, and proposes a switch
 * when one pays. Nothing here is collective. */
#ifndef BT_RUNTIME_PLANNING_ADVISOR_H
#define BT_RUNTIME_PLANNING_ADVISOR_H

#include "runtime/planning/correction.h"
#include "runtime/planning/proposal.h"

typedef struct bt_advisor bt_advisor;

/* Borrows both. `current` is the run's plan, whichever that is by then. NULL if memory ran out. */
bt_advisor *bt_advisor_create(const bt_run_plan *current, const bt_correction *correction);
void bt_advisor_free(bt_advisor *advisor);

/* After the correction has taken in so many steps. Returns whether it has filled `*out`. */
bool bt_advise(bt_proposal *out, bt_advisor *advisor, int steps, int64_t steps_left);

/* After a proposal. One that was not taken is not made again until the figures change. */
void bt_advisor_start_over(bt_advisor *advisor, bool was_taken);

/* Says in a sentence, without its full stop, who is slow or fast again since the current plan was
 * made. */
void bt_describe_cause(char *out, size_t size, const bt_advisor *advisor);

#endif
