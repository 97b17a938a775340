#include "baton/bundle.h"
#include "training/job.h"

typedef struct {
    const char *path;
    baton_verify_options options;
    baton_team_options team;
} arguments;

#define FIELD(name) .offset = offsetof(arguments, name)

static const cli_flag flags[] = {
    {"BUNDLE", NULL, CLI_TEXT, FIELD(path), .help = "the bundle's file", .required = true},
    {"--rtol", "X", CLI_NUMBER, FIELD(options.rtol), .help = "relative tolerance (default 1e-4)"},
    {"--atol", "X", CLI_NUMBER, FIELD(options.atol), .help = "absolute tolerance (default 1e-5)"},
    {"--methods", "A,B", CLI_TEXT, FIELD(options.methods), .help = "verify these methods only"},
    {"--json", NULL, CLI_SWITCH, FIELD(options.json), .help = "print JSON"},
    {0},
};

static const cli_flag plan_flags[] = {
    {"--plan", "FILE", CLI_TEXT, FIELD(options.plan),
     .help = "any plan for this model and number of ranks"},
    {"--stages", "N", CLI_COUNT, FIELD(options.stages),
     .help = "this many stages over all the ranks (default: one for each rank; two under "
             "interleaved and zbv)"},
    {"--schedule", "NAME", CLI_TEXT, FIELD(options.schedule),
     .help = "gpipe, 1f1b (the default), interleaved, zb or zbv"},
    {"--micro-batch", "N", CLI_COUNT, FIELD(options.micro_batch),
     .help = "samples in a micro-batch"},
    {0},
};

static const cli_group groups[] = {
    {NULL, flags, 0},
    {"Plan", plan_flags, 0},
    {"Ranks", cli_team_flags, offsetof(arguments, team)},
    {0},
};

static void set_defaults(void *data)
{
    arguments *args = data;
    baton_verify_options_init(&args->options, sizeof args->options);
    baton_team_options_init(&args->team, sizeof args->team);
}

static baton_status run(void *data, baton_error *err)
{
    arguments *args = data;
    baton_team *team;
    baton_status status = cli_job_team(&team, &args->team, err);
    if (status != BATON_OK)
        return status;
    args->options.team = team;

    baton_bundle *bundle;
    char *report = NULL;
    status = baton_team_agree(team, baton_bundle_load(&bundle, args->path, err), err);
    if (status == BATON_OK)
        status = baton_bundle_verify(&report, bundle, &args->options, err);
    baton_bundle_free(bundle);
    if (!report || baton_team_rank(team) > 0) {
        baton_string_free(report);
        return status;
    }
    baton_status printed = cli_print_result(report, status == BATON_OK ? err : NULL);
    return status == BATON_OK ? printed : status;
}

const cli_command cli_command_verify = {
    .name = "verify",
    .summary = "Run a bundle's cases, alone or under mpirun with any plan",
    .usage = "BUNDLE [--rtol X] [--atol X] [--plan FILE | --stages N --schedule NAME]",
    .description = "Runs a bundle's cases, alone or under mpirun. Integers must be exact, and a "
                   "float within atol + rtol * |expected|. Otherwise it names the value that is "
                   "furthest off, and exits with status 1.",
    .groups = groups,
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
    .join = cli_job_join,
    .leave = cli_job_leave,
};
