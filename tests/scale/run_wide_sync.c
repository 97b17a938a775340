/* mpirun -n 13 run-wide-sync: replicas on eleven pretended hosts sum their gradients and spread
 * their weights, while the last rank is late. */
#include <unistd.h>

#include "base/random.h"
#include "planner/programs.h"
#include "runtime/engine_state.h"
#include "runtime/outline.h"
#include "scale/program.h"

enum { RANKS = 13, LATE = RANKS - 1, PAIRED_RANKS = 4, PATIENCE_SECONDS = 60 };

/* A bucket of nearly 1 MiB for each rank. */
static const char graph[] =
    "{\"format\": \"baton-graph\", \"version\": 1, \"inputs\": [{\"name\": \"x\", \"shape\": "
    "[3200]},"
    " {\"name\": \"y\", \"shape\": [1024]}], \"layers\": ["
    " {\"name\": \"a\", \"type\": \"linear\", \"out\": 1024, \"bias\": false},"
    " {\"name\": \"loss\", \"type\": \"mean_squared_error\", \"inputs\": [\"a\", \"y\"]}]}";

static int own_rank;
static int64_t bytes_to[RANKS];

static int host_of(int rank)
{
    return rank < PAIRED_RANKS ? rank / 2 : rank;
}

int gethostname(char *name, size_t len)
{
    snprintf(name, len, "host%d", host_of(own_rank));
    return 0;
}

/* MPI's profiling interface lets a program stand in for any call. */
int MPI_Issend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    bytes_to[dest] += count;
    return PMPI_Issend(buf, count, datatype, dest, tag, comm, request);
}

static baton_plan *replicate(const baton_model *model)
{
    baton_plan *plan;
    baton_profile *outline;
    int ranks[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        ranks[rank] = rank;
    check(bt_model_outline(&outline, model, &(int){1}, 1, &error));
    check(bt_plan_create(&plan, "the plan", RANKS, 1, &error));
    bt_plan_add_stage(plan, outline, 0, outline->node_count, ranks, RANKS);
    check(bt_complete_plan_anywhere(plan, outline, RANKS, &error));
    baton_profile_free(outline);
    return plan;
}

static float value_on(int rank, int64_t at)
{
    return (float)bt_random_unit((uint64_t)rank, (uint64_t)at);
}

static float host_sum(int rank, int64_t at)
{
    return value_on(rank, at) + (rank < PAIRED_RANKS ? value_on(rank ^ 1, at) : 0);
}

/* The order of the released runtime: the owner's host, and then the others by number. */
static float expected_sum(int owner, int64_t at)
{
    float sum = host_sum(owner, at);
    for (int rank = 0; rank < RANKS; rank += rank < PAIRED_RANKS ? 2 : 1)
        if (host_of(rank) != host_of(owner))
            sum += host_sum(rank, at);
    return sum;
}

static void start(bt_flow *flow, const bt_shards *shards, bool reduces)
{
    memset(bytes_to, 0, sizeof bytes_to);
    bt_flow_begin(flow);
    for (int i = 0; i < shards->bucket_count; i++)
        if (reduces || shards->buckets[i].owner == own_rank)
            bt_flow_release(flow, i);
}

/* Returns once the ranks that share hosts have sent each other `wanted` bytes. */
static void run_without_late_rank(baton_team *team, int64_t wanted)
{
    enum { LEAST_ROUNDS = 30 };
    double deadline = bt_now() + PATIENCE_SECONDS;
    int64_t sent[2] = {0};
    for (int round = 0; round < LEAST_ROUNDS || sent[0] < wanted; round++) {
        sent[0] = own_rank < PAIRED_RANKS ? bytes_to[own_rank ^ 1] : 0;
        sent[1] = bytes_to[LATE];
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, sent, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
        for (int done = 0; !done; usleep(200)) {
            bt_transport_poll(team->transport);
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        require(sent[1] == 0, "buckets pile up at a rank that has not asked for them");
        require(bt_now() < deadline, "the sums inside hosts wait for another host");
    }
}

static void move_buckets(bt_engine *engine, bool reduces)
{
    const bt_shards *shards = &engine->shards;
    bt_flow *flow = reduces ? engine->reduction : engine->gathering;
    float *values = bt_engine_local(engine, 0, reduces ? BT_GRADIENTS : BT_WEIGHTS);
    int64_t count = shards->groups[0].elements;
    for (int64_t at = 0; at < count; at++)
        values[at] = value_on(own_rank, at);
    memset(bytes_to, 0, sizeof bytes_to);
    if (own_rank != LATE)
        start(flow, shards, reduces);
    run_without_late_rank(engine->team, reduces ? PAIRED_RANKS / 2 * count * BT_ELEMENT_BYTES : 0);
    if (own_rank == LATE)
        start(flow, shards, reduces);
    check(bt_flow_finish(flow, &error));

    for (const bt_bucket *b = shards->buckets; b < shards->buckets + shards->bucket_count; b++)
        for (int64_t at = b->at; (!reduces || b->owner == own_rank) && at < b->at + b->count; at++)
            require(values[at] == (reduces ? expected_sum(b->owner, at) : value_on(b->owner, at)),
                    reduces ? "a sum has other bits" : "a weight is not its owner's");
}

int main(int argc, char **argv)
{
    baton_team *team;
    bt_engine *engine;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    check(baton_team_create(&team, MPI_COMM_WORLD, NULL, &error));
    require(team->size == RANKS && team->host_count == RANKS - PAIRED_RANKS / 2, "needs 13 ranks");
    baton_model *model = parse_model(graph);
    baton_plan *plan = replicate(model);
    check(bt_engine_create(&engine, team, model, plan, &(bt_engine_options){.with_gradients = true},
                           &error));
    for (int step = 0; step < 2; step++) {
        move_buckets(engine, true);
        move_buckets(engine, false);
    }
    check(bt_team_barrier(team, &error));
    if (own_rank == 0)
        printf("%d buckets agree\n", engine->shards.bucket_count);
    bt_engine_free(engine);
    baton_plan_free(plan);
    baton_model_free(model);
    baton_team_free(team);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
