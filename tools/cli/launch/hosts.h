/* The hosts of the hostfile, and which of them answer. A host is up while its watcher does. */
#ifndef CLI_LAUNCH_HOSTS_H
#define CLI_LAUNCH_HOSTS_H

#include "launch/mpirun.h"

/* One call may fail by chance, as when sshd turns away a crowd of logins. */
enum { CLI_MISSES_OF_ABSENT_HOST = 2 };

typedef enum { CLI_HOST_DOWN, CLI_HOST_CALLED, CLI_HOST_UP } cli_host_state;

typedef struct {
    cli_host_line line;
    bool is_listed, is_first_listed; /* in the hostfile as it is now, and as it was at the start */

    cli_host_state state;
    cli_child watcher; /* its mpirun */
    cli_report report; /* the watcher's last */
    int calls, misses; /* all, and those in a row that failed */
    double heard_at, call_at;
    char complaint[400]; /* of its mpirun */

    int faults;          /* since it last helped to a checkpoint */
    double barred_until; /* it is left out while others will do */
    bool is_full;        /* more room than `full_bytes` lifts the bar */
    double full_bytes;

    bool is_in_job, is_evicted;
    int job_slots, joined_ranks, first_rank, last_rank;
    bool has_trained; /* in the last job that did */
    bool has_served;  /* in a job since the last checkpoint, so it may hold a part of that */
    bool is_awaited;  /* the next job cannot do without one such host */
} cli_host;

typedef struct {
    void (*on_rank)(void *context, cli_host *host, const cli_report *report);
    void (*on_loss)(void *context, cli_host *host);
    void *context;
} cli_host_listener;

/* The caller sets the first four fields, and zeroes the rest. */
typedef struct {
    const char *hostfile, *folder;
    const cli_mpirun *mpirun;
    cli_order order; /* for the hosts in the job */

    bt_arena arena;
    cli_host **all; /* the listed ones first, in the file's order */
    int count;
    baton_error misread; /* the last complaint about the hostfile */
    double beat_at;
    bool has_heard_any;
} cli_hosts;

#define CLI_EACH_HOST(host, hosts)                                                                 \
    for (cli_host **at_ = (hosts)->all, *(host);                                                   \
         at_ < (hosts)->all + (hosts)->count && ((host) = *at_); at_++)

/* Tells the user, on standard error. */
void cli_launch_log(const char *format, ...) BT_PRINTF(1, 2);

baton_status cli_hosts_open(cli_hosts *hosts, baton_error *err);
/* Lets the watchers clean up and go. */
void cli_hosts_close(cli_hosts *hosts);

double cli_hosts_beat(const cli_hosts *hosts);
void cli_hosts_order(cli_hosts *hosts, int job, cli_wish wish);

/* Waits for news, for at most a beat, and deals with it: reads the hostfile again, calls hosts that
 * are down, and gives up silent ones. `listener`, which may be NULL, hears of the job's hosts. */
baton_status cli_hosts_attend(cli_hosts *hosts, const cli_host_listener *listener,
                              baton_error *err);

/* Gives a host up as if its watcher had ended. */
void cli_hosts_lose(cli_hosts *hosts, cli_host *host, const cli_host_listener *listener,
                    const char *why);

/* Keeps a host out of the next jobs: for longer after each fault, or until its disk has room. */
void cli_hosts_bar(const cli_hosts *hosts, cli_host *host, bool is_full);
bool cli_host_is_barred(const cli_host *host);

/* Whether mpirun takes the user's flags at all, as tried on this machine. */
baton_status cli_hosts_check_flags(cli_hosts *hosts, baton_error *err);

#endif
