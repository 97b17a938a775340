#include "training/lifeline.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/common.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static pthread_cond_t has_news = PTHREAD_COND_INITIALIZER;
static cli_channel channel;
static cli_report report = {.state = CLI_RANK_STARTING, .rank = -1};
static cli_order order = {.wish = CLI_RUN};

static double timeout;
static _Atomic double heard_at;

static _Noreturn void leave(void)
{
    _exit(EXIT_FAILURE);
}

/* A rank that thaws may have been replaced, and must not write to the run's folder again. */
static void leave_if_given_up(int number)
{
    (void)number;
    /* A beat after its watcher would have killed it, and a beat before launch goes on. */
    if (bt_now() - heard_at > timeout + timeout / CLI_BEATS_PER_TIMEOUT)
        leave();
}

/* The rank answers each order. So it needs no clock of its own, and a slow step delays nothing. */
static void answer_orders(int wait_milliseconds)
{
    poll(&(struct pollfd){.fd = channel.in, .events = POLLIN}, 1, wait_milliseconds);
    if (timeout)
        leave_if_given_up(0);
    pthread_mutex_lock(&lock);
    for (const char *line; (line = cli_channel_next(&channel));)
        if (cli_read_order(&order, line)) {
            heard_at = bt_now();
            report.job = order.job;
            cli_send_report(&channel, &report);
        }
    if (channel.has_ended)
        leave();
    pthread_cond_signal(&has_news);
    pthread_mutex_unlock(&lock);
}

static void *keep_answering(void *unused)
{
    for (;;)
        answer_orders((int)bt_min(1e3 * timeout / CLI_BEATS_PER_TIMEOUT, 1e3));
    return unused;
}

void cli_lifeline_connect(void)
{
    const char *mark = getenv(CLI_MARK_VARIABLE);
    if (!mark)
        return;
    struct sockaddr_un address;
    socklen_t length = cli_watcher_address(&address, mark);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, length) != 0 || !cli_is_own_user(fd)) {
        fputs("baton: this rank cannot reach the watcher that launch started on its host\n",
              stderr);
        leave();
    }
    cli_channel_open(&channel, fd, fd);
    while (!order.timeout)
        answer_orders(-1);
    timeout = order.timeout;

    /* It lets this job take the run's folder from a frozen rank of an earlier one. */
    char launch[64];
    bt_format(launch, sizeof launch, "%.*s", (int)strcspn(mark, "-"), mark);
    setenv("BATON_LAUNCH_ID", launch, 1);

    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, keep_answering, NULL) != 0) {
        fputs("baton: cannot start a thread\n", stderr);
        leave();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = leave_if_given_up, .sa_flags = SA_RESTART},
              NULL);
}

double cli_lifeline_timeout(void)
{
    return timeout;
}

cli_wish cli_lifeline_wish(void)
{
    pthread_mutex_lock(&lock);
    cli_wish wish = order.wish;
    pthread_mutex_unlock(&lock);
    return wish;
}

static void send_report(void)
{
    if (timeout)
        cli_send_report(&channel, &report);
}

void cli_lifeline_tell_rank(int rank)
{
    pthread_mutex_lock(&lock);
    report.rank = rank;
    send_report();
    pthread_mutex_unlock(&lock);
}

void cli_lifeline_tell_training(void)
{
    pthread_mutex_lock(&lock);
    report.state = CLI_RANK_TRAINING;
    send_report();
    while (order.wish == CLI_HOLD)
        pthread_cond_wait(&has_news, &lock);
    pthread_mutex_unlock(&lock);
}

void cli_lifeline_tell_step(int64_t saved_step, cli_reason reason)
{
    pthread_mutex_lock(&lock);
    bool is_news = report.rank == 0 && report.saved_step != saved_step;
    if (is_news)
        report.saved_step = saved_step;
    report.reason = reason;
    if (is_news)
        send_report();
    pthread_mutex_unlock(&lock);
}

void cli_lifeline_tell_end(baton_status status, const baton_error *err, bool is_broken)
{
    pthread_mutex_lock(&lock);
    report.state = is_broken ? CLI_RANK_BROKEN : CLI_RANK_ENDED;
    if (status != BATON_OK)
        report.error = *err;
    report.error.status = status;
    send_report();
    pthread_mutex_unlock(&lock);
}
