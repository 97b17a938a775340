/* Showing how training goes: a bar on a terminal, and plain lines in a log. */
#ifndef CLI_TRAINING_PROGRESS_H
#define CLI_TRAINING_PROGRESS_H

#include "baton/train.h"

/* Starts as {0}. */
typedef struct {
    int every; /* steps between lines; 0 goes by the clock */
    double line_at, bar_at;
    bool has_bar;
} cli_progress;

void cli_progress_show(cli_progress *progress, const baton_step *step);

/* Whether a person is watching stderr. Under mpirun that is mpirun's own. */
bool cli_on_terminal(void);

#endif
