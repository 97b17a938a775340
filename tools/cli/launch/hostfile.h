/* Hostfiles, in Open MPI's form and in MPICH's. docs/launch.md has the format. */
#ifndef CLI_LAUNCH_HOSTFILE_H
#define CLI_LAUNCH_HOSTFILE_H

#include "base/memory.h"

typedef struct {
    char name[256];
    int slots, max_slots; /* 0 where the file does not say */
    char options[256];    /* such as " port=22", for mpirun */
} cli_host_line;

/* Starts as {0}. Each host comes once, in the order of the file. */
typedef struct {
    bt_arena arena;
    cli_host_line *hosts;
    int count;
} cli_hostfile;

/* Release `*out` with cli_hostfile_free, also after a failure. */
baton_status cli_hostfile_read(cli_hostfile *out, const char *path, baton_error *err);
void cli_hostfile_free(cli_hostfile *hostfile);

#endif
