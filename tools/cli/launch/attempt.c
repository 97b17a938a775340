#include "launch/attempt.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "base/common.h"
#include "base/scan.h"
#include "base/units.h"

/* Waits, in beats. */
enum {
    GRACE_BEATS = 2, /* for mpirun to pass on the last lines and remove its files */
    CLEANING_BEATS = 3 * CLI_BEATS_PER_TIMEOUT,
    STARTING_BEATS = 6 * CLI_BEATS_PER_TIMEOUT, /* until the ranks have met */
};

typedef struct {
    cli_host *host;
    cli_report report;
} sighting;

typedef struct {
    cli_attempt *result;
    cli_hosts *hosts;
    const cli_attempt_options *options;
    cli_host_listener listener;
    int number;
    cli_child mpirun;
    double started_at, ended_at; /* the second is when its ranks had nothing left to do */

    int joined, ended;
    cli_reason reason;
    sighting failure, casualty, broken; /* the first of each */
    bool is_start_overdue;
    bool is_being_ended; /* so a rank's death is no news */
    char mpirun_fault[100];
} watch;

static void note_first(sighting *first, cli_host *host, const cli_report *report)
{
    if (!first->host)
        *first = (sighting){host, *report};
}

static void on_rank(void *context, cli_host *host, const cli_report *report)
{
    watch *w = context;
    cli_attempt *result = w->result;
    if (report->rank >= 0) {
        host->first_rank = BT_MIN(host->first_rank, report->rank);
        host->last_rank = BT_MAX(host->last_rank, report->rank);
    }
    if (report->rank == 0)
        result->first_host = host;
    result->saved_step = BT_MAX(result->saved_step, report->saved_step);
    result->has_trained |= report->state == CLI_RANK_TRAINING;
    bool joins = report->state == CLI_RANK_STARTING && report->rank < 0;
    w->joined += joins;
    host->joined_ranks += joins;
    if (report->state == CLI_RANK_ENDED) {
        w->ended++;
        w->reason = BT_MAX(w->reason, report->reason);
        host->is_evicted |= report->reason == CLI_EVICTED;
        if (report->error.status != BATON_OK)
            note_first(&w->failure, host, report);
        if (!w->ended_at && (w->failure.host || w->ended == w->joined))
            w->ended_at = bt_now();
    } else if (report->state == CLI_RANK_BROKEN) {
        note_first(&w->broken, host, report);
    } else if (report->state > CLI_RANK_BROKEN && !w->is_being_ended && !w->broken.host) {
        note_first(&w->casualty, host, report);
    }
}

static void on_loss(void *context, cli_host *host)
{
    watch *w = context;
    w->result->culprit = w->result->lost_count++ ? NULL : host;
}

static baton_status attend(watch *w, baton_error *err)
{
    baton_status status = cli_hosts_attend(w->hosts, &w->listener, err);
    if (w->mpirun.is_open)
        cli_channel_fill(&w->mpirun.channel);
    return status;
}

/* Whether each of the job's hosts that is up has said so. One that takes too long is lost. */
static bool all_hosts_are(watch *w, cli_state state, double since)
{
    bool is_overdue = bt_now() - since > CLEANING_BEATS * cli_hosts_beat(w->hosts), all = true;
    CLI_EACH_HOST (host, w->hosts) {
        if (!host->is_in_job || host->state != CLI_HOST_UP ||
            (host->report.job == w->number && host->report.state == state))
            continue;
        if (is_overdue)
            cli_hosts_lose(w->hosts, host, &w->listener, "its processes cannot be killed");
        all &= is_overdue;
    }
    return all;
}

/* Steps make a folder a used one, so none is taken until launch knows that it must resume there. */
static cli_wish current_wish(const watch *w)
{
    if (!w->options->resumes && !w->result->has_trained)
        return CLI_HOLD;
    if (cli_is_asked_to_stop())
        return CLI_STOP;
    return w->options->wants_other_hosts(w->options->context) ? CLI_PAUSE : CLI_RUN;
}

static bool note_mpirun_fault(watch *w, const char *what, double since)
{
    bt_format(w->mpirun_fault, sizeof w->mpirun_fault, "mpirun %s for %s", what,
              bt_show_seconds(bt_now() - since).text);
    return true;
}

static bool must_end(watch *w)
{
    double now = bt_now(), timeout = w->hosts->order.timeout;
    if (!cli_child_runs(&w->mpirun)) {
        if (WIFSIGNALED(w->mpirun.status))
            bt_format(w->mpirun_fault, sizeof w->mpirun_fault, "mpirun was killed by signal %d",
                      WTERMSIG(w->mpirun.status));
        return true;
    }
    if (w->result->lost_count || w->casualty.host || w->broken.host || cli_is_asked_to_quit() ||
        (w->failure.host && w->ended == w->joined))
        return true;
    if (w->ended_at && now - w->ended_at > timeout) {
        if (w->ended == w->joined)
            cli_launch_log("ending mpirun, which lingers although its ranks are done");
        return true;
    }
    if (w->mpirun.stopped_at && now - w->mpirun.stopped_at > timeout)
        return note_mpirun_fault(w, "has been stopped", w->mpirun.stopped_at);
    if (w->result->first_host || w->ended ||
        now - w->started_at <= STARTING_BEATS * cli_hosts_beat(w->hosts))
        return false;
    w->is_start_overdue = true;
    return w->joined || note_mpirun_fault(w, "has started no rank", w->started_at);
}

static baton_status start_and_watch(watch *w, baton_error *err)
{
    baton_status status = BATON_OK;
    cli_hosts_order(w->hosts, w->number, current_wish(w));
    for (double since = bt_now(); status == BATON_OK && !all_hosts_are(w, CLI_HOST_READY, since);)
        status = attend(w, err);
    if (status != BATON_OK || w->result->lost_count)
        return status;
    w->started_at = bt_now();
    status = cli_mpirun_start(&w->mpirun, w->hosts->mpirun, w->options->job, w->options->ranks,
                              "job", w->number, false, err);
    while (status == BATON_OK && !must_end(w)) {
        cli_hosts_order(w->hosts, w->number, current_wish(w));
        status = attend(w, err);
    }
    return status;
}

/* A watcher tells all that its ranks have said before it says that it is clean. */
static baton_status clean_up(watch *w, baton_error *err)
{
    baton_status status = BATON_OK;
    w->is_being_ended = w->mpirun.pid != 0;
    cli_hosts_order(w->hosts, w->number, CLI_END);
    cli_child_end(&w->mpirun, GRACE_BEATS * cli_hosts_beat(w->hosts));
    for (double since = bt_now(); status == BATON_OK && (cli_child_runs(&w->mpirun) ||
                                                         !all_hosts_are(w, CLI_HOST_CLEAN, since));)
        status = attend(w, err);
    if (w->mpirun.is_open) {
        cli_channel_fill(&w->mpirun.channel);
        BT_SWAP(w->result->output, w->mpirun.channel.received);
    }
    return status;
}

/* The host of the rank whose number follows `words` in a message; NULL if there is none. */
static cli_host *host_named(const watch *w, const char *message, const char *words)
{
    const char *found = strstr(message, words);
    long rank = found ? strtol(found + strlen(words), NULL, 10) : -1;
    CLI_EACH_HOST (host, w->hosts)
        if (host->is_in_job && host->first_rank <= rank && rank <= host->last_rank)
            return host;
    return NULL;
}

/* The ranks agree on one message, which names the rank that failed unless that is the first. */
static cli_outcome judge_failure(const watch *w)
{
    cli_attempt *result = w->result;
    result->error = w->failure.report.error;
    const char *message = result->error.message;
    result->culprit = bt_starts_with(message, "on rank ") ? host_named(w, message, "on rank ")
                                                          : result->first_host;
    if (result->error.status == BATON_EINPUT)
        return result->has_trained ? CLI_HOPELESS : CLI_REFUSED;
    return result->error.status == BATON_ENUMERIC ? CLI_HOPELESS : CLI_FAILED;
}

/* A rank that hangs before it has found its watcher is missed by no one else. */
static cli_host *host_with_fewest_ranks(const watch *w)
{
    cli_host *found = NULL;
    CLI_EACH_HOST (host, w->hosts)
        if (host->is_in_job && (!found || host->joined_ranks <= found->joined_ranks))
            found = host;
    return found;
}

static cli_outcome judge_silence(const watch *w)
{
    cli_attempt *result = w->result;
    baton_error *error = &result->error;
    if (w->mpirun_fault[0]) {
        bt_error_set(error, BATON_ESYSTEM, "%s", w->mpirun_fault);
    } else if (w->is_start_overdue) {
        result->culprit = host_with_fewest_ranks(w);
        bt_error_set(error, BATON_ESYSTEM,
                     "the ranks have not all met within %s. If hosts have several networks, name "
                     "one: --mca btl_tcp_if_include eth0",
                     bt_show_seconds(STARTING_BEATS * cli_hosts_beat(w->hosts)).text);
    } else if (w->casualty.host) {
        result->culprit = w->casualty.host;
        bt_error_set(error, BATON_ESYSTEM, "a rank on %s has %s", w->casualty.host->line.name,
                     w->casualty.report.state == CLI_RANK_SILENT ? "hung" : "died");
    } else if (w->broken.host) {
        *error = w->broken.report.error;
        result->culprit = host_named(w, error->message, " for rank ");
    } else {
        bt_error_set(error, BATON_ESYSTEM, "mpirun has ended with status %d%s",
                     WEXITSTATUS(w->mpirun.status), w->joined ? "" : " and started no rank");
        return w->joined ? CLI_FAILED : CLI_NOT_STARTED;
    }
    return CLI_FAILED;
}

static cli_outcome judge(const watch *w)
{
    cli_attempt *result = w->result;
    bool is_saved = w->joined && w->ended == w->joined && !w->failure.host && result->first_host;
    if (is_saved && (w->reason == CLI_PAUSED || w->reason == CLI_EVICTED))
        return CLI_INTERRUPTED;
    /* Where the result or its summary has gone with a host, the next job makes them again. */
    if (is_saved && result->output.length && result->first_host->state == CLI_HOST_UP)
        return CLI_FINISHED;
    if (w->failure.host)
        return judge_failure(w);
    if (!result->lost_count)
        return judge_silence(w);
    bt_error_set(&result->error, BATON_ESYSTEM, "%s lost",
                 result->culprit ? "a host was" : "hosts were");
    return CLI_HOSTS_LOST;
}

baton_status cli_attempt_run(cli_attempt *out, cli_hosts *hosts, const cli_attempt_options *options,
                             baton_error *err)
{
    watch w = {.result = out, .hosts = hosts, .options = options, .number = hosts->order.job + 1};
    w.listener = (cli_host_listener){on_rank, on_loss, &w};
    *out = (cli_attempt){0};
    CLI_EACH_HOST (host, hosts) {
        host->first_rank = INT_MAX;
        host->last_rank = -1;
        host->joined_ranks = 0;
        host->is_evicted = false;
    }
    baton_status status = start_and_watch(&w, err);
    if (status == BATON_OK)
        status = clean_up(&w, err);
    if (status == BATON_OK)
        out->outcome = judge(&w);
    cli_child_free(&w.mpirun);
    cli_mpi_job_free(options->job);
    return status;
}
