#include "launch/supervisor.h"
#include "training/launcher.h"

/* Below this, the beats would take a real share of each host's time. */
#define SHORTEST_HOST_TIMEOUT 0.5
#define LONGEST_HOST_TIMEOUT 86400.0

typedef struct {
    cli_launch_options launch;
    const char *mpirun;
    cli_words mpirun_flags, train;
} arguments;

#define FIELD(name) offsetof(arguments, name)

static const cli_flag flags[] = {
    {"--hostfile", "FILE", CLI_TEXT, FIELD(launch.hostfile),
     .help = "a host a line, as node1 slots=2 or node1:2; edits count from the next checkpoint",
     .required = true},
    {"--min-hosts", "N", CLI_COUNT, FIELD(launch.min_hosts),
     .help = "wait while fewer hosts answer (default 1)"},
    {"--host-timeout", "TIME", CLI_SECONDS, FIELD(launch.host_timeout),
     .help = "a host or rank that is silent for so long is lost (default 10s)"},
    {"--max-failures", "N", CLI_COUNT, FIELD(launch.max_failures),
     .help = "give up after so many with no new checkpoint (default 5)"},
    {"--mpirun", "PROGRAM", CLI_TEXT, FIELD(mpirun),
     .help = "the launcher of baton's MPI (default mpirun)"},
    {"MPIRUN FLAGS", NULL, CLI_OTHERS, FIELD(mpirun_flags),
     .help = "all other flags go to mpirun; -n is the most ranks"},
    {"-- train ...", NULL, CLI_REST, FIELD(train), .help = "the run; see 'baton train --help'",
     .required = true},
    {0},
};

static void set_defaults(void *memory)
{
    arguments *args = memory;
    args->launch = (cli_launch_options){.min_hosts = 1, .max_failures = 5, .host_timeout = 10};
    args->mpirun = "mpirun";
}

static baton_status run(void *memory, baton_error *err)
{
    const arguments *args = memory;
    cli_mpirun mpirun;
    cli_train_flags train;
    if (args->launch.host_timeout < SHORTEST_HOST_TIMEOUT ||
        args->launch.host_timeout > LONGEST_HOST_TIMEOUT)
        return bt_fail_input(err, "--host-timeout: must be from 0.5s to 24h");
    if (cli_launcher_offers_mpi())
        return bt_fail_input(err, "starts mpirun itself, so do not run it under one");
    baton_status status = cli_mpirun_init(&mpirun, args->mpirun, &args->mpirun_flags, err);
    if (status == BATON_OK)
        status = cli_train_flags_read(&train, &args->train, err);
    if (status == BATON_OK)
        status = cli_children_open(err);
    if (status == BATON_OK)
        status = cli_supervise(&args->launch, &mpirun, &train, err);
    cli_children_close();
    return status;
}

const cli_command cli_command_launch = {
    .name = "launch",
    .summary = "Train on several hosts, and go on when one is lost",
    .usage = "--hostfile FILE [--min-hosts N] [MPIRUN FLAGS] -- train ...",
    .description = "Starts mpirun and watches it. When a host dies, hangs or is cut off, the run "
                   "resumes on the "
                   "others. A host that comes back, or is added to the hostfile, joins at the next "
                   "checkpoint. "
                   "SIGTERM, SIGINT or SIGUSR1 stops and saves the run.",
    .groups = (const cli_group[]){{"Flags", flags, 0}, {0}},
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
};
