/* Finding and killing what launch's own mpiruns have started on this host, by their marks. */
#ifndef CLI_LAUNCH_LEFTOVERS_H
#define CLI_LAUNCH_LEFTOVERS_H

#include "base/memory.h"
#include "launch/processes.h"

/* Starts as {0}. */
typedef struct {
    bt_arena arena;
    cli_process *daemons; /* MPI's */
    int daemon_count;
} cli_leftovers;

/* Kills every other baton whose mark is `series` with a number up to `last`, and notes the daemons
 * of those marks. Returns whether any of these still ran. */
bool cli_leftovers_sweep(cli_leftovers *leftovers, const char *series, int last);

/* For daemons that have had their time to clean up and go. */
void cli_leftovers_kill_daemons(cli_leftovers *leftovers);

#endif
