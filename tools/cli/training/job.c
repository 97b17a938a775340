#include "training/job.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "training/launcher.h"
#include "training/lifeline.h"
#include "training/progress.h"

static bool has_mpi, has_agreed;
static double timeout_seconds;
static baton_team *team;

enum { THREADS_FLAG, TIMEOUT_FLAG };

const cli_flag cli_team_flags[] = {
    [THREADS_FLAG] = {"--threads", "N", CLI_COUNT, offsetof(baton_team_options, threads),
                      .help = "threads a rank (default: one for each of its cores)"},
    [TIMEOUT_FLAG] = {"--timeout", "TIME", CLI_SECONDS,
                      offsetof(baton_team_options, timeout_seconds),
                      .help = "end the job when a rank is silent for so long (default 300s)"},
    {0},
};

static void exit_on_timeout(int number)
{
    static const char message[] =
        "baton: the ranks did not all meet within the timeout: one is dead, stopped or "
        "unreachable. "
        "If hosts have several networks, name one: mpirun --mca btl_tcp_if_include eth0\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

/* MPI's own start and end would wait for ever. Launching alone may take some seconds. */
static void limit_wait(void)
{
    enum { SHORTEST_LIMIT = 20 };
    signal(SIGALRM, exit_on_timeout);
    alarm((unsigned)fmin(fmax(timeout_seconds, SHORTEST_LIMIT), INT32_MAX));
}

int cli_job_join(const cli_command *command, const void *arguments)
{
    for (const cli_group *group = command->groups; arguments && group->flags; group++)
        if (group->flags == cli_team_flags)
            timeout_seconds =
                ((const baton_team_options *)((const char *)arguments + group->offset))
                    ->timeout_seconds;
    cli_lifeline_connect();
    has_mpi = cli_launcher_offers_mpi();
    int rank = 0, level;
    if (has_mpi) {
        limit_wait();
        /* Asking for more can cost the fast network: UCX is often built without it. */
        MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    return cli_lifeline_timeout() ? -1 : rank;
}

/* Each rank comes here once, ready to form the team or giving up before that, as over a bad flag.
 * All get the failure of the first that gave up. */
static baton_status agree_on_start(baton_status status, baton_error *err)
{
    int rank, size, first;
    has_agreed = true;
    if (!has_mpi)
        return status;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    first = status == BATON_OK ? size : rank;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == size)
        return BATON_OK;
    MPI_Bcast(err, sizeof *err, MPI_BYTE, first, MPI_COMM_WORLD);
    if (size > 1)
        bt_error_prefix(err, "on rank %d", first);
    return err->status;
}

void cli_job_leave(baton_status status, const baton_error *err)
{
    bool is_broken = team && baton_team_is_broken(team);
    cli_lifeline_tell_end(status, err, is_broken);
    if (is_broken) {
        /* Rank 0, which prints all other errors, may be the one that is lost. */
        if (baton_team_rank(team) != 0 && status != BATON_OK && !cli_lifeline_timeout())
            fprintf(stderr, "baton: %s\n", err->message);
        /* Leaving without MPI_Finalize makes the launcher end the job; MPI_Abort would first wait
         * for it to answer, perhaps over the link that failed. */
        _exit(EXIT_FAILURE);
    }
    baton_error own = *err;
    if (!has_agreed)
        agree_on_start(status, &own);
    baton_team_free(team);
    if (has_mpi) {
        limit_wait();
        MPI_Finalize();
    }
}

static void log_to_stderr(void *context, const char *line)
{
    (void)context;
    /* A progress bar may stand on the line. */
    fprintf(stderr, "%s%s\n", cli_on_terminal() ? "\r\033[K" : "", line);
}

static bool is_given(const cli_flag *flag)
{
    cli_given_flag given[CLI_MAX_FLAGS];
    for (int i = cli_list_flags(given); i-- > 0;)
        if (given[i].flag == flag)
            return true;
    return false;
}

/* Launch sees a lost host, but only the ranks see a lost link between two that it reaches. They
 * wait longer than it does, so that its surer judgement comes first. */
static double choose_timeout(double usual)
{
    enum { HOST_TIMEOUTS = 3 };
    double host_timeout = cli_lifeline_timeout();
    return host_timeout && !is_given(&cli_team_flags[TIMEOUT_FLAG]) ? HOST_TIMEOUTS * host_timeout
                                                                    : usual;
}

baton_status cli_job_team(baton_team **out, const baton_team_options *options, baton_error *err)
{
    baton_team_options logged = *options;
    logged.log = log_to_stderr;
    logged.exclusive_mpi = true;
    logged.timeout_seconds = choose_timeout(options->timeout_seconds);

    int size = 1;
    if (has_mpi)
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    baton_status status = agree_on_start(cli_launcher_check(size, err), err);
    if (status == BATON_OK)
        status = baton_team_create(&team, has_mpi ? MPI_COMM_WORLD : MPI_COMM_NULL, &logged, err);
    alarm(0);
    if (team)
        cli_lifeline_tell_rank(baton_team_rank(team));
    *out = team;
    return status;
}
