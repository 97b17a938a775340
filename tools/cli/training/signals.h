/* How a training run is told to stop. */
#ifndef CLI_TRAINING_SIGNALS_H
#define CLI_TRAINING_SIGNALS_H

#include "baton/train.h"

/* Before MPI starts, and then before the first step. */
void cli_catch_early_signals(void);
void cli_catch_signals(bool speaks);

/* After each step. */
bool cli_may_go_on(const baton_step *step);

#endif
