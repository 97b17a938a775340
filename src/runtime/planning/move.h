/* Moving the weights and the optimizer's state from one plan's ranks to another's.
 *
 * An array is a parameter's weights, or one kind of its state. Arrays move one at a time. A rank
 * takes the memory for an array just before it arrives, and gives the old copy's back just after.
 */
#ifndef BT_RUNTIME_PLANNING_MOVE_H
#define BT_RUNTIME_PLANNING_MOVE_H

#include "runtime/optimizer.h"
#include "runtime/shards/shards.h"

typedef struct {
    const baton_team *team;
    const baton_model *model;
    const bt_shards *from, *to; /* any rank's */
    int state_count;
} bt_move;

static inline int bt_move_array_count(const bt_move *move)
{
    return move->model->param_count * (1 + move->state_count);
}

/* What a move asks of one rank, in bytes. */
typedef struct {
    double held;      /* at its end */
    double peak;      /* on the way */
    double received;  /* from other ranks */
    double remote[2]; /* received from other hosts, and sent to them */
} bt_move_load;

/* Finds an order of the arrays in which no rank holds more than its `rooms` bytes of them. False if
 * it finds none, or if memory ran out. Not collective. */
bool bt_move_order(int *order, bt_move_load *loads, const bt_move *move, const double *rooms);

typedef struct {
    bt_engine *engine;
    bt_optimizer *optimizer;
} bt_model_state;

/* Collective. Fills `to`, whose engine is hollow, and leaves `from` fit only to be freed. */
baton_status bt_move_run(bt_model_state to, bt_model_state from, const int *order,
                         baton_error *err);

#endif
