#include "training/signals.h"

#include <signal.h>
#include <stdio.h>

#include "training/launcher.h"

static volatile sig_atomic_t is_told_to_stop;

static void note_signal(int number)
{
    (void)number;
    is_told_to_stop = 1;
}

/* A second Ctrl-C ends the process at once. Launchers may send the other two more than once. */
void cli_catch_signals(bool speaks)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    action.sa_flags |= SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
    /* It kills the ranks 1 s after SIGTERM, or 0.25 s in version 5, where nothing changes that.
     */
    if (speaks && cli_launcher_is_open_mpi())
        fputs("To stop and save, send mpirun SIGUSR1; SIGTERM or Ctrl-C leaves no time to "
              "save.\n",
              stderr);
}

void cli_catch_early_signals(void)
{
    /* Slurm's warning may come while the job still starts up. A size limit is then a write error.
     */
    signal(SIGUSR1, note_signal);
    signal(SIGXFSZ, SIG_IGN);
}

bool cli_may_go_on(const baton_step *step)
{
    (void)step;
    return !is_told_to_stop;
}
