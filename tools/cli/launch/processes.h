/* This machine's processes, from /proc. */
#ifndef CLI_LAUNCH_PROCESSES_H
#define CLI_LAUNCH_PROCESSES_H

#include <sys/types.h>

#include "base/buffer.h"

typedef struct {
    pid_t pid, parent, session;
    unsigned long long began; /* tells it from a later process with its number */
    char name[16];
} cli_process;

/* False if it has ended. */
bool cli_process_find(cli_process *out, pid_t pid);

/* Calls `visit` for every other process that has not ended. */
void cli_processes_visit(void (*visit)(void *context, const cli_process *process), void *context);

/* Reads "cmdline" or "environ", whose words each end with a NUL, in place of what `out` held. */
void cli_process_read(bt_buffer *out, pid_t pid, const char *file);

#endif
