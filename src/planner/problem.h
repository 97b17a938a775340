/* A planning problem, and the model as a chain that stages are cut from. */
#ifndef BT_PLANNER_PROBLEM_H
#define BT_PLANNER_PROBLEM_H

#include "cluster/cluster.h"
#include "plan/plan.h"

typedef struct {
    const baton_profile *profile;
    const baton_cluster *cluster;
    baton_plan_options options; /* with the optimizer scale filled in */
    double top_speed;
    bool limited_memory; /* on some device */
} bt_problem;

/* Checks the batch sizes and costs in `options`. Borrows everything. */
baton_status bt_problem_init(bt_problem *out, const baton_profile *profile,
                             const baton_cluster *cluster, const baton_plan_options *options,
                             baton_error *err);

/* No int has more divisors. */
enum { BT_MAX_BATCH_CHOICES = 1600 };

/* The micro-batch sizes that the options allow, ascending. Returns their number, at least 1. */
int bt_problem_micro_batches(int sizes[BT_MAX_BATCH_CHOICES], const bt_problem *problem);

/* The step of the fastest device alone, at its best micro-batch size, were memory unlimited. */
double bt_one_device_seconds(const bt_problem *problem);

/* No plan of the problem, with any stages, placement and schedule, has a shorter step. */
baton_status bt_lower_bound(double *out, const bt_problem *problem, baton_error *err);

/* Sums over a run of nodes, for one micro-batch. */
typedef struct {
    double forward, input, weight; /* seconds */
    double saved, deferred;        /* bytes */
    double trainable, frozen;      /* bytes, without ties */
} bt_sums;

/* One leg of a tensor's route: from its maker or a reader to the next reader, by position. */
typedef struct {
    int from, to;
    double bytes;
    bool has_gradient;
} bt_hop;

/* The nodes other than inputs in one topological order, at one micro-batch size. Cut p lies
 * before position p, and arrays over cuts have `length + 1` entries. */
typedef struct {
    const bt_problem *problem;
    int micro_batch, micro_batches;
    int length;
    const int *nodes;
    int *position; /* of each of the profile's nodes; -1 for an input */
    bt_sums *before;
    double *workspace; /* by position; NULL if no node has any */
    bt_hop *hops;      /* ordered by `to` */
    int *first_hop;    /* the first whose `to` is at or after a cut */
    int *reach;        /* the cut after the last position that reads across a cut */
    double *crossing;  /* bytes that go forward over a cut */
    int *trained;      /* the positions that have trainable weights of their own */
    int *trained_before;
} bt_chain;

/* Borrows `nodes`. NULL if the arena ran out of memory. */
bt_chain *bt_chain_create(bt_arena *arena, const bt_problem *problem, const int *nodes, int length,
                          int micro_batch);

static inline bt_sums bt_chain_sums(const bt_chain *chain, int begin, int end)
{
    const bt_sums *a = &chain->before[begin], *b = &chain->before[end];
    return (bt_sums){b->forward - a->forward,   b->input - a->input,
                     b->weight - a->weight,     b->saved - a->saved,
                     b->deferred - a->deferred, b->trainable - a->trainable,
                     b->frozen - a->frozen};
}

/* The seconds of all three passes before a cut. */
static inline double bt_chain_work(const bt_chain *chain, int cut)
{
    return chain->before[cut].forward + chain->before[cut].input + chain->before[cut].weight;
}

/* What a device keeps for `bytes` of trainable weights that `holders` devices have. */
static inline double bt_state_bytes(const bt_problem *problem, double bytes, int holders)
{
    double scale = problem->options.optimizer_scale;
    return bytes * (problem->profile->native && scale > 2 ? 2 + (scale - 2) / holders : scale);
}

/* The nodes other than inputs, in the profile's order. NULL if the arena ran out of memory. */
int *bt_profile_order(bt_arena *arena, const baton_profile *profile, int *length);

#endif
