#include "runtime/shards/shards.h"

#include <stdlib.h>

#include "base/common.h"

enum { PARAM_ALIGNMENT = 16 }; /* elements: a cache line */

/* In elements. A bucket is one message, and one thread's unit of work in the optimizer. Larger ones
 * pay latency less often; smaller ones start sooner, share out more evenly, and are still cached
 * when they are sent. Estimates: 1 MiB dwarfs a LAN's latency, and a bucket that is never sent has
 * only threads to balance. */
enum { SHARED_BUCKET = 1 << 18, PRIVATE_BUCKET = 1 << 16 };

enum { ANY_USE = -1 };

typedef struct {
    int rank;
    int use; /* tells a rank's terms apart; ANY_USE joins its first */
} term_key;

typedef struct {
    term_key *terms;
    int term_count, first_layer;
} param_terms;

typedef struct {
    bt_shards *shards;
    const bt_layer_placement *placement;
    int rank;
    bt_arena *arena, scratch;
    param_terms *terms; /* by parameter */
    int *order;         /* of the parameters: those of later layers first */
    int order_count;
} builder;

/* Returns how many terms on the same rank come before it. With replicas that is none, and
 * merge_terms drops the repeats, which would take long to look for here. */
static int add_term(builder *b, param_terms *list, term_key added)
{
    int before = 0;
    for (int i = 0; !b->shards->has_replicas && i < list->term_count; i++) {
        if (list->terms[i].rank == added.rank &&
            (added.use == ANY_USE || list->terms[i].use == added.use))
            return before;
        before += list->terms[i].rank == added.rank;
    }
    term_key *slot = BT_PUSH(&b->scratch, list->terms, list->term_count);
    if (slot)
        *slot = added;
    return before;
}

static void order_params(builder *b)
{
    const baton_model *model = b->placement->model;
    for (int param = 0; param < model->param_count; param++)
        b->terms[param].first_layer = -1;
    for (int layer = 0; layer < model->layer_count; layer++) {
        const bt_layer *entry = &model->layers[layer].layer;
        for (int slot = 0; slot < entry->weight_count; slot++) {
            int param = entry->weights[slot].param;
            if (b->terms[param].first_layer < 0) {
                b->terms[param].first_layer = layer;
                b->order[model->param_count - ++b->order_count] = param;
            }
        }
    }
    b->order += model->param_count - b->order_count;
}

static void add_terms_of_layer(builder *b, int layer, bool is_trained)
{
    const baton_model *model = b->placement->model;
    const bt_model_layer *entry = &model->layers[layer];
    const bt_stage *stage = &b->placement->plan->stages[b->placement->stage_of_layer[layer]];
    for (int slot = 0; slot < entry->layer.weight_count; slot++) {
        int param = entry->layer.weights[slot].param;
        /* A loss adds its weight gradients in F, which schedules interleave with W. */
        int use = is_trained && model->params[param].trainable && !b->shards->has_replicas
                      ? 2 * entry->node + bt_is_loss(&entry->layer)
                      : ANY_USE;
        for (int i = 0; i < stage->device_count; i++) {
            int before = add_term(b, &b->terms[param], (term_key){stage->devices[i], use});
            if (stage->devices[i] == b->rank)
                b->shards->term_of_slot[layer * BT_MAX_WEIGHTS + slot] = before;
        }
    }
}

/* Layers that only other methods run come second and join a term, since one of their own would be
 * zeros to store, send and add. */
static bool list_terms(builder *b)
{
    const baton_model *model = b->placement->model;
    bt_workload training = {0};
    bt_routine_options options = {.method = model->training_method};
    if (options.method >= 0 && !bt_workload_create(&training, model, &options, &b->scratch))
        return false;
    for (int layer = 0; training.runs && layer < model->layer_count; layer++)
        if (training.runs[layer])
            add_terms_of_layer(b, layer, true);
    for (int layer = 0; layer < model->layer_count; layer++)
        if (!training.runs || !training.runs[layer])
            add_terms_of_layer(b, layer, false);
    return true;
}

static int by_rank(const void *a, const void *b)
{
    return ((const term_key *)a)->rank - ((const term_key *)b)->rank;
}

static void merge_terms(param_terms *list)
{
    int kept = 0;
    qsort(list->terms, (size_t)list->term_count, sizeof(term_key), by_rank);
    for (int i = 0; i < list->term_count; i++)
        if (i == 0 || list->terms[i].rank != list->terms[kept - 1].rank)
            list->terms[kept++] = list->terms[i];
    list->term_count = kept;
}

static bool belongs_to(const bt_group *group, const param_terms *list, bool trainable)
{
    bool same = group->trainable == trainable && group->term_count == list->term_count;
    for (int i = 0; same && i < list->term_count; i++)
        same = group->ranks[i] == list->terms[i].rank;
    return same;
}

static bt_group *find_group(builder *b, param_terms *list, bool trainable)
{
    bt_shards *shards = b->shards;
    if (shards->has_replicas)
        merge_terms(list);
    for (int i = shards->group_count - 1; i >= 0; i--)
        if (belongs_to(&shards->groups[i], list, trainable))
            return &shards->groups[i];

    int *ranks = BT_NEW(b->arena, int, list->term_count);
    bt_group *group = ranks ? BT_PUSH(b->arena, shards->groups, shards->group_count) : NULL;
    if (!group)
        return NULL;
    *group = (bt_group){.ranks = ranks, .term_count = list->term_count, .trainable = trainable};
    for (int i = 0; i < list->term_count; i++) {
        ranks[i] = list->terms[i].rank;
        group->own_terms += ranks[i] == b->rank;
    }
    return group;
}

static bool form_groups(builder *b)
{
    bt_shards *shards = b->shards;
    for (int i = 0; i < b->order_count; i++) {
        const bt_param *param = &b->placement->model->params[b->order[i]];
        bt_group *group = find_group(b, &b->terms[b->order[i]], param->trainable);
        if (!group)
            return false;
        shards->params[b->order[i]] = (bt_param_place){.group = (int)(group - shards->groups),
                                                       .at = group->elements,
                                                       .first_term = shards->term_count};
        group->elements += bt_round_up(bt_shape_elements(&param->shape), PARAM_ALIGNMENT);
        shards->term_count += param->trainable ? group->own_terms : 0;
    }
    for (int i = 0; i < shards->group_count; i++) {
        bt_group *group = &shards->groups[i];
        group->weights_at = shards->weight_elements;
        group->gradients_at = shards->gradient_elements;
        shards->weight_elements += group->trainable && group->own_terms ? group->elements : 0;
        shards->gradient_elements += group->trainable ? group->own_terms * group->elements : 0;
    }
    return true;
}

int bt_terms_before(const bt_group *group, int term)
{
    int before = 0;
    for (int i = 0; i < term; i++)
        before += group->ranks[i] == group->ranks[term];
    return before;
}

/* Over how many terms the ownership of a group's buckets rotates. Without replicas the order of the
 * sum is fixed, and only the first two terms can change places without changing its bits. */
static int count_roots(const bt_shards *shards, const bt_group *group)
{
    if (shards->has_replicas)
        return group->term_count;
    return group->term_count == 2 && group->ranks[0] != group->ranks[1] ? 2 : 1;
}

static bt_bucket *start_bucket(builder *b, int group, int64_t at, int root)
{
    bt_shards *shards = b->shards;
    bt_bucket *bucket = BT_PUSH(b->arena, shards->buckets, shards->bucket_count);
    if (bucket)
        *bucket = (bt_bucket){.group = group,
                              .first_span = shards->span_count,
                              .at = at,
                              .root = root,
                              .owner = shards->groups[group].ranks[root]};
    return bucket;
}

static bool cut_group(builder *b, int index)
{
    bt_shards *shards = b->shards;
    const bt_group *group = &shards->groups[index];
    int roots = count_roots(shards, group), started = 0;
    int64_t largest = group->term_count > 1 ? SHARED_BUCKET : PRIVATE_BUCKET;
    int64_t buckets = bt_round_up(bt_ceil_div(group->elements, largest), roots);
    int64_t goal = BT_MAX(bt_ceil_div(group->elements, buckets), (int64_t)BT_SHARD_BLOCK);
    bt_bucket *bucket = NULL;
    for (int i = 0; i < b->order_count; i++) {
        bt_param_place *place = &shards->params[b->order[i]];
        if (place->group != index)
            continue;
        int64_t elements = bt_shape_elements(&b->placement->model->params[b->order[i]].shape);
        place->first_span = shards->span_count;
        for (int64_t first = 0, count; first < elements; first += count) {
            int64_t at = place->at + first;
            if (!bucket || at >= started * goal)
                bucket = start_bucket(b, index, at, (index + started++) % roots);
            bt_param_span *span =
                bucket ? BT_PUSH(b->arena, shards->spans, shards->span_count) : NULL;
            if (!span)
                return false;
            int64_t room = bt_round_up(BT_MAX(started * goal - at, 1), BT_SHARD_BLOCK);
            count = BT_MIN(elements - first, room);
            *span = (bt_param_span){.param = b->order[i], .first = first, .count = count};
            bucket->count = at + count - bucket->at;
            bucket->span_count++;
            place->span_count++;
        }
    }
    return true;
}

static int by_completion(const void *a, const void *b, void *context)
{
    const builder *from = context;
    const bt_bucket *buckets[] = {a, b};
    int layers[2];
    for (int i = 0; i < 2; i++) {
        int last_span = buckets[i]->first_span + buckets[i]->span_count - 1;
        layers[i] = from->terms[from->shards->spans[last_span].param].first_layer;
    }
    return layers[0] != layers[1] ? layers[1] - layers[0]
                                  : buckets[0]->first_span - buckets[1]->first_span;
}

static bool order_buckets(builder *b)
{
    bt_shards *shards = b->shards;
    if (shards->bucket_count)
        qsort_r(shards->buckets, (size_t)shards->bucket_count, sizeof(bt_bucket), by_completion, b);
    shards->owned = BT_NEW(b->arena, int, shards->bucket_count);
    for (int i = 0; shards->owned && i < shards->bucket_count; i++) {
        const bt_bucket *bucket = &shards->buckets[i];
        bool updates = bucket->owner == b->rank && shards->groups[bucket->group].trainable;
        if (updates)
            shards->owned[shards->owned_count++] = i;
        for (int s = bucket->first_span; s < bucket->first_span + bucket->span_count; s++) {
            bt_param_span *span = &shards->spans[s];
            span->bucket = i;
            span->state_at = shards->state_elements;
            shards->state_elements += updates ? bt_round_up(span->count, PARAM_ALIGNMENT) : 0;
        }
    }
    return shards->owned != NULL;
}

bool bt_shards_create(bt_shards *out, const bt_layer_placement *placement, int rank,
                      bt_arena *arena)
{
    const baton_model *model = placement->model;
    *out = (bt_shards){
        .groups = BT_NEW(arena, bt_group, 0),
        .spans = BT_NEW(arena, bt_param_span, 0),
        .params = BT_NEW(arena, bt_param_place, model->param_count),
        .term_of_slot = BT_NEW(arena, int, (size_t)model->layer_count *BT_MAX_WEIGHTS),
    };
    for (int stage = 0; stage < placement->plan->stage_count; stage++)
        out->has_replicas |= placement->plan->stages[stage].device_count > 1;

    builder b = {.shards = out, .placement = placement, .rank = rank, .arena = arena};
    b.terms = BT_NEW(&b.scratch, param_terms, model->param_count);
    b.order = BT_NEW(&b.scratch, int, model->param_count);
    bool fine = out->params && out->term_of_slot && b.terms && b.order;
    if (fine)
        order_params(&b);
    fine = fine && list_terms(&b) && !b.scratch.failed && form_groups(&b);
    for (int group = 0; fine && group < out->group_count; group++)
        fine = cut_group(&b, group);
    fine = fine && order_buckets(&b);
    bt_arena_free(&b.scratch);
    return fine;
}
