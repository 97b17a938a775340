#include "training/measure.h"

const cli_flag cli_measure_flags[] = {
    {"--weights", "FILE", CLI_TEXT, offsetof(cli_measure_arguments, model.options.weights),
     .help = "safetensors weights in place of the model's own"},
    {"--adapter", "DIR", CLI_TEXT, offsetof(cli_measure_arguments, model.options.adapter),
     .help = "a PEFT LoRA folder, which is then what trains"},
    {"--threads", "N", CLI_COUNT, offsetof(cli_measure_arguments, threads),
     .help = "the threads that a rank will have (default: one for each core)"},
    {"--largest-batch", "N", CLI_COUNT, offsetof(cli_measure_arguments, largest_batch),
     .help = "measure micro-batches from 1 to N (default 8 for sequences, else 256)"},
    {0},
};

baton_status cli_measure_profile(baton_profile **out, const cli_measure_arguments *arguments,
                                 baton_error *err)
{
    baton_team_options team_options;
    baton_measure_options options;
    baton_team_options_init(&team_options, sizeof team_options);
    baton_measure_options_init(&options, sizeof options);
    team_options.threads = arguments->threads;
    options.largest_batch = arguments->largest_batch;

    baton_team *team = NULL;
    baton_model *model;
    baton_status status = cli_model_load(&model, &arguments->model, err);
    if (status == BATON_OK)
        status = baton_team_create(&team, MPI_COMM_NULL, &team_options, err);
    if (status == BATON_OK)
        status = baton_profile_measure(out, team, model, &options, err);
    baton_team_free(team);
    baton_model_free(model);
    return status;
}
