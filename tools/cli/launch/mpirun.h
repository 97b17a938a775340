/* Starting baton on chosen hosts through mpirun, with the user's flags. */
#ifndef CLI_LAUNCH_MPIRUN_H
#define CLI_LAUNCH_MPIRUN_H

#include <limits.h>

#include "cli.h"
#include "launch/children.h"
#include "launch/hostfile.h"

typedef struct {
    const char *program;
    cli_words flags; /* less the number of ranks */
    int ranks;       /* 0 if the flags give none */
    char baton[PATH_MAX];
    char id[20]; /* of this launch */
} cli_mpirun;

/* Refuses flags that would choose the hosts, or cut off the watchers. */
baton_status cli_mpirun_init(cli_mpirun *out, const char *program, const cli_words *flags,
                             baton_error *err);

/* Starts as {0}. A failed allocation shows when it is started. */
typedef struct {
    bt_arena arena;
    bt_buffer hostfile;
    char **words;
    int count;
} cli_mpi_job;

void cli_mpi_job_add_host(cli_mpi_job *job, const cli_host_line *host);
/* The next of baton's arguments. */
void cli_mpi_job_add_word(cli_mpi_job *job, const char *format, ...) BT_PRINTF(2, 3);

void cli_mpi_job_free(cli_mpi_job *job);

/* Starts the job and frees it. Its processes are marked with `series` and `number`. With 0 `ranks`,
 * mpirun chooses how many. `is_private` is as in cli_program. */
baton_status cli_mpirun_start(cli_child *child, const cli_mpirun *mpirun, cli_mpi_job *job,
                              int ranks, const char *series, int number, bool is_private,
                              baton_error *err);

#endif
