/* What the commands that run under mpirun share: MPI's life cycle, the team and its flags. */
#ifndef CLI_TRAINING_JOB_H
#define CLI_TRAINING_JOB_H

#include "baton/team.h"
#include "cli.h"

/* For cli_command's `join` and `leave`. MPI starts only under a launcher. */
int cli_job_join(const cli_command *command, const void *arguments);
void cli_job_leave(baton_status status, const baton_error *err);

/* These fill a baton_team_options. */
extern const cli_flag cli_team_flags[];

/* Creates the team of all ranks, logging to stderr. cli_job_leave frees it. */
baton_status cli_job_team(baton_team **out, const baton_team_options *options, baton_error *err);

#endif
