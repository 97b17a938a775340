/* Starting one job after another, on the hosts that answer, until the run is done. */
#ifndef CLI_LAUNCH_SUPERVISOR_H
#define CLI_LAUNCH_SUPERVISOR_H

#include "launch/train_flags.h"

typedef struct {
    const char *hostfile;
    int min_hosts, max_failures;
    double host_timeout;
} cli_launch_options;

/* Prints the last job's standard output. */
baton_status cli_supervise(const cli_launch_options *options, const cli_mpirun *mpirun,
                           const cli_train_flags *flags, baton_error *err);

#endif
