/* One rank of a simulated job. It trains through the public API, so it links with any release, and
 * prints a line of JSON with its meters after each phase.
 *
 *   rank MODEL DATA OUT STEPS GLOBAL_BATCH CHECKPOINT_EVERY [PLAN] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "baton/train.h"
#include "host.h"

enum { MODEL = 1, DATA, OUT, STEPS, GLOBAL_BATCH, CHECKPOINT_EVERY, PLAN };

static void report(const baton_team *team, const char *phase)
{
    host_meters now = host_read();
    printf("{\"rank\": %d, \"phase\": \"%s\", \"seconds\": %.9f, \"processor_seconds\": %.9f, "
           "\"messages\": %" PRId64 ", \"message_bytes\": %" PRId64 ", \"held_bytes\": %" PRId64
           ", \"peak_bytes\": %" PRId64 "}\n",
           baton_team_rank(team), phase, now.seconds, now.processor_seconds, now.messages,
           now.message_bytes, now.held_bytes, now.peak_bytes);
}

static bool after_step(void *team, const baton_step *step)
{
    char phase[32];
    snprintf(phase, sizeof phase, "step %" PRId64, step->step);
    report(team, phase);
    return true;
}

static void log_line(void *context, const char *line)
{
    (void)context;
    fprintf(stderr, "%s\n", line);
}

static baton_status train(baton_team *team, const baton_model *model, char **arguments,
                          baton_error *err)
{
    baton_data_options data;
    baton_data_options_init(&data, sizeof data);
    data.path = arguments[DATA];
    baton_train_options options;
    baton_train_options_init(&options, sizeof options);
    options.data = &data;
    options.out = arguments[OUT];
    options.steps = (int)strtol(arguments[STEPS], NULL, 10);
    options.global_batch = (int)strtol(arguments[GLOBAL_BATCH], NULL, 10);
    options.checkpoint_every = (int)strtol(arguments[CHECKPOINT_EVERY], NULL, 10);
    options.micro_batch = 1;
    options.plan = arguments[PLAN];
    options.on_step = after_step;
    options.context = team;

    baton_trainer *trainer;
    baton_status status = baton_trainer_create(&trainer, team, model, &options, err);
    report(team, "start");
    if (status == BATON_OK)
        status = baton_trainer_run(trainer, err);
    report(team, "end");
    baton_trainer_free(trainer);
    return status;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    host_enter();
    baton_team_options options;
    baton_team_options_init(&options, sizeof options);
    options.threads = 1;
    options.no_binding = true;
    options.timeout_seconds = 1e9; /* no rank is lost here, so none asks for a sign of life */
    options.log = log_line;

    baton_error err = {.message = "too few arguments"};
    baton_team *team = NULL;
    baton_model *model = NULL;
    baton_status status =
        argc < PLAN ? BATON_EINPUT : baton_team_create(&team, MPI_COMM_WORLD, &options, &err);
    if (status == BATON_OK) {
        report(team, "team");
        status = baton_model_load(&model, argv[MODEL], NULL, &err);
    }
    if (status == BATON_OK)
        status = train(team, model, argv, &err);
    if (status != BATON_OK)
        fprintf(stderr, "rank: %s\n", err.message);
    baton_model_free(model);
    baton_team_free(team);
    MPI_Finalize();
    return status == BATON_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
