#include "runtime/program/traffic.h"

#include "base/common.h"

enum { NONE = -1 };

/* Pass `to` must follow pass `from`. A throttle carries nothing: it keeps a sender that no gradient
 * holds back from running far ahead of its receiver, and gives way if the plan needs that. */
typedef struct {
    int from, to, next; /* `next` is the next edge into `to` */
    int tensor;
    bool is_gradient, is_throttle, dropped;
} edge;

/* The passes of one rank's pipeline, numbered program by program. All its ranks build the same. */
typedef struct {
    const bt_layer_placement *placement;
    bt_arena arena;
    const bool *has_rank;
    int ranks, pass_count, micro_batches;
    int *widths;     /* by stage */
    int *first_pass; /* by rank, and one more */
    int *rank_of, *first_edge;
    int *pass_of; /* by stage, the pipeline's micro-batch, and direction */
    edge *edges;
    int edge_count;
    int *order; /* of all passes, each after all that it depends on */
} pass_graph;

static int *pass_slot(const pass_graph *graph, int stage, int micro_batch, bool backward)
{
    return &graph->pass_of[((size_t)stage * graph->micro_batches + micro_batch) * 2 + backward];
}

static int count_passes(const pass_graph *graph, int rank)
{
    return graph->has_rank[rank] ? graph->placement->plan->programs[rank].pass_count : 0;
}

/* For each of the pipeline's micro-batches, how many of them come before it. */
static int *number_micro_batches(pass_graph *graph)
{
    const baton_plan *plan = graph->placement->plan;
    int *numbers = BT_NEW(&graph->arena, int, graph->placement->micro_batches);
    for (int rank = 0; numbers && rank < graph->ranks; rank++)
        for (int i = 0; i < count_passes(graph, rank); i++)
            numbers[plan->programs[rank].passes[i].micro_batch] = 1;
    for (int j = 0; numbers && j < graph->placement->micro_batches; j++)
        if (numbers[j])
            numbers[j] = graph->micro_batches++;
    return numbers;
}

static bool find_pipeline(pass_graph *graph, int rank)
{
    const baton_plan *plan = graph->placement->plan;
    graph->ranks = plan->program_count;
    graph->has_rank = bt_plan_mark_pipeline(plan, rank, &graph->arena);
    graph->widths = BT_NEW(&graph->arena, int, plan->stage_count);
    if (!graph->has_rank || !graph->widths)
        return false;
    for (int s = 0; s < plan->stage_count; s++)
        for (int i = 0; i < plan->stages[s].device_count; i++)
            graph->widths[s] += graph->has_rank[plan->stages[s].devices[i]];
    return true;
}

static bool number_passes(pass_graph *graph)
{
    const baton_plan *plan = graph->placement->plan;
    bt_arena *arena = &graph->arena;
    const int *numbers = number_micro_batches(graph);
    for (int rank = 0; rank < graph->ranks; rank++)
        graph->pass_count += count_passes(graph, rank);
    graph->first_pass = BT_NEW(arena, int, graph->ranks + 1);
    graph->rank_of = BT_NEW(arena, int, graph->pass_count);
    graph->first_edge = BT_NEW(arena, int, graph->pass_count);
    graph->order = BT_NEW(arena, int, graph->pass_count);
    graph->pass_of = BT_NEW(arena, int, (size_t)plan->stage_count * 2 * graph->micro_batches);
    if (!graph->first_pass || !graph->rank_of || !graph->first_edge || !graph->order ||
        !graph->pass_of || !numbers)
        return false;
    for (int rank = 0, id = 0; rank < graph->ranks; graph->first_pass[++rank] = id) {
        for (int i = 0; i < count_passes(graph, rank); i++, id++) {
            bt_pass pass = plan->programs[rank].passes[i];
            graph->rank_of[id] = rank;
            graph->first_edge[id] = NONE;
            if (pass.kind != BT_BACKWARD_WEIGHT)
                *pass_slot(graph, pass.stage, numbers[pass.micro_batch], pass.kind != BT_FORWARD) =
                    id;
        }
    }
    return true;
}

static void add_edge(pass_graph *graph, edge added)
{
    if (graph->rank_of[added.from] == graph->rank_of[added.to])
        return;
    edge *slot = BT_PUSH(&graph->arena, graph->edges, graph->edge_count);
    if (!slot)
        return;
    *slot = added;
    slot->next = graph->first_edge[added.to];
    graph->first_edge[added.to] = graph->edge_count - 1;
}

static void add_hop(pass_graph *graph, int tensor, int from, int to, bool has_gradient)
{
    int micro_batches = graph->micro_batches;
    /* Enough to fill the stages in between twice, counted in messages between two replicas. */
    int64_t lead = (int64_t)2 * (to - from + 1) * graph->widths[from] * graph->widths[to];
    for (int j = 0; j < micro_batches; j++) {
        int receiver = *pass_slot(graph, to, j, false);
        add_edge(graph, (edge){*pass_slot(graph, from, j, false), receiver, .tensor = tensor});
        if (has_gradient)
            add_edge(graph, (edge){*pass_slot(graph, to, j, true), *pass_slot(graph, from, j, true),
                                   .tensor = tensor, .is_gradient = true});
        else if (j + lead < micro_batches)
            add_edge(graph, (edge){receiver, *pass_slot(graph, from, j + (int)lead, false),
                                   .is_throttle = true});
    }
}

/* A tensor travels from each stage that has it to the next stage that reads it. */
static void add_routes(pass_graph *graph, const bt_workload *work)
{
    const bt_layer_placement *placement = graph->placement;
    const baton_model *model = placement->model;
    int *last_stage =
        bt_arena_copy(&graph->arena, placement->stage_of_layer, model->layer_count, sizeof(int));
    for (int stage = 0; last_stage && stage < placement->plan->stage_count; stage++) {
        for (int layer = 0; layer < model->layer_count; layer++) {
            const bt_model_layer *reader = &model->layers[layer];
            if (placement->stage_of_layer[layer] != stage || !work->runs[layer])
                continue;
            for (int i = 0; i < reader->layer.input_count; i++) {
                int tensor = reader->inputs[i], producer = tensor - model->input_count;
                if (producer < 0 || last_stage[producer] == stage)
                    continue;
                add_hop(graph, tensor, last_stage[producer], stage, work->has_gradient[tensor]);
                last_stage[producer] = stage;
            }
        }
    }
}

/* `next` is each rank's first pass that is not yet in the order. */
static bool can_run(pass_graph *graph, const int *next, int pass, bool ignoring_throttles)
{
    for (int e = graph->first_edge[pass]; e != NONE; e = graph->edges[e].next) {
        const edge *in = &graph->edges[e];
        if (in->from >= next[graph->rank_of[in->from]] && !(ignoring_throttles && in->is_throttle))
            return false;
    }
    for (int e = graph->first_edge[pass]; e != NONE; e = graph->edges[e].next) {
        edge *in = &graph->edges[e];
        in->dropped = in->from >= next[graph->rank_of[in->from]];
    }
    return true;
}

static bool sort_passes(pass_graph *graph, int *next)
{
    int sorted = 0;
    for (bool stuck = false; sorted < graph->pass_count;) {
        int before = sorted;
        for (int rank = 0; rank < graph->ranks; rank++)
            while (next[rank] < graph->first_pass[rank + 1] &&
                   can_run(graph, next, next[rank], stuck && sorted == before))
                graph->order[sorted++] = next[rank]++;
        if (stuck && sorted == before)
            return false;
        stuck = sorted == before;
    }
    return true;
}

/* For each pass, how many passes of `rank` must have ended by the time that it has. */
static void count_ancestors(int *ancestors, const pass_graph *graph, int rank)
{
    for (int i = 0; i < graph->pass_count; i++) {
        int pass = graph->order[i], first = graph->first_pass[graph->rank_of[pass]];
        ancestors[pass] = graph->rank_of[pass] == rank ? pass - first + 1
                          : pass > first               ? ancestors[pass - 1]
                                                       : 0;
        for (int e = graph->first_edge[pass]; e != NONE; e = graph->edges[e].next)
            if (!graph->edges[e].dropped)
                ancestors[pass] = BT_MAX(ancestors[pass], ancestors[graph->edges[e].from]);
    }
}

/* For each pass, how many passes of `rank` cannot start before it has. `descendants` starts at 0.
 */
static void count_descendants(int *descendants, const pass_graph *graph, int rank)
{
    for (int i = graph->pass_count - 1; i >= 0; i--) {
        int pass = graph->order[i], end = graph->first_pass[graph->rank_of[pass] + 1];
        if (graph->rank_of[pass] == rank)
            descendants[pass] = end - pass;
        else if (pass + 1 < end)
            descendants[pass] = BT_MAX(descendants[pass], descendants[pass + 1]);
        for (int e = graph->first_edge[pass]; e != NONE; e = graph->edges[e].next)
            if (!graph->edges[e].dropped)
                descendants[graph->edges[e].from] =
                    BT_MAX(descendants[graph->edges[e].from], descendants[pass]);
    }
}

static void list_own(bt_message **out, int *count, pass_graph *graph, int rank, bt_arena *arena)
{
    const bt_program *program = &graph->placement->plan->programs[rank];
    int first = graph->first_pass[rank];
    int *ancestors = BT_NEW(&graph->arena, int, graph->pass_count);
    int *descendants = BT_NEW(&graph->arena, int, graph->pass_count);
    if (!ancestors || !descendants)
        return;
    count_ancestors(ancestors, graph, rank);
    count_descendants(descendants, graph, rank);
    for (int e = 0; e < graph->edge_count; e++) {
        const edge *hop = &graph->edges[e];
        bool sends = graph->rank_of[hop->from] == rank;
        if (hop->is_throttle || (!sends && graph->rank_of[hop->to] != rank))
            continue;
        int place = (sends ? hop->from : hop->to) - first;
        bt_message *message = BT_PUSH(arena, *out, *count);
        if (!message)
            return;
        *message = (bt_message){
            .tensor = hop->tensor,
            .micro_batch = program->passes[place].micro_batch,
            .is_gradient = hop->is_gradient,
            .sends = sends,
            .peer = graph->rank_of[sends ? hop->to : hop->from],
            .number = e,
            .posted_at = sends ? place + 1 : ancestors[hop->from],
            .awaited_at = sends ? program->pass_count - descendants[hop->to] : place,
        };
    }
}

baton_status bt_list_messages(bt_message **out, int *count, const bt_layer_placement *placement,
                              const bt_workload *work, int rank, bt_arena *arena, baton_error *err)
{
    pass_graph graph = {.placement = placement};
    baton_status status = BATON_OK;
    *out = BT_NEW(arena, bt_message, 0);
    *count = 0;
    if (find_pipeline(&graph, rank) && number_passes(&graph)) {
        add_routes(&graph, work);
        int *next = bt_arena_copy(&graph.arena, graph.first_pass, graph.ranks, sizeof(int));
        if (next && sort_passes(&graph, next))
            list_own(out, count, &graph, rank, arena);
        else
            status = bt_fail_input(err, "%s: the programs deadlock on this model",
                                   placement->plan->source);
    }
    if (graph.arena.failed || arena->failed)
        status = bt_fail_memory(err);
    bt_arena_free(&graph.arena);
    return status;
}
