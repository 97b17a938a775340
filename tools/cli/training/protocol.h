/* What `baton launch`, its watchers and its ranks tell each other.
 *
 *     launch <-- mpirun's stdin and stdout --> a watcher on each host <-- a socket --> its ranks
 *
 * Orders go to the right and reports to the left, as lines of JSON. Each states how things stand,
 * and is repeated at every beat as a sign of life. */
#ifndef CLI_TRAINING_PROTOCOL_H
#define CLI_TRAINING_PROTOCOL_H

#include <sys/socket.h>
#include <sys/un.h>

#include "base/buffer.h"

/* Marks the processes of one mpirun, as "LAUNCH-SERIES-NUMBER". Every MPI hands a variable of this
 * name to the ranks, and Open MPI also writes it into its daemons' command lines. */
#define CLI_MARK_VARIABLE "OMPI_MCA_baton_launch"

/* So many signs of life must fail to come. Other waits are counted in beats too. */
enum { CLI_BEATS_PER_TIMEOUT = 10 };

typedef enum {
    CLI_HOLD,  /* take no step yet */
    CLI_RUN,   /* train */
    CLI_PAUSE, /* stop at the next checkpoint */
    CLI_STOP,  /* stop and save now */
    CLI_END,   /* kill what is left */
} cli_wish;

typedef struct {
    int job; /* from 1; all before it are to end */
    cli_wish wish;
    double timeout;
} cli_order;

typedef enum {
    CLI_HOST_READY, /* for the ranks of `job` */
    CLI_HOST_CLEAN, /* of all that `job` and earlier ones ran */
    CLI_RANK_STARTING,
    CLI_RANK_TRAINING,
    CLI_RANK_ENDED,
    CLI_RANK_BROKEN,   /* it ended because another cannot be reached */
    CLI_RANK_VANISHED, /* without a word */
    CLI_RANK_SILENT,
} cli_state;

/* Why a rank has asked the others to stop. The last of these prevails. */
typedef enum { CLI_NO_REASON, CLI_PAUSED, CLI_EVICTED, CLI_DONE } cli_reason;

typedef struct {
    int job;
    cli_state state;
    double free_bytes; /* of a clean host */
    int rank;          /* -1 until the ranks have met */
    int64_t saved_step;
    cli_reason reason;
    baton_error error;
} cli_report;

/* Lines over two descriptors, which may be one. No call blocks. */
typedef struct {
    int in, out;
    bt_buffer received, unsent;
    size_t taken; /* of `received` */
    bool has_ended;
} cli_channel;

/* Takes over the descriptors; -1 for a direction that is not used. */
void cli_channel_open(cli_channel *channel, int in, int out);
void cli_channel_close(cli_channel *channel);
/* Adds what has arrived to `received`. */
void cli_channel_fill(cli_channel *channel);
/* The next whole line, until the next call; NULL if none has arrived. */
const char *cli_channel_next(cli_channel *channel);

void cli_send_order(cli_channel *channel, const cli_order *order);
void cli_send_report(cli_channel *channel, const cli_report *report);
/* These pass over what mpirun may put around a message, and return false for any other line. */
bool cli_read_order(cli_order *out, const char *line);
bool cli_read_report(cli_report *out, const char *line);

/* Where the ranks with this mark find their host's watcher. Returns the address's length. */
socklen_t cli_watcher_address(struct sockaddr_un *out, const char *mark);

/* Any user of a host may reach, or take, such an address. */
bool cli_is_own_user(int socket);

#endif
