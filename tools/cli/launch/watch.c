/* `baton watch`, which launch keeps running on each host. It answers launch's orders, passes them
 * on to the host's ranks, and kills what is left of a job: on order, or when launch falls silent.
 */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/common.h"
#include "cli.h"
#include "launch/leftovers.h"
#include "training/protocol.h"

/* How often it looks whether the killed have gone: a delay in each restart, against scans of /proc.
 */
#define SWEEP_PERIOD 0.03
/* For a daemon to remove its files, once its ranks are dead. */
enum { GRACE_BEATS = 2 };

typedef struct {
    const char *folder;
    double timeout;
} arguments;

typedef struct {
    cli_channel channel;
    cli_report report;
    double heard_at;
} rank_line;

typedef struct {
    const arguments *args;
    char own_series[64], job_series[64];
    int own_number;

    cli_channel launch;
    cli_order order;
    double heard_at;

    bt_arena arena; /* for one job */
    int listener;
    rank_line *ranks;
    int rank_count;
    struct pollfd *polled;
    int polled_capacity;

    cli_leftovers leftovers;
    int clean_job;
    double grace_ends_at;
} watcher;

static int last_ended_job(const cli_order *order)
{
    return order->wish == CLI_END ? order->job : order->job - 1;
}

/* Under the run's folder, or where that would be made. */
static double free_bytes(const char *folder)
{
    char path[PATH_MAX], *slash;
    struct statvfs disk;
    bt_format(path, sizeof path, "%s%s", *folder == '/' ? "/." : "./", folder);
    while (statvfs(path, &disk) != 0) {
        if (!(slash = strrchr(path, '/')))
            return 0;
        *slash = '\0';
    }
    return (double)disk.f_bavail * (double)disk.f_frsize;
}

/* It says only as much as is done. */
static void report_host(watcher *w)
{
    bool is_clean = w->clean_job >= last_ended_job(&w->order);
    cli_report report = {.job = w->clean_job, .state = CLI_HOST_CLEAN};
    if (is_clean && w->order.wish != CLI_END)
        report = (cli_report){.job = w->order.job, .state = CLI_HOST_READY};
    else if (is_clean)
        report.free_bytes = free_bytes(w->args->folder);
    cli_send_report(&w->launch, &report);
}

static bool is_news(const cli_report *report, const cli_report *last)
{
    return report->job != last->job || report->state != last->state || report->rank != last->rank ||
           report->saved_step != last->saved_step;
}

static void hear_rank(watcher *w, rank_line *rank)
{
    cli_report report;
    if (rank->channel.in < 0)
        return;
    for (const char *line; (line = cli_channel_next(&rank->channel));) {
        if (!cli_read_report(&report, line))
            continue;
        if (is_news(&report, &rank->report))
            cli_send_report(&w->launch, &report);
        rank->report = report;
        rank->heard_at = bt_now();
    }
    if (!rank->channel.has_ended && bt_now() - rank->heard_at <= w->order.timeout)
        return;
    if (rank->report.state < CLI_RANK_ENDED) {
        rank->report.job = w->order.job;
        rank->report.state = rank->channel.has_ended ? CLI_RANK_VANISHED : CLI_RANK_SILENT;
        cli_send_report(&w->launch, &rank->report);
    }
    cli_channel_close(&rank->channel);
}

static void greet_ranks(watcher *w)
{
    for (int fd; w->listener >= 0 && (fd = accept4(w->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        rank_line *rank = cli_is_own_user(fd) ? BT_PUSH(&w->arena, w->ranks, w->rank_count) : NULL;
        if (!rank) {
            close(fd);
            continue;
        }
        *rank = (rank_line){.report.rank = -1, .heard_at = bt_now()};
        cli_channel_open(&rank->channel, fd, fd);
        cli_send_order(&rank->channel, &w->order);
    }
}

/* Where two names stand for one host, the first of its watchers serves all its ranks. */
static baton_status listen_for_ranks(watcher *w, baton_error *err)
{
    char mark[96];
    struct sockaddr_un address;
    bt_format(mark, sizeof mark, "%s%d", w->job_series, w->order.job);
    socklen_t length = cli_watcher_address(&address, mark);
    w->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (w->listener >= 0 && bind(w->listener, (struct sockaddr *)&address, length) == 0 &&
        listen(w->listener, SOMAXCONN) == 0)
        return BATON_OK;
    if (errno != EADDRINUSE)
        return bt_fail_errno(err, BATON_ESYSTEM, "the ranks' socket", "open");
    close(w->listener);
    w->listener = -1;
    return BATON_OK;
}

/* The sweep comes before the ranks lose their lines, since they may be all that leads to their
 * daemon. */
static void end_job(watcher *w, int job)
{
    for (int i = 0; i < w->rank_count; i++)
        hear_rank(w, &w->ranks[i]);
    cli_leftovers_sweep(&w->leftovers, w->job_series, job);
    for (int i = 0; i < w->rank_count; i++)
        cli_channel_close(&w->ranks[i].channel);
    if (w->listener >= 0)
        close(w->listener);
    bt_arena_free(&w->arena);
    w->listener = -1;
    w->ranks = NULL;
    w->polled = NULL;
    w->rank_count = w->polled_capacity = 0;
    w->grace_ends_at = bt_now() + GRACE_BEATS * w->order.timeout / CLI_BEATS_PER_TIMEOUT;
}

static baton_status obey(watcher *w, const cli_order *order, baton_error *err)
{
    bool begins = order->job != w->order.job && order->wish != CLI_END;
    if (last_ended_job(order) > last_ended_job(&w->order))
        end_job(w, last_ended_job(order));
    w->order = *order;
    w->heard_at = bt_now();
    for (int i = 0; i < w->rank_count; i++)
        cli_send_order(&w->ranks[i].channel, order);
    baton_status status = begins ? listen_for_ranks(w, err) : BATON_OK;
    if (status == BATON_OK)
        report_host(w);
    return status;
}

static void keep_sweeping(watcher *w)
{
    int job = last_ended_job(&w->order);
    if (w->clean_job >= job)
        return;
    if (!cli_leftovers_sweep(&w->leftovers, w->job_series, job)) {
        w->clean_job = job;
        report_host(w);
    } else if (bt_now() > w->grace_ends_at) {
        cli_leftovers_kill_daemons(&w->leftovers);
    }
}

static baton_status await_news(watcher *w, baton_error *err)
{
    int count = 0;
    if (!BT_RESERVE(&w->arena, w->polled, w->polled_capacity, w->rank_count + 2))
        return bt_fail_memory(err);
    w->polled[count++] = (struct pollfd){.fd = w->launch.in, .events = POLLIN};
    w->polled[count++] = (struct pollfd){.fd = w->listener, .events = POLLIN};
    for (int i = 0; i < w->rank_count; i++)
        w->polled[count++] = (struct pollfd){.fd = w->ranks[i].channel.in, .events = POLLIN};
    double seconds = w->clean_job < last_ended_job(&w->order)
                         ? SWEEP_PERIOD
                         : bt_min(w->heard_at + w->order.timeout - bt_now(), 1);
    poll(w->polled, (nfds_t)count, 1 + (int)(1e3 * bt_max(seconds, 0)));
    return BATON_OK;
}

/* Orders that have waited while the host was frozen do not count. */
static bool is_abandoned(const watcher *w)
{
    return bt_now() - w->heard_at > w->order.timeout;
}

static baton_status serve(watcher *w, baton_error *err)
{
    baton_status status = BATON_OK;
    cli_order order;
    report_host(w);
    while (status == BATON_OK && !w->launch.has_ended) {
        status = await_news(w, err);
        if (is_abandoned(w))
            break;
        for (const char *line; status == BATON_OK && (line = cli_channel_next(&w->launch));)
            if (cli_read_order(&order, line))
                status = obey(w, &order, err);
        greet_ranks(w);
        for (int i = 0; i < w->rank_count; i++)
            hear_rank(w, &w->ranks[i]);
        keep_sweeping(w);
    }
    return status;
}

static void kill_all(watcher *w, const char *series, int last)
{
    cli_leftovers_sweep(&w->leftovers, series, last);
    cli_leftovers_kill_daemons(&w->leftovers);
}

static baton_status run(void *memory, baton_error *err)
{
    const arguments *args = memory;
    const char *mark = getenv(CLI_MARK_VARIABLE), *dash = mark ? strrchr(mark, '-') : NULL;
    if (!dash)
        return bt_fail_input(err, "only 'baton launch' starts this command");
    watcher w = {.args = args,
                 .own_number = (int)strtol(dash + 1, NULL, 10),
                 .order = {.wish = CLI_END, .timeout = args->timeout},
                 .heard_at = bt_now(),
                 .listener = -1};
    bt_format(w.own_series, sizeof w.own_series, "%.*s", (int)(dash + 1 - mark), mark);
    bt_format(w.job_series, sizeof w.job_series, "%.*s-job-", (int)strcspn(mark, "-"), mark);
    /* Signals for a whole host or job are the ranks' cue to save, which they need this one for. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2};
    for (int i = 0; i < BT_COUNT(ignored); i++)
        signal(ignored[i], SIG_IGN);

    kill_all(&w, w.own_series, w.own_number - 1);
    cli_channel_open(&w.launch, STDIN_FILENO, STDOUT_FILENO);
    baton_status status = serve(&w, err);
    end_job(&w, w.order.job);
    cli_leftovers_kill_daemons(&w.leftovers);
    /* Behind a cut link, its own daemon would wait for TCP to give up. */
    if (is_abandoned(&w))
        kill_all(&w, w.own_series, w.own_number);
    cli_channel_close(&w.launch);
    return status;
}

static const cli_flag flags[] = {
    {"--out", "DIR", CLI_TEXT, offsetof(arguments, folder), .help = "the run's folder",
     .required = true},
    {"--host-timeout", "TIME", CLI_SECONDS, offsetof(arguments, timeout),
     .help = "how long launch may be silent", .required = true},
    {0},
};

const cli_command cli_command_watch = {
    .name = "watch",
    .usage = "--out DIR --host-timeout TIME",
    .description = "Watches one host for 'baton launch', which starts it.",
    .groups = (const cli_group[]){{NULL, flags, 0}, {0}},
    .arguments_size = sizeof(arguments),
    .run = run,
};
