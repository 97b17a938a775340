/* A rank's line to `baton launch`, through its host's watcher. The rank exits when the line goes
 * dead. In a job that launch did not start, these calls do nothing. */
#ifndef CLI_TRAINING_LIFELINE_H
#define CLI_TRAINING_LIFELINE_H

#include "training/protocol.h"

/* Before MPI starts. */
void cli_lifeline_connect(void);

/* After how long a silence launch gives a host up; 0 without launch. */
double cli_lifeline_timeout(void);
/* CLI_RUN without launch. */
cli_wish cli_lifeline_wish(void);

void cli_lifeline_tell_rank(int rank);
/* Returns once launch allows the first step. */
void cli_lifeline_tell_training(void);
void cli_lifeline_tell_step(int64_t saved_step, cli_reason reason);
void cli_lifeline_tell_end(baton_status status, const baton_error *err, bool is_broken);

#endif
