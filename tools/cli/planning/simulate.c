/* baton simulate */
#include "planning/plan_flags.h"
#include "reporting/inputs.h"

typedef struct {
    cli_profile_source profile;
    baton_cluster_options cluster;
    baton_plan_options options;
    const char *plan, *output;
    bool json;
} arguments;

static const cli_flag flags[] = {
    {"--plan", "FILE", CLI_TEXT, offsetof(arguments, plan),
     .help = "the plan; a hand-written one needs only its stages", .required = true},
    {"--output", "FILE", CLI_TEXT, offsetof(arguments, output),
     .help = "save the plan with its programs and prediction", .alias = "-o"},
    {"--json", NULL, CLI_SWITCH, offsetof(arguments, json),
     .help = "print the plan's \"predicted\" object"},
    {0},
};

static void set_defaults(void *given)
{
    arguments *args = given;
    baton_cluster_options_init(&args->cluster, sizeof args->cluster);
    baton_plan_options_init(&args->options, sizeof args->options);
}

static baton_status run(void *given, baton_error *err)
{
    const arguments *args = given;
    baton_profile *profile;
    baton_cluster *cluster;
    baton_plan *plan = NULL;
    baton_status status = cli_load_inputs(&profile, &cluster, &args->profile, &args->cluster, err);
    if (status == BATON_OK)
        status = baton_plan_load(&plan, args->plan, err);
    if (status == BATON_OK)
        status = baton_plan_price(plan, profile, cluster, &args->options, err);
    if (status == BATON_OK && args->output)
        status = baton_plan_save(plan, args->output, err);
    if (status == BATON_OK)
        status = cli_print_plan(plan, profile, cluster,
                                args->json ? BATON_PLAN_PREDICTION_JSON : BATON_PLAN_FULL, err);
    baton_error warning;
    if (status == BATON_OK && baton_plan_check_memory(plan, cluster, &warning) != BATON_OK)
        fprintf(stderr, "baton simulate: warning: %s\n", warning.message);
    baton_plan_free(plan);
    baton_cluster_free(cluster);
    baton_profile_free(profile);
    return status;
}

const cli_command cli_command_simulate = {
    .name = "simulate",
    .summary = "Verify a plan and predict its time and memory",
    .usage = "PROFILE [CLUSTER] --plan plan.json [--json]",
    .description = "Costs that are not given are those that the plan was made with.",
    .groups = (const cli_group[]){{"Profile", cli_profile_flags, offsetof(arguments, profile)},
                                  {"Plan", flags, 0},
                                  {"Cluster", cli_cluster_flags, offsetof(arguments, cluster)},
                                  {"Costs", cli_cost_flags, offsetof(arguments, options)},
                                  {0}},
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
};
