#include "baton/measure.h"
#include "training/job.h"

typedef struct {
    baton_team_options team;
    const char *output;
    bool json;
} arguments;

static const cli_flag flags[] = {
    {"--output", "FILE", CLI_TEXT, offsetof(arguments, output), "write the cluster file here",
     .alias = "-o"},
    {"--json", NULL, CLI_SWITCH, offsetof(arguments, json), .help = "print the cluster as JSON"},
    {0},
};

static void set_defaults(void *memory)
{
    arguments *args = memory;
    baton_team_options_init(&args->team, sizeof args->team);
}

static baton_status report(const baton_cluster *cluster, const arguments *args, baton_error *err)
{
    char *text;
    baton_status status = args->output ? baton_cluster_save(cluster, args->output, err) : BATON_OK;
    if (status == BATON_OK)
        status = baton_cluster_describe(&text, cluster, args->json, err);
    return status == BATON_OK ? cli_print_result(text, err) : status;
}

static baton_status run(void *memory, baton_error *err)
{
    const arguments *args = memory;
    baton_team *team;
    baton_cluster *cluster = NULL;
    baton_status status = cli_job_team(&team, &args->team, err);
    if (status == BATON_OK)
        status = baton_cluster_probe(&cluster, team, err);
    if (status == BATON_OK)
        status = baton_team_agree(
            team, baton_team_rank(team) == 0 ? report(cluster, args, err) : BATON_OK, err);
    baton_cluster_free(cluster);
    return status;
}

const cli_command cli_command_probe = {
    .name = "probe",
    .summary = "Measure the ranks and links of an mpirun job",
    .usage = "-o cluster.json [FLAGS]",
    .description =
        "Run it under mpirun as you would run 'baton train'. Each rank becomes a device, "
        "with its speed against rank 0's and its usable memory.",
    .groups = (const cli_group[]){{"Output", flags, 0},
                                  {"Ranks", cli_team_flags, offsetof(arguments, team)},
                                  {0}},
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
    .join = cli_job_join,
    .leave = cli_job_leave,
};
