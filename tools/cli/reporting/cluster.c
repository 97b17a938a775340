/* baton cluster */
#include "reporting/inputs.h"

typedef struct {
    baton_cluster_options cluster;
    const char *output;
    bool json;
} arguments;

static const cli_flag flags[] = {
    {"--output", "FILE", CLI_TEXT, offsetof(arguments, output),
     .help = "also save it as a cluster file", .alias = "-o"},
    {"--json", NULL, CLI_SWITCH, offsetof(arguments, json), .help = "print JSON"},
    {0},
};

static void set_defaults(void *given)
{
    arguments *args = given;
    baton_cluster_options_init(&args->cluster, sizeof args->cluster);
}

static baton_status run(void *given, baton_error *err)
{
    const arguments *args = given;
    baton_cluster *cluster;
    char *text = NULL;
    baton_status status = baton_cluster_create(&cluster, &args->cluster, err);
    if (status == BATON_OK && args->output)
        status = baton_cluster_save(cluster, args->output, err);
    if (status == BATON_OK)
        status = baton_cluster_describe(&text, cluster, args->json, err);
    baton_cluster_free(cluster);
    return status == BATON_OK ? cli_print_result(text, err) : status;
}

const cli_command cli_command_cluster = {
    .name = "cluster",
    .summary = "Show how a cluster is understood, and which figures are assumed",
    .usage = "[CLUSTER] [--json] [-o cluster.json]",
    .groups = (const cli_group[]){{"Cluster", cli_cluster_flags, offsetof(arguments, cluster)},
                                  {"Output", flags, 0},
                                  {0}},
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
};
