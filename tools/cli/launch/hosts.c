#include "launch/hosts.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/common.h"
#include "base/random.h"
#include "base/units.h"
#include "training/progress.h"

/* Waits, in beats. All are judgements. */
enum {
    /* Launch gives a host up a little after the host has given launch up and killed its ranks. */
    SILENCE_BEATS = CLI_BEATS_PER_TIMEOUT + 2,
    /* For a login, which is slower than any answer. A longer one delays a cut-off host's return. */
    CALL_BEATS = 6 * CLI_BEATS_PER_TIMEOUT,
    LONGEST_CALL_PAUSE_BEATS = CLI_BEATS_PER_TIMEOUT,
    GRACE_BEATS = 2, /* for mpirun to remove its files */
    FIRST_BAR_BEATS = 5,
    /* Each try of a host that is still at fault costs the steps since a checkpoint. */
    LONGEST_BAR_BEATS = 360 * CLI_BEATS_PER_TIMEOUT,
};

/* Less than this may come free on a busy disk without anybody having made room. */
#define NOTABLE_ROOM 1048576.0

void cli_launch_log(const char *format, ...)
{
    char line[2048];
    va_list args;
    va_start(args, format);
    bt_vformat(line, sizeof line, format, args);
    va_end(args);
    /* A progress bar may stand on the line. */
    fprintf(stderr, "%slaunch: %s\n", cli_on_terminal() ? "\r\033[K" : "", line);
}

double cli_hosts_beat(const cli_hosts *hosts)
{
    return hosts->order.timeout / CLI_BEATS_PER_TIMEOUT;
}

/* Moves the host of this name, or a new one, to `place`. No host is ever forgotten. */
static bool list_host(cli_hosts *hosts, const cli_host_line *line, int place)
{
    int at = place;
    while (at < hosts->count && strcasecmp(hosts->all[at]->line.name, line->name) != 0)
        at++;
    if (at == hosts->count) {
        cli_host *added = BT_NEW(&hosts->arena, cli_host, 1);
        if (!added || !BT_PUSH(&hosts->arena, hosts->all, hosts->count))
            return false;
        hosts->all[at] = added;
    }
    BT_SWAP(hosts->all[at], hosts->all[place]);
    hosts->all[place]->line = *line;
    return true;
}

static baton_status read_hostfile(cli_hosts *hosts, baton_error *err)
{
    cli_hostfile file;
    baton_status status = cli_hostfile_read(&file, hosts->hostfile, err);
    for (int i = 0; status == BATON_OK && i < file.count; i++)
        if (!list_host(hosts, &file.hosts[i], i))
            status = bt_fail_memory(err);
    for (int i = 0; status == BATON_OK && i < hosts->count; i++)
        hosts->all[i]->is_listed = i < file.count;
    cli_hostfile_free(&file);
    return status;
}

/* A pipe can be read only once, and a file that is being edited must not end the run. */
static void reread_hostfile(cli_hosts *hosts)
{
    struct stat info;
    baton_error problem = {0};
    if (stat(hosts->hostfile, &info) == 0 && !S_ISREG(info.st_mode))
        return;
    if (read_hostfile(hosts, &problem) != BATON_OK &&
        strcmp(problem.message, hosts->misread.message) != 0)
        cli_launch_log("warning: %s; keeping the hosts that it listed before", problem.message);
    hosts->misread = problem;
}

baton_status cli_hosts_open(cli_hosts *hosts, baton_error *err)
{
    return read_hostfile(hosts, err);
}

static void send_order(const cli_hosts *hosts, cli_host *host)
{
    cli_order order = hosts->order;
    if (!host->is_in_job && order.wish != CLI_END)
        order = (cli_order){order.job - 1, CLI_END, order.timeout};
    if (host->state == CLI_HOST_UP)
        cli_send_order(&host->watcher.channel, &order);
}

void cli_hosts_order(cli_hosts *hosts, int job, cli_wish wish)
{
    if (hosts->order.job == job && hosts->order.wish == wish)
        return;
    hosts->order.job = job;
    hosts->order.wish = wish;
    CLI_EACH_HOST (host, hosts)
        send_order(hosts, host);
}

static baton_status call(cli_hosts *hosts, cli_host *host, baton_error *err)
{
    cli_mpi_job job = {0};
    char series[32];
    bt_format(series, sizeof series, "host%016" PRIx64, bt_hash_text(0, host->line.name));
    cli_mpi_job_add_host(&job, &host->line);
    cli_mpi_job_add_word(&job, "watch");
    cli_mpi_job_add_word(&job, "--out=%s", hosts->folder);
    cli_mpi_job_add_word(&job, "--host-timeout=%gs", hosts->order.timeout);
    cli_child_free(&host->watcher);
    host->state = CLI_HOST_CALLED;
    host->heard_at = bt_now();
    host->complaint[0] = '\0';
    return cli_mpirun_start(&host->watcher, hosts->mpirun, &job, 1, series, ++host->calls, true,
                            err);
}

static void hang_up(const cli_hosts *hosts, cli_host *host)
{
    double beat = cli_hosts_beat(hosts);
    host->state = CLI_HOST_DOWN;
    host->call_at = bt_now() + beat * fmin(exp2(host->misses - 1), LONGEST_CALL_PAUSE_BEATS);
    cli_child_hang_up(&host->watcher);
    cli_child_end(&host->watcher, GRACE_BEATS * beat);
}

void cli_hosts_lose(cli_hosts *hosts, cli_host *host, const cli_host_listener *listener,
                    const char *why)
{
    cli_launch_log("%s is lost: %s", host->line.name, why);
    hang_up(hosts, host);
    if (host->is_in_job && listener)
        listener->on_loss(listener->context, host);
}

/* mpirun frames its messages with lines of dashes. */
static void note_complaint(cli_host *host, const char *line)
{
    size_t used = strlen(host->complaint);
    line += strspn(line, " \t");
    if (line[strspn(line, "-=* \r")])
        bt_format(host->complaint + used, sizeof host->complaint - used, "%s%.*s", used ? " " : "",
                  (int)strcspn(line, "\r"), line);
}

static void note_room(cli_host *host)
{
    double room = host->report.free_bytes;
    if (!host->is_full || host->report.state != CLI_HOST_CLEAN)
        return;
    host->full_bytes = fmin(host->full_bytes, room);
    if (room > host->full_bytes + NOTABLE_ROOM) {
        cli_launch_log("%s has room again: %s", host->line.name, bt_show_bytes(room).text);
        host->is_full = false;
        host->barred_until = 0;
    }
}

static void hear(cli_hosts *hosts, cli_host *host, const cli_host_listener *listener)
{
    cli_report report;
    for (const char *line; (line = cli_channel_next(&host->watcher.channel));) {
        if (!cli_read_report(&report, line)) {
            note_complaint(host, line);
            continue;
        }
        host->heard_at = bt_now();
        if (host->state == CLI_HOST_CALLED) {
            if (hosts->order.job)
                cli_launch_log("%s answers", host->line.name);
            host->state = CLI_HOST_UP;
            host->misses = 0;
            hosts->has_heard_any = true;
            send_order(hosts, host);
        }
        if (report.state <= CLI_HOST_CLEAN)
            host->report = report;
        else if (host->is_in_job && report.job == hosts->order.job && listener)
            listener->on_rank(listener->context, host, &report);
        note_room(host);
    }
}

static void note_miss(cli_hosts *hosts, cli_host *host)
{
    if (++host->misses == CLI_MISSES_OF_ABSENT_HOST)
        cli_launch_log("%s does not answer%s%s", host->line.name, host->complaint[0] ? ": " : "",
                       host->complaint);
    hang_up(hosts, host);
}

static baton_status attend_to(cli_hosts *hosts, cli_host *host, const cli_host_listener *listener,
                              baton_error *err)
{
    bool runs = cli_child_runs(&host->watcher);
    if (host->state == CLI_HOST_DOWN)
        return host->is_listed && !runs && bt_now() >= host->call_at ? call(hosts, host, err)
                                                                     : BATON_OK;
    double now = bt_now(), beat = cli_hosts_beat(hosts);
    hear(hosts, host, listener);
    if (host->state == CLI_HOST_CALLED) {
        if (!runs || now - host->heard_at > CALL_BEATS * beat)
            note_miss(hosts, host);
    } else if (!runs || host->watcher.channel.has_ended) {
        cli_hosts_lose(hosts, host, listener, "the connection has ended");
    } else if (now - host->heard_at > SILENCE_BEATS * beat) {
        char why[64];
        bt_format(why, sizeof why, "no sign of life for %s",
                  bt_show_seconds(now - host->heard_at).text);
        cli_hosts_lose(hosts, host, listener, why);
    } else if (!host->is_listed && !host->is_in_job) {
        hang_up(hosts, host);
    }
    return BATON_OK;
}

baton_status cli_hosts_attend(cli_hosts *hosts, const cli_host_listener *listener, baton_error *err)
{
    baton_status status = BATON_OK;
    cli_children_wait(hosts->beat_at - bt_now());
    if (bt_now() >= hosts->beat_at) {
        hosts->beat_at = bt_now() + cli_hosts_beat(hosts);
        CLI_EACH_HOST (host, hosts)
            send_order(hosts, host);
        reread_hostfile(hosts);
    }
    CLI_EACH_HOST (host, hosts)
        if (status == BATON_OK)
            status = attend_to(hosts, host, listener, err);
    return status;
}

void cli_hosts_bar(const cli_hosts *hosts, cli_host *host, bool is_full)
{
    double beats = is_full ? INFINITY : FIRST_BAR_BEATS * exp2(host->faults);
    host->faults++;
    host->barred_until = bt_now() + cli_hosts_beat(hosts) * fmin(beats, LONGEST_BAR_BEATS);
    host->is_full = is_full;
    host->full_bytes = host->report.free_bytes;
}

bool cli_host_is_barred(const cli_host *host)
{
    return bt_now() < host->barred_until;
}

baton_status cli_hosts_check_flags(cli_hosts *hosts, baton_error *err)
{
    cli_host here = {.line = {.name = "localhost"}};
    cli_mpi_job job = {0};
    cli_mpi_job_add_host(&job, &here.line);
    cli_mpi_job_add_word(&job, "--version");
    baton_status status =
        cli_mpirun_start(&here.watcher, hosts->mpirun, &job, 1, "check", 1, true, err);
    double deadline = bt_now() + CALL_BEATS * cli_hosts_beat(hosts);
    bool runs = status == BATON_OK;
    while (runs && status == BATON_OK && bt_now() < deadline && !cli_is_asked_to_stop()) {
        status = cli_hosts_attend(hosts, NULL, err);
        runs = cli_child_runs(&here.watcher);
        for (const char *line; (line = cli_channel_next(&here.watcher.channel));)
            note_complaint(&here, line);
    }
    if (status == BATON_OK && !runs && here.watcher.status != 0 && !hosts->has_heard_any)
        status = bt_fail_input(err, "%s cannot start baton with these flags: %s",
                               hosts->mpirun->program, here.complaint);
    cli_child_free(&here.watcher);
    return status;
}

void cli_hosts_close(cli_hosts *hosts)
{
    double deadline = bt_now() + hosts->order.timeout;
    CLI_EACH_HOST (host, hosts)
        if (host->state == CLI_HOST_UP)
            cli_child_hang_up(&host->watcher);
        else
            hang_up(hosts, host);
    for (int i = 0; i < hosts->count; i++) {
        while (cli_child_runs(&hosts->all[i]->watcher) && bt_now() < deadline)
            cli_children_wait(cli_hosts_beat(hosts));
        cli_child_free(&hosts->all[i]->watcher);
    }
    bt_arena_free(&hosts->arena);
}
