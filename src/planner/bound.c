/* A lower bound on the step of every plan of a problem. Each argument here holds for any stages,
 * placement, dealing and order, because it uses only the graph's own dependencies. */
#include <stdlib.h>

#include "base/common.h"
#include "planner/pipeline.h"

/* One pass of one node, for all micro-batches. */
typedef struct {
    double head;    /* none can begin earlier, in seconds at speed 1 */
    double seconds; /* of one */
    double tail;    /* what must follow the last */
} task;

typedef struct {
    const bt_problem *problem;
    double batches;
    task *tasks; /* BT_PHASES for each node */
    struct release *releases;
    double *fastest;       /* the summed speeds of the k fastest devices */
    double host_speed;     /* the largest sum over one host */
    double inside, across; /* the best bandwidths */
    int widest_host;
} bounder;

struct release {
    double time, seconds;
};

static void trace_heads(bounder *b, int micro_batch)
{
    const baton_profile *profile = b->problem->profile;
    for (int n = 0; n < profile->node_count; n++) {
        const bt_profile_node *node = &profile->nodes[n];
        bt_node_cost cost =
            node->is_input ? (bt_node_cost){0} : bt_profile_cost(profile, n, micro_batch);
        task *own = &b->tasks[BT_PHASES * n];
        own[BT_F] = (task){.seconds = cost.forward};
        own[BT_I] = (task){.seconds = cost.backward_input};
        own[BT_W] = (task){.seconds = cost.backward_weight};
        for (int i = 0; i < node->input_count; i++) {
            const task *input = &b->tasks[BT_PHASES * node->inputs[i]];
            own[BT_F].head = bt_max(own[BT_F].head, input->head + input->seconds);
        }
    }
    for (int n = profile->node_count - 1; n >= 0; n--) {
        const bt_profile_node *node = &profile->nodes[n];
        task *own = &b->tasks[BT_PHASES * n];
        own[BT_I].head = own[BT_F].head + own[BT_F].seconds;
        for (int i = 0; node->needs_gradient && !node->is_input && i < node->reader_count; i++) {
            const task *reader = &b->tasks[BT_PHASES * node->readers[i] + BT_I];
            own[BT_I].head = bt_max(own[BT_I].head, reader->head + reader->seconds);
        }
        own[BT_W].head = own[BT_I].head + own[BT_I].seconds;
    }
}

static void trace_tails(bounder *b)
{
    const baton_profile *profile = b->problem->profile;
    for (int n = 0; n < profile->node_count; n++) {
        const bt_profile_node *node = &profile->nodes[n];
        task *own = &b->tasks[BT_PHASES * n];
        own[BT_I].tail = own[BT_W].seconds;
        for (int i = 0; i < node->input_count; i++) {
            const bt_profile_node *source = &profile->nodes[node->inputs[i]];
            const task *input = &b->tasks[BT_PHASES * node->inputs[i] + BT_I];
            if (source->needs_gradient && !source->is_input)
                own[BT_I].tail = bt_max(own[BT_I].tail, input->seconds + input->tail);
        }
    }
    for (int n = profile->node_count - 1; n >= 0; n--) {
        const bt_profile_node *node = &profile->nodes[n];
        task *own = &b->tasks[BT_PHASES * n];
        own[BT_F].tail = own[BT_I].seconds + own[BT_I].tail;
        for (int i = 0; i < node->reader_count; i++) {
            const task *reader = &b->tasks[BT_PHASES * node->readers[i]];
            own[BT_F].tail = bt_max(own[BT_F].tail, reader->seconds + reader->tail);
        }
    }
}

static int compare_releases(const void *left, const void *right)
{
    const struct release *a = left, *b = right;
    return (a->time < b->time) - (a->time > b->time);
}

/* Pipeline fill: work that cannot begin before some time must still be shared by `speed` after
 * it. With `drain`, the same with the step run backwards. At time 0 this is work over devices. */
static double fill_bound(const bounder *b, double speed, bool drain)
{
    int count = BT_PHASES * b->problem->profile->node_count;
    for (int i = 0; i < count; i++)
        b->releases[i] =
            (struct release){drain ? b->tasks[i].tail : b->tasks[i].head, b->tasks[i].seconds};
    qsort(b->releases, (size_t)count, sizeof *b->releases, compare_releases);
    double bound = 0, work = 0;
    for (int i = 0; i < count; i++) {
        work += b->batches * b->releases[i].seconds;
        bound = bt_max(bound, b->releases[i].time / b->problem->top_speed + work / speed);
    }
    return bound;
}

/* The least that a ring of `width` devices takes for a byte. */
static double least_sync(const bounder *b, int width)
{
    int hosts = (int)bt_ceil_div(width, b->widest_host);
    double packed = 2.0 * (width - 1) / width / b->inside;
    int spread_hosts = BT_MAX(hosts, 2);
    double spread = 2.0 * (spread_hosts - 1) / spread_hosts / b->across;
    return width == 1 ? 0 : hosts > 1 ? spread : bt_min(packed, spread);
}

/* The heaviest node: however many devices share it, one of them gets a whole share of the
 * micro-batches, and the gradient leaves only when all of them are done. */
static double node_bound(const bounder *b, int n)
{
    const bt_problem *problem = b->problem;
    const bt_profile_node *node = &problem->profile->nodes[n];
    const task *own = &b->tasks[BT_PHASES * n];
    double bytes = node->is_input ? 0 : node->parameter_bytes - node->frozen_bytes;
    double seconds = own[BT_F].seconds + own[BT_I].seconds + own[BT_W].seconds;
    double head = own[BT_F].head / problem->top_speed;
    double path = (own[BT_W].head + own[BT_W].seconds) / problem->top_speed, best = INFINITY;
    /* Of a range of widths, the largest has the least work and the smallest the least sync. */
    for (int low = 1, high; low <= problem->cluster->device_count; low = high + 1) {
        high = BT_MIN(low + low / 16, problem->cluster->device_count);
        double turns =
            bt_max(ceil(b->batches / high) / problem->top_speed, b->batches / b->fastest[high]);
        best = bt_min(best, bt_max(path, head + turns * seconds) + bytes * least_sync(b, low));
    }
    return best;
}

/* A plan either stays on one host or puts traffic on the network. Of its micro-batches, say that x
 * pass through more than one host: each sends at least one tensor. If the others all stay on one
 * host, it does their work; if they do not, two hosts hold the whole model and sync all of it. */
static double network_bound(const bounder *b, int micro_batch)
{
    const baton_profile *profile = b->problem->profile;
    double work = 0, bytes = 0, tensor = INFINITY;
    int unread = 0;
    for (int n = 0; n < profile->node_count; n++) {
        const bt_profile_node *node = &profile->nodes[n];
        if (node->is_input)
            continue;
        for (int phase = BT_F; phase < BT_PHASES; phase++)
            work += b->tasks[BT_PHASES * n + phase].seconds;
        bytes += node->parameter_bytes - node->frozen_bytes;
        unread += !node->reader_count;
        if (node->reader_count)
            tensor = bt_min(tensor, bt_profile_cost(profile, n, micro_batch).output_bytes);
    }
    /* With several outputs, the graph might fall into parts that exchange nothing. */
    if (unread > 1)
        return 0;
    double on_host = work / b->host_speed;
    double on_network = tensor / (b->across * b->problem->cluster->host_count);
    double split = on_network < INFINITY && on_host + on_network > 0
                       ? b->batches * on_host * on_network / (on_host + on_network)
                       : b->batches * on_host;
    return bt_min(split, bytes / b->across);
}

static double bound_at(bounder *b, int micro_batch)
{
    const bt_problem *problem = b->problem;
    int batches = problem->options.global_batch / micro_batch;
    b->batches = batches;
    trace_heads(b, micro_batch);
    trace_tails(b);
    double speed = b->fastest[problem->cluster->device_count];
    double bound = bt_max(fill_bound(b, speed, false), fill_bound(b, speed, true));
    for (int n = 0; n < problem->profile->node_count; n++)
        bound = bt_max(bound, node_bound(b, n));
    return bt_max(bound, network_bound(b, micro_batch));
}

static int compare_descending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

static void survey_cluster(bounder *b)
{
    const baton_cluster *cluster = b->problem->cluster;
    for (int h = 0; h < cluster->host_count; h++) {
        const bt_host *host = &cluster->hosts[h];
        double speed = 0;
        for (int d = host->first_device; d < host->first_device + host->device_count; d++) {
            speed += cluster->devices[d].speed;
            b->fastest[d + 1] = cluster->devices[d].speed;
            b->inside = bt_max(b->inside, cluster->devices[d].port.bandwidth);
        }
        b->host_speed = bt_max(b->host_speed, speed);
        b->across = bt_max(b->across, host->port.bandwidth);
        b->widest_host = BT_MAX(b->widest_host, host->device_count);
    }
    qsort(b->fastest + 1, (size_t)cluster->device_count, sizeof(double), compare_descending);
    for (int k = 1; k <= cluster->device_count; k++)
        b->fastest[k] += b->fastest[k - 1];
}

baton_status bt_lower_bound(double *out, const bt_problem *problem, baton_error *err)
{
    bt_arena arena = {0};
    int tasks = BT_PHASES * problem->profile->node_count;
    bounder b = {.problem = problem,
                 .widest_host = 1,
                 .tasks = BT_NEW(&arena, task, tasks),
                 .releases = BT_NEW(&arena, struct release, tasks),
                 .fastest = BT_NEW(&arena, double, problem->cluster->device_count + 1)};
    baton_status status = arena.failed ? bt_fail_memory(err) : BATON_OK;
    if (status == BATON_OK) {
        int sizes[BT_MAX_BATCH_CHOICES], count = bt_problem_micro_batches(sizes, problem);
        survey_cluster(&b);
        *out = INFINITY;
        for (int i = 0; i < count; i++)
            *out = bt_min(*out, bound_at(&b, sizes[i]));
        /* The simulator adds the same times in another order. */
        *out = (*out + problem->options.optimizer_seconds) * (1 - 1e-9);
    }
    bt_arena_free(&arena);
    return status;
}
