#include "training/signals.h"

#include <signal.h>
#include <stdio.h>

#include "training/launcher.h"
#include "training/lifeline.h"

static volatile sig_atomic_t is_told_to_stop, is_terminated;

static void note_signal(int number)
{
    *(number == SIGTERM ? &is_terminated : &is_told_to_stop) = 1;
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
    if (speaks && cli_launcher_is_open_mpi() && !cli_lifeline_timeout())
        fputs("To stop and save, send mpirun SIGUSR1; SIGTERM or Ctrl-C leaves no time to "
              "save.\n",
              stderr);
    cli_lifeline_tell_training();
}

void cli_catch_early_signals(void)
{
    /* Slurm's warning may come while the job still starts up. A size limit is then a write error.
     */
    signal(SIGUSR1, note_signal);
    signal(SIGXFSZ, SIG_IGN);
}

/* To launch, SIGTERM means that this host is going away, and the run should go on elsewhere. */
static cli_reason reason_to_stop(const baton_step *step)
{
    cli_wish wish = cli_lifeline_wish();
    if (is_told_to_stop || wish == CLI_STOP || step->step == step->steps)
        return CLI_DONE;
    if (is_terminated)
        return CLI_EVICTED;
    return wish == CLI_PAUSE && step->has_checkpoint ? CLI_PAUSED : CLI_NO_REASON;
}

bool cli_may_go_on(const baton_step *step)
{
    cli_reason reason = reason_to_stop(step);
    cli_lifeline_tell_step(step->saved_step, reason);
    return reason == CLI_NO_REASON;
}
