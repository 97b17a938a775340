#include "runtime/planning/move.h"

#include <stdlib.h>

#include "base/common.h"
#include "model/weights/frozen.h"
#include "runtime/engine_state.h"

enum { WEIGHTS = -1 }; /* in place of the index of a state */

/* Messages under way at once. More keep links busier, but MPI may have to hold them all for a rank
 * that is late. */
enum { WINDOW = 2 };

typedef struct {
    int param, state;
} array;

/* Bytes that go from one rank to another, or to the same one. */
typedef struct {
    int from, to;
    int64_t from_at, to_at, bytes; /* within the weights, or the rank's whole state of that kind */
} piece;

typedef void piece_visitor(void *context, const piece *piece);

static array array_at(const bt_move *move, int index)
{
    return (array){index / (1 + move->state_count), index % (1 + move->state_count) - 1};
}

static const bt_group *holders_in(const bt_shards *shards, int param)
{
    return &shards->groups[shards->params[param].group];
}

static int64_t weight_bytes(const bt_move *move, int param)
{
    return bt_param_bytes(&move->model->params[param],
                          bt_form_in_training(&move->model->params[param]));
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The rank itself, or else a holder on its host, or else any. They take turns. */
static int nearest_holder(const bt_move *move, int param, int rank)
{
    const bt_group *group = holders_in(move->from, param);
    const bt_member *members = move->team->members;
    int nearest = -1;
    /* Replicas are many, and in order. */
    if (move->from->has_replicas &&
        bsearch(&rank, group->ranks, (size_t)group->term_count, sizeof rank, ascending))
        return rank;
    for (int i = 0; i < group->term_count; i++) {
        int holder = group->ranks[(param + rank + i) % group->term_count];
        if (holder == rank)
            return rank;
        if (nearest < 0 || (members[holder].host == members[rank].host &&
                            members[nearest].host != members[rank].host))
            nearest = holder;
    }
    return nearest;
}

static void visit_weights(const bt_move *move, int param, piece_visitor *visit, void *context)
{
    const bt_group *group = holders_in(move->to, param);
    for (int term = 0; term < group->term_count; term++)
        if (move->to->has_replicas || bt_terms_before(group, term) == 0)
            visit(context, &(piece){nearest_holder(move, param, group->ranks[term]),
                                    group->ranks[term], .bytes = weight_bytes(move, param)});
}

static void visit_state(const bt_move *move, int param, piece_visitor *visit, void *context)
{
    const bt_param_place *place = &move->from->params[param];
    const bt_param_span *from = &move->from->spans[place->first_span],
                        *end = from + place->span_count,
                        *to = &move->to->spans[move->to->params[param].first_span];
    for (int64_t at = 0; from < end;) {
        int64_t next = BT_MIN(from->first + from->count, to->first + to->count);
        visit(context,
              &(piece){move->from->buckets[from->bucket].owner, move->to->buckets[to->bucket].owner,
                       (from->state_at + at - from->first) * BT_ELEMENT_BYTES,
                       (to->state_at + at - to->first) * BT_ELEMENT_BYTES,
                       (next - at) * BT_ELEMENT_BYTES});
        at = next;
        from += at == from->first + from->count;
        to += at == to->first + to->count;
    }
}

/* Every rank meets the pieces in the same order. A place in a state means something only to the
 * rank whose shards these are. */
static void visit_pieces(const bt_move *move, array moved, piece_visitor *visit, void *context)
{
    if (moved.state == WEIGHTS)
        visit_weights(move, moved.param, visit, context);
    else if (move->model->params[moved.param].trainable)
        visit_state(move, moved.param, visit, context);
}

/* One array's bytes on each rank, before and after. */
typedef struct {
    const bt_move *move;
    double *before, *after;
} footprint;

static void add_to_footprint(void *context, const piece *moved)
{
    footprint *f = context;
    f->before[moved->from] += (double)moved->bytes;
    f->after[moved->to] += (double)moved->bytes;
}

static void find_footprint(footprint *f, int index)
{
    array moved = array_at(f->move, index);
    const bt_group *holders = holders_in(f->move->from, moved.param);
    for (int rank = 0; rank < f->move->team->size; rank++)
        f->before[rank] = f->after[rank] = 0;
    visit_pieces(f->move, moved, add_to_footprint, f);
    for (int term = 0; moved.state == WEIGHTS && term < holders->term_count; term++)
        f->before[holders->ranks[term]] = (double)weight_bytes(f->move, moved.param);
}

static bool take_if_it_fits(bt_move_load *loads, const footprint *f, const double *rooms)
{
    int ranks = f->move->team->size;
    for (int rank = 0; rank < ranks; rank++)
        if (f->after[rank] > 0 && loads[rank].held + f->after[rank] > rooms[rank])
            return false;
    for (int rank = 0; rank < ranks; rank++) {
        loads[rank].peak = bt_max(loads[rank].peak, loads[rank].held + f->after[rank]);
        loads[rank].held += f->after[rank] - f->before[rank];
    }
    return true;
}

typedef struct {
    const bt_member *members;
    bt_move_load *loads;
} traffic;

static void add_to_traffic(void *context, const piece *moved)
{
    const traffic *t = context;
    double bytes = moved->from == moved->to ? 0 : (double)moved->bytes;
    t->loads[moved->to].received += bytes;
    if (t->members[moved->from].host == t->members[moved->to].host)
        return;
    t->loads[moved->to].remote[false] += bytes;
    t->loads[moved->from].remote[true] += bytes;
}

bool bt_move_order(int *order, bt_move_load *loads, const bt_move *move, const double *rooms)
{
    bt_arena arena = {0};
    int ranks = move->team->size, count = bt_move_array_count(move), placed = 0;
    footprint f = {move, BT_NEW(&arena, double, ranks), BT_NEW(&arena, double, ranks)};
    memset(loads, 0, (size_t)ranks * sizeof *loads);
    for (int i = 0; !arena.failed && i < count; i++) {
        order[i] = i;
        visit_pieces(move, array_at(move, i), add_to_traffic,
                     &(traffic){move->team->members, loads});
        find_footprint(&f, i);
        for (int rank = 0; rank < ranks; rank++)
            loads[rank].peak = loads[rank].held += f.before[rank];
    }
    /* An array that does not fit yet waits for others to make room. */
    for (int before = -1; !arena.failed && placed > before;) {
        before = placed;
        for (int i = placed; i < count; i++) {
            find_footprint(&f, order[i]);
            if (take_if_it_fits(loads, &f, rooms)) {
                BT_SWAP(order[placed], order[i]);
                placed++;
            }
        }
    }
    bt_arena_free(&arena);
    return placed == count;
}

typedef struct {
    baton_team *team;
    char *from, *to; /* this rank's part of the array that is moving */
    bt_transfer transfers[WINDOW];
    int64_t posted, finished;
    int number;
    baton_status status;
    baton_error *err;
} mover;

/* All ranks go through the pieces in one order, so the earliest is open at both its ends. */
static void finish_until(mover *m, int64_t count)
{
    for (; m->status == BATON_OK && m->finished < count; m->finished++)
        m->status = bt_transport_wait(m->team->transport, &m->transfers[m->finished % WINDOW],
                                      "move weights to a new plan", m->err);
}

static void move_piece(void *context, const piece *moved)
{
    mover *m = context;
    bool sends = moved->from == m->team->rank, receives = moved->to == m->team->rank;
    size_t bytes = (size_t)moved->bytes;
    m->number = (m->number + 1) % INT32_MAX;
    if (receives)
        bt_pages_touch(m->to + moved->to_at, bytes);
    if (sends && receives)
        memcpy(m->to + moved->to_at, m->from + moved->from_at, bytes);
    if (sends == receives)
        return;
    finish_until(m, m->posted + 1 - WINDOW);
    if (m->status != BATON_OK)
        return;
    bt_transfer *transfer = &m->transfers[m->posted++ % WINDOW];
    *transfer = (bt_transfer){.sends = sends,
                              .peer = sends ? moved->to : moved->from,
                              .channel = BT_CHANNEL_MOVE,
                              .number = m->number,
                              .data = sends ? m->from + moved->from_at : m->to + moved->to_at,
                              .bytes = bytes};
    bt_transport_post(m->team->transport, transfer);
}

static void release_piece(void *context, const piece *moved)
{
    const mover *m = context;
    if (moved->from == m->team->rank)
        bt_pages_release(m->from + moved->from_at, (size_t)moved->bytes);
}

static char *locate(bt_model_state side, array moved)
{
    return moved.state == WEIGHTS
               ? bt_engine_local(side.engine, moved.param, BT_WEIGHTS)
               : (void *)bt_optimizer_state_at(side.optimizer, moved.state).values;
}

baton_status bt_move_run(bt_model_state to, bt_model_state from, const int *order, baton_error *err)
{
    bt_move move = {from.engine->team, from.engine->model, &from.engine->shards, &to.engine->shards,
                    0};
    while (bt_optimizer_state_at(from.optimizer, move.state_count).name)
        move.state_count++;
    mover m = {.team = from.engine->team, .err = err};
    for (int i = 0; m.status == BATON_OK && i < bt_move_array_count(&move); i++) {
        array moved = array_at(&move, order[i]);
        m.from = locate(from, moved);
        m.to = locate(to, moved);
        visit_pieces(&move, moved, move_piece, &m);
        finish_until(&m, m.posted);
        if (moved.state != WEIGHTS)
            visit_pieces(&move, moved, release_piece, &m);
        else if (m.from)
            bt_pages_release(m.from, (size_t)weight_bytes(&move, moved.param));
        bt_transport_poll(m.team->transport);
    }
    if (bt_optimizer_update_counts(to.optimizer))
        memcpy(bt_optimizer_update_counts(to.optimizer), bt_optimizer_update_counts(from.optimizer),
               (size_t)move.model->param_count * sizeof(int64_t));
    return m.status;
}
