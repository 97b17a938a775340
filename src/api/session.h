/* The state behind a baton_session. */
#ifndef BT_API_SESSION_H
#define BT_API_SESSION_H

#include "baton/session.h"
#include "runtime/optimizer.h"

enum { BT_ROUTINE_KINDS = 16 }; /* each choice of the four switches that a call sets */

struct baton_session {
    bt_arena arena; /* owns the session */
    const baton_model *model;
    baton_team *team, *own_team;
    baton_plan *own_plan;
    bt_engine *engine;
    bt_optimizer *optimizer;                   /* NULL if it only runs forward */
    bt_routine *(*routines)[BT_ROUTINE_KINDS]; /* by method; compiled on first use */
    bool dropout;

    int capacity; /* of `samples` */
    bt_samples samples;
    const float **output_gradients; /* room for any method's */

    int64_t steps; /* taken so far */
    bool has_gradients;
    double grad_norm;
};

#endif
