/* One job of a launch: an mpirun of `baton train`, watched until nothing of it is left. */
#ifndef CLI_LAUNCH_ATTEMPT_H
#define CLI_LAUNCH_ATTEMPT_H

#include "launch/hosts.h"

typedef enum {
    CLI_FINISHED,    /* or stopped as the user asked; the result is saved */
    CLI_INTERRUPTED, /* it has saved, to go on with other hosts */
    CLI_REFUSED,     /* as bad input, before the first step */
    CLI_HOPELESS,    /* any job would fail in this way */
    CLI_HOSTS_LOST,
    CLI_NOT_STARTED, /* mpirun failed before any rank ran */
    CLI_FAILED,
} cli_outcome;

typedef struct {
    cli_outcome outcome;
    baton_error error; /* for all but the first two */
    cli_host *culprit; /* NULL if the failure is no one host's */
    int lost_count;
    bool has_trained;
    int64_t saved_step;
    cli_host *first_host; /* rank 0's */
    bt_buffer output;     /* the caller's to free */
} cli_attempt;

typedef struct {
    cli_mpi_job *job; /* is freed */
    int ranks;        /* as for cli_mpirun_start */
    bool resumes;
    /* Asked while it trains: whether to stop at the next checkpoint. */
    bool (*wants_other_hosts)(void *context);
    void *context;
} cli_attempt_options;

/* Runs a job on the hosts that are `is_in_job`. Fails only where launch itself cannot go on. */
baton_status cli_attempt_run(cli_attempt *out, cli_hosts *hosts, const cli_attempt_options *options,
                             baton_error *err);

#endif
