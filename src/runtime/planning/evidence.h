/* When a search is worth its time, and when a better plan is worth a switch. */
#ifndef BT_RUNTIME_PLANNING_EVIDENCE_H
#define BT_RUNTIME_PLANNING_EVIDENCE_H

#include <stdbool.h>

/* Since the last search, which took `search_seconds`, some speed has changed against the others by
 * the factor `change`. */
bool bt_search_pays(double change, double seconds_since, double search_seconds);

/* That another plan is faster, and has been without a break. Starts as {0}. */
typedef struct {
    double strength;
    double lost_seconds; /* by not running it */
    double saving;       /* seconds a step, as last predicted */
} bt_evidence;

typedef struct {
    int steps;
    double step_seconds, other_seconds; /* predicted for the plan that ran, and for the other */
    bool is_known;                      /* the other has run before */
    bool is_explained;                  /* by a neighbour */
} bt_comparison;

void bt_evidence_add(bt_evidence *evidence, bt_comparison comparison);

/* Whether the gain has lasted longer than noise of its size does. */
bool bt_evidence_is_firm(const bt_evidence *evidence);

bool bt_move_pays(const bt_evidence *evidence, double move_seconds, double steps_left);

#endif
