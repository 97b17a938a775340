/* The programs that launch starts. Each has a session of its own, all of which ends with it, and
 * none outlives launch, however that ends. */
#ifndef CLI_LAUNCH_CHILDREN_H
#define CLI_LAUNCH_CHILDREN_H

#include <sys/types.h>

#include "training/protocol.h"

/* Around all other calls. The second kills whatever still runs. */
baton_status cli_children_open(baton_error *err);
void cli_children_close(void);

/* Sleeps until a child has written or ended, or a signal has come, for at most `seconds`. */
void cli_children_wait(double seconds);

/* Whether a signal has asked launch to stop, and whether a second Ctrl-C has followed. */
bool cli_is_asked_to_stop(void);
bool cli_is_asked_to_quit(void);

/* Starts as {0}. */
typedef struct {
    pid_t pid;           /* 0 once it has ended */
    cli_channel channel; /* to its standard input, and from its output */
    bool is_open;
    int status;                 /* as from wait */
    double kill_at, stopped_at; /* 0 unless it is to end, or is stopped */
} cli_child;

typedef struct {
    char *const *words;     /* ends with NULL */
    char *const *variables; /* to add, as NAME=VALUE; ends with NULL */
    int kept_file;          /* a descriptor that it inherits */
    bool is_private;        /* it reads from the channel, and its errors come through that too */
    bool needs_folder;      /* a $TMPDIR of its own, which ends with it */
} cli_program;

baton_status cli_child_start(cli_child *child, const cli_program *program, baton_error *err);
/* Collects a child that has ended, and kills one whose time is up. Returns whether it runs. */
bool cli_child_runs(cli_child *child);
/* Kills it unless it ends within `grace` seconds. SIGTERM would crash an mpirun that is ending. */
void cli_child_end(cli_child *child, double grace);
/* Ends its standard input. */
void cli_child_hang_up(cli_child *child);
/* Kills it if it runs, and leaves {0}. */
void cli_child_free(cli_child *child);

#endif
