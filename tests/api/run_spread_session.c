/* Trains the XOR model through a session on all ranks but the first, which stays out of baton's
 * communicator, and saves it: run-spread-session MODEL OUT */
#include <baton/baton.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static baton_error err;

static void require(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "failed; the last error was: %s\n", err.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void train(baton_session *session, bool is_last)
{
    const float x[] = {0, 0, 0, 1, 1, 0, 1, 1}, target[] = {0, 1, 1, 0}, bias = 0.25f;
    baton_input inputs[] = {{"x", BATON_FLOAT32, x, 8}, {"target", BATON_FLOAT32, target, 4}, {0}};
    baton_call call;
    baton_call_init(&call, sizeof call);
    call.samples = 4;
    call.inputs = inputs;
    require(baton_session_set_weights(session, "logits.bias", &bias, 1, &err) == BATON_OK);

    /* One rank's mistake reaches all, and the session goes on. */
    call.method = is_last ? "typo" : NULL;
    require(baton_session_backward(session, &call, NULL, &err) == BATON_EINPUT);
    require(strstr(err.message, "typo"));
    call.method = NULL;
    for (int step = 0; step < 5; step++) {
        require(baton_session_backward(session, &call, NULL, &err) == BATON_OK);
        require(baton_session_step(session, &err) == BATON_OK);
    }
}

static void run(MPI_Comm comm, const char *path, const char *out)
{
    baton_team *team;
    baton_model *model;
    require(baton_team_create(&team, comm, NULL, &err) == BATON_OK);
    require(baton_model_load(&model, path, NULL, &err) == BATON_OK);
    baton_optimizer_options optimizer;
    baton_optimizer_options_init(&optimizer, sizeof optimizer);
    baton_session_options options;
    baton_session_options_init(&options, sizeof options);
    options.batch = 4;
    options.micro_batch = 1;
    options.optimizer = &optimizer;
    options.team = team;

    baton_session *session;
    require(baton_session_create(&session, model, &options, &err) == BATON_OK);
    train(session, baton_team_rank(team) == baton_team_size(team) - 1);
    require(baton_session_save(session, out, &err) == BATON_OK);
    baton_session_free(session);
    baton_model_free(model);
    baton_team_free(team);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    require(argc == 3);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, rank, &comm);
    if (rank > 0)
        run(comm, argv[1], argv[2]);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
