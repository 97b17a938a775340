/* Every rank works through its legs in one global order, a few at a time. The earliest unfinished
 * leg is therefore open at both its ends, so the flow cannot stall, and sums come out the same
 * however the messages are timed.
 *
 * Legs inside hosts and between them are two phases with an order each, and only the second waits
 * for the first. In one order, an owner would hold up its host's part of later buckets until every
 * host had sent it this one, and the owners would work one after another. */
#include "runtime/shards/flow.h"

#include <omp.h>

#include "base/common.h"
#include "kernels/vector.h"
#include "runtime/shards/wire.h"

/* Buckets under way in each direction and phase. More keep links busier, and each takes a landing
 * buffer. The phases share the bytes, which planning/run_plan.c sets aside. Both are estimates. */
enum { WINDOW = 8, WINDOW_BYTES = 8 << 20 };

/* Gradients take the legs inside hosts first, and weights take them last. */
enum { FIRST_PHASE, SECOND_PHASE, PHASES };

/* One bucket on one edge of its tree. */
typedef struct {
    int bucket, peer; /* there is no message if that is this rank */
    int number;
    int after;           /* how many receives of the first phase must be finished before it */
    bool is_rounded;     /* to 16 bits */
    bool is_invited;     /* it is sent only once its receiver has asked for it */
    void *data;          /* NULL if it passes through a buffer */
    const float *unsent; /* of a send: what is rounded into its buffer; NULL to send in place */
    float *sum; /* of a receive: what the data is added to; NULL to leave it where it lands */
} leg;

/* What a leg has while it is in the window. */
typedef struct {
    bt_transfer transfer, invitation;
    void *buffer;
} window_slot;

typedef struct {
    leg *legs;
    int count, opened, posted, finished;
    window_slot *slots;
    int window;
} queue;

struct bt_flow {
    bt_flow_kind kind;
    const bt_shards *shards;
    baton_team *team;
    float *data;
    bool rounds; /* between hosts */
    queue receives[PHASES], sends[PHASES];
    void **changes; /* by bucket, where its owner sends a rounded change; else NULL */
    float *before;  /* for each thread, the bucket that it updates */
    int64_t largest_changed;
    atomic_int *unreleased; /* by bucket */
    double started_at;
};

/* Terms `first` to `end - 1` of a group. */
typedef struct {
    int first, end;
} term_range;

static int host_of(const bt_flow *flow, const bt_group *group, int term)
{
    return flow->team->members[group->ranks[term]].host;
}

/* With replicas, a host's terms are consecutive. */
static term_range terms_beside(const bt_flow *flow, const bt_group *group, int term)
{
    term_range range = {term, term + 1};
    int host = host_of(flow, group, term);
    while (range.first > 0 && host_of(flow, group, range.first - 1) == host)
        range.first--;
    while (range.end < group->term_count && host_of(flow, group, range.end) == host)
        range.end++;
    return range;
}

/* The term that `term` is added to; the root has itself. Each host but the root's has a leader. */
static int parent_of(const bt_flow *flow, const bt_bucket *bucket, int term)
{
    const bt_group *group = &flow->shards->groups[bucket->group];
    if (!flow->shards->has_replicas ||
        host_of(flow, group, term) == host_of(flow, group, bucket->root))
        return bucket->root;
    term_range host = terms_beside(flow, group, term);
    int leader = host.first + bucket->root % (host.end - host.first);
    return term == leader ? bucket->root : leader;
}

static float *locate(const bt_flow *flow, const bt_bucket *bucket, int term)
{
    const bt_group *group = &flow->shards->groups[bucket->group];
    if (flow->kind == BT_FLOW_GATHER)
        return flow->data + group->weights_at + bucket->at;
    return flow->data + group->gradients_at + bt_terms_before(group, term) * group->elements +
           bucket->at;
}

/* Hosts take a change one after another, so it is kept for the whole gather. */
static void *change_of(bt_flow *flow, int index, bt_arena *arena)
{
    int64_t count = flow->shards->buckets[index].count;
    if (!flow->changes[index])
        flow->changes[index] = bt_arena_alloc(arena, 1, bt_wire_bytes(count));
    flow->largest_changed = BT_MAX(flow->largest_changed, count);
    return flow->changes[index];
}

static size_t bytes_of(const bt_flow *flow, const leg *moved)
{
    int64_t count = flow->shards->buckets[moved->bucket].count;
    return moved->is_rounded ? bt_wire_bytes(count) : (size_t)count * sizeof(float);
}

/* How a group lies on the hosts. */
typedef struct {
    int hosts;
    term_range near; /* all that this rank meets in the buckets of other owners */
} group_layout;

static group_layout lay_out(const bt_flow *flow, const bt_group *group)
{
    group_layout layout = {1, {0, group->term_count}};
    for (int term = 0; flow->shards->has_replicas && term < group->term_count; term++) {
        layout.hosts += term > 0 && host_of(flow, group, term) != host_of(flow, group, term - 1);
        if (group->ranks[term] == flow->team->rank)
            layout.near = terms_beside(flow, group, term);
    }
    return layout;
}

static void add_leg(bt_flow *flow, int index, int from, int to, int hosts, bt_arena *arena)
{
    const bt_bucket *bucket = &flow->shards->buckets[index];
    const bt_group *group = &flow->shards->groups[bucket->group];
    bool reduces = flow->kind == BT_FLOW_REDUCE, sends = group->ranks[to] != flow->team->rank;
    bool crosses =
        flow->shards->has_replicas && host_of(flow, group, from) != host_of(flow, group, to);
    int phase = crosses == reduces ? SECOND_PHASE : FIRST_PHASE;
    queue *list = sends ? &flow->sends[phase] : &flow->receives[phase];
    const queue *first = &flow->receives[FIRST_PHASE];
    bool has_received = first->count && first->legs[first->count - 1].bucket == index;
    leg *added = BT_PUSH(arena, list->legs, list->count);
    if (!added)
        return;
    added->bucket = index;
    added->peer = group->ranks[sends ? to : from];
    added->after = has_received && phase == SECOND_PHASE ? first->count : 0;
    added->is_rounded = flow->rounds && crosses;
    /* MPI keeps what comes over the network before its turn, and every host may send at once. */
    added->is_invited = crosses && (size_t)(hosts - 1) * bytes_of(flow, added) > WINDOW_BYTES;
    added->sum = !sends && (reduces || added->is_rounded) ? locate(flow, bucket, to) : NULL;
    if (!added->is_rounded && (group->ranks[from] == flow->team->rank || !reduces))
        added->data = locate(flow, bucket, sends || reduces ? from : to);
    else if (sends && reduces)
        added->unsent = locate(flow, bucket, from);
    else if (sends)
        added->data = change_of(flow, index, arena);
}

static void add_legs(bt_flow *flow, int index, group_layout layout, bt_arena *arena)
{
    const bt_bucket *bucket = &flow->shards->buckets[index];
    const bt_group *group = &flow->shards->groups[bucket->group];
    bool reduces = flow->kind == BT_FLOW_REDUCE;
    term_range terms =
        bucket->owner == flow->team->rank ? (term_range){0, group->term_count} : layout.near;
    for (int phase = 0; phase < PHASES; phase++) {
        for (int term = terms.first; term < terms.end; term++) {
            int parent = parent_of(flow, bucket, term);
            bool crosses = flow->shards->has_replicas &&
                           host_of(flow, group, term) != host_of(flow, group, parent);
            if (term == parent || (crosses == reduces) != phase ||
                (group->ranks[term] != flow->team->rank &&
                 group->ranks[parent] != flow->team->rank))
                continue;
            if (reduces)
                add_leg(flow, index, term, parent, layout.hosts, arena);
            else if (bt_terms_before(group, term) == 0)
                add_leg(flow, index, parent, term, layout.hosts, arena);
        }
    }
}

/* What is added after it lands, or rounded before it leaves, passes through a buffer. */
static size_t buffer_bytes(const bt_flow *flow, const queue *list)
{
    size_t largest = 0;
    for (int i = 0; i < list->count; i++)
        if (!list->legs[i].data)
            largest = BT_MAX(largest, bytes_of(flow, &list->legs[i]));
    return largest;
}

static void make_windows(const bt_flow *flow, queue lists[PHASES], bt_arena *arena)
{
    size_t bytes[] = {buffer_bytes(flow, &lists[FIRST_PHASE]),
                      buffer_bytes(flow, &lists[SECOND_PHASE])};
    int64_t both = (int64_t)(bytes[FIRST_PHASE] + bytes[SECOND_PHASE]);
    int window = (int)BT_MIN(bt_ceil_div(WINDOW_BYTES, BT_MAX(both, 1)), WINDOW);
    for (int phase = 0; phase < PHASES; phase++) {
        queue *list = &lists[phase];
        list->window = BT_MIN(window, list->count);
        list->slots = BT_NEW(arena, window_slot, list->window);
        for (int i = 0; list->slots && i < list->window; i++)
            list->slots[i].buffer = bt_arena_alloc(arena, 1, bytes[phase]);
    }
}

/* Both ends list the legs between them in the same order, so they count to the same numbers. All
 * the legs between two ranks are of one phase. */
static void number_legs(const bt_flow *flow, queue lists[PHASES], bt_arena *scratch)
{
    int *legs_with = BT_NEW(scratch, int, flow->team->size);
    for (queue *list = lists; legs_with && list < lists + PHASES; list++)
        for (int i = 0; i < list->count; i++)
            list->legs[i].number = legs_with[list->legs[i].peer]++;
}

static bool list_legs(bt_flow *flow, bt_arena *arena)
{
    const bt_shards *shards = flow->shards;
    bt_arena scratch = {0};
    group_layout *layouts = BT_NEW(&scratch, group_layout, shards->group_count);
    for (int i = 0; layouts && i < shards->group_count; i++)
        layouts[i] = lay_out(flow, &shards->groups[i]);
    for (int i = 0; layouts && i < shards->bucket_count; i++) {
        int group = shards->buckets[i].group;
        if (shards->groups[group].trainable && shards->groups[group].own_terms)
            add_legs(flow, i, layouts[group], arena);
    }
    number_legs(flow, flow->receives, &scratch);
    number_legs(flow, flow->sends, &scratch);
    bool fine = !scratch.failed;
    bt_arena_free(&scratch);
    return fine;
}

bt_flow *bt_flow_create(bt_flow_kind kind, const bt_shards *shards, baton_team *team, float *data,
                        bt_precision precision, bt_arena *arena)
{
    bt_flow *flow = BT_NEW(arena, bt_flow, 1);
    if (!flow)
        return NULL;
    *flow = (bt_flow){.kind = kind,
                      .shards = shards,
                      .team = team,
                      .data = data,
                      .rounds = precision == BT_PRECISION_MIXED && shards->has_replicas};
    flow->changes = BT_NEW(arena, void *, shards->bucket_count);
    flow->unreleased = BT_NEW(arena, atomic_int, shards->bucket_count);
    if (!flow->changes || !list_legs(flow, arena))
        return NULL;
    make_windows(flow, flow->receives, arena);
    make_windows(flow, flow->sends, arena);
    flow->before =
        BT_NEW(arena, float, flow->largest_changed * team->members[team->rank].share.threads);
    return arena->failed ? NULL : flow;
}

static window_slot *slot_of(const queue *list, int index)
{
    return &list->slots[index % list->window];
}

static void post(const bt_flow *flow, bt_transfer *transfer, bool is_needed)
{
    transfer->channel = flow->kind == BT_FLOW_REDUCE ? BT_CHANNEL_GRADIENT : BT_CHANNEL_WEIGHT;
    if (is_needed)
        bt_transport_post(flow->team->transport, transfer);
    else
        transfer->done = true;
}

/* Takes the next leg into the window. Its invitation runs against it, under an odd number. */
static bool open_next(const bt_flow *flow, queue *list, bool sends)
{
    if (list->opened == list->count || list->opened - list->finished == list->window)
        return false;
    const leg *next = &list->legs[list->opened];
    bt_transfer *invitation = &slot_of(list, list->opened++)->invitation;
    invitation->sends = !sends;
    invitation->peer = next->peer;
    invitation->number = 2 * next->number + 1;
    invitation->data = invitation; /* it is empty */
    post(flow, invitation, next->is_invited);
    return true;
}

static void post_next(bt_flow *flow, queue *list, bool sends)
{
    const leg *next = &list->legs[list->posted];
    window_slot *slot = slot_of(list, list->posted++);
    bt_transfer *transfer = &slot->transfer;
    transfer->sends = sends;
    transfer->peer = next->peer;
    transfer->number = 2 * next->number;
    transfer->data = next->data ? next->data : slot->buffer;
    transfer->bytes = bytes_of(flow, next);
    if (next->unsent)
        bt_wire_encode(transfer->data, next->unsent, flow->shards->buckets[next->bucket].count);
    post(flow, transfer, next->peer != flow->team->rank);
    if (sends && flow->started_at == 0)
        flow->started_at = transfer->posted_at;
}

static bool is_ready(const bt_flow *flow, const leg *next)
{
    return !flow->unreleased[next->bucket] && next->after <= flow->receives[FIRST_PHASE].finished;
}

/* These two answer like a task. */
static int advance_receives(bt_flow *flow, queue *list)
{
    for (; list->finished < list->count; list->finished++) {
        while (open_next(flow, list, false))
            post_next(flow, list, false);
        const leg *next = &list->legs[list->finished];
        const window_slot *slot = slot_of(list, list->finished);
        if (!slot->transfer.done || !slot->invitation.done)
            return next->peer;
        if (!is_ready(flow, next))
            return BT_TASK_WAITS_HERE;
        int64_t count = flow->shards->buckets[next->bucket].count;
        if (next->is_rounded)
            bt_wire_add(next->sum, slot->transfer.data, count);
        else if (next->sum)
            bt_vector_add(next->sum, next->sum, slot->transfer.data, count);
    }
    return BT_TASK_FINISHED;
}

static int advance_sends(bt_flow *flow, queue *list)
{
    while (list->finished < list->posted && slot_of(list, list->finished)->transfer.done)
        list->finished++;
    while (open_next(flow, list, true))
        continue;
    while (list->posted < list->opened && slot_of(list, list->posted)->invitation.done &&
           is_ready(flow, &list->legs[list->posted]))
        post_next(flow, list, true);
    if (list->finished == list->count)
        return BT_TASK_FINISHED;
    bool waits_for_peer =
        list->finished < list->posted || !slot_of(list, list->finished)->invitation.done;
    return waits_for_peer ? list->legs[list->finished].peer : BT_TASK_WAITS_HERE;
}

/* The first peer that is waited for; and it is finished only if both are. */
static int combine(int state, int other)
{
    return state >= 0 || other == BT_TASK_FINISHED ? state : other;
}

static int advance(void *context)
{
    bt_flow *flow = context;
    int state = BT_TASK_FINISHED;
    for (int phase = 0; phase < PHASES; phase++)
        state = combine(state, advance_receives(flow, &flow->receives[phase]));
    for (int phase = 0; phase < PHASES; phase++)
        state = combine(state, advance_sends(flow, &flow->sends[phase]));
    return state;
}

static void rewind_queue(queue *list)
{
    list->opened = list->posted = list->finished = 0;
}

void bt_flow_begin(bt_flow *flow)
{
    const bt_shards *shards = flow->shards;
    for (int i = 0; i < shards->bucket_count; i++) {
        const bt_bucket *bucket = &shards->buckets[i];
        int needed = flow->kind == BT_FLOW_GATHER
                         ? bucket->owner == flow->team->rank
                         : bucket->span_count * shards->groups[bucket->group].own_terms;
        atomic_store_explicit(&flow->unreleased[i], needed, memory_order_relaxed);
    }
    for (int phase = 0; phase < PHASES; phase++) {
        rewind_queue(&flow->receives[phase]);
        rewind_queue(&flow->sends[phase]);
    }
    flow->started_at = 0;
    bt_transport_begin_task(flow->team->transport, advance, flow);
}

static float *weights_before(const bt_flow *flow)
{
    return flow->before + omp_get_thread_num() * flow->largest_changed;
}

void bt_flow_before_update(bt_flow *flow, int bucket)
{
    const bt_bucket *own = &flow->shards->buckets[bucket];
    if (flow->changes[bucket])
        memcpy(weights_before(flow), locate(flow, own, own->root),
               (size_t)own->count * sizeof(float));
}

void bt_flow_release(bt_flow *flow, int bucket)
{
    const bt_bucket *own = &flow->shards->buckets[bucket];
    if (flow->changes[bucket])
        bt_wire_encode_change(flow->changes[bucket], locate(flow, own, own->root),
                              weights_before(flow), own->count);
    flow->unreleased[bucket]--;
}

baton_status bt_flow_finish(bt_flow *flow, baton_error *err)
{
    return bt_transport_finish_task(
        flow->team->transport,
        flow->kind == BT_FLOW_REDUCE ? "exchange gradients" : "exchange new weights", err);
}

double bt_flow_started_at(const bt_flow *flow)
{
    return flow->started_at;
}
