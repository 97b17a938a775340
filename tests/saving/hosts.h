/* Jobs on four hosts of the test bed that share no folder. Host i's files are in host<i>/. */
#ifndef TEST_SAVING_HOSTS_H
#define TEST_SAVING_HOSTS_H

#include "runtime/jobs.h"

/* Under SGD, other plans give the same result within rounding. */
#define SMALL_RUN TRAIN " --optimizer sgd --momentum 0.9 --lr 0.05 --micro-batch 1"
#define ROUNDING 2e-5

/* Puts the model and the text on host 0 alone. */
void write_first_host(void);

/* Runs a script beside the hosts, or skips the test where there can be none. In the script,
 * `on HOSTS ARGUMENTS` runs baton with a rank for each digit of HOSTS, as in `on 201 train ...`. */
command_result run_beside_hosts(const char *testbed_flags, const char *script);

command_result run_on(const char *hosts, const char *format, ...) BT_PRINTF(2, 3);

/* How many files match a pattern of the shell. */
int count_files(const char *pattern);

#endif
