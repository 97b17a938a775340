#include "training/job.h"

#include <stdlib.h>
#include <unistd.h>

#include "training/progress.h"

static bool has_mpi;
static baton_team *team;

const cli_flag cli_team_flags[] = {
    {"--threads", "N", CLI_COUNT, offsetof(baton_team_options, threads),
     .help = "threads a rank (default: one for each of its cores)"},
    {"--timeout", "TIME", CLI_SECONDS, offsetof(baton_team_options, timeout_seconds),
     .help = "end the job when a rank is silent for so long (default 300s)"},
    {0},
};

int cli_job_join(void)
{
    static const char *const launcher_marks[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
    for (size_t i = 0; i < sizeof launcher_marks / sizeof *launcher_marks; i++)
        has_mpi |= getenv(launcher_marks[i]) != NULL;
    int rank = 0, level;
    if (has_mpi) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    return rank;
}

void cli_job_leave(baton_status status, const baton_error *err)
{
    if (team && baton_team_is_broken(team)) {
        /* Rank 0, which prints all other errors, may be the one that is lost. */
        if (baton_team_rank(team) != 0 && status != BATON_OK)
            fprintf(stderr, "baton: %s\n", err->message);
        /* Leaving without MPI_Finalize makes the launcher end the job; MPI_Abort would first wait
         * for it to answer, perhaps over the link that failed. */
        _exit(EXIT_FAILURE);
    }
    baton_team_free(team);
    if (has_mpi)
        MPI_Finalize();
}

static void log_to_stderr(void *context, const char *line)
{
    (void)context;
    /* A progress bar may stand on the line. */
    fprintf(stderr, "%s%s\n", cli_on_terminal() ? "\r\033[K" : "", line);
}

baton_status cli_job_team(baton_team **out, const baton_team_options *options, baton_error *err)
{
    baton_team_options logged = *options;
    logged.log = log_to_stderr;
    baton_status status =
        baton_team_create(&team, has_mpi ? MPI_COMM_WORLD : MPI_COMM_NULL, &logged, err);
    *out = team;
    return status;
}
