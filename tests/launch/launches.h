/* Running `baton launch` in a script that disturbs it. */
#ifndef TEST_LAUNCH_LAUNCHES_H
#define TEST_LAUNCH_LAUNCHES_H

#include "runtime/jobs.h"

/* SGD, since Adam blows the rounding of a gradient near zero up to a whole step. */
#define STEADY TRAIN " --optimizer sgd --lr 0.001"
#define ENDLESS STEADY " --steps 10000000 --checkpoint-every 5 --log-every 5 --out run"

/* The script has the functions of ./script.sh. The result's `err` ends with launch's log. */
command_result run_script(const char *script);
/* The same beside the hosts of a test bed with these flags. Skips the test where there is none. */
command_result run_script_on_hosts(const char *testbed_flags, const char *script);

/* That `run` has the losses and weights of one process that took as many steps. */
void assert_undisturbed(const char *run);

#endif
