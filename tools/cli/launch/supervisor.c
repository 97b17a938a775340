#include "launch/supervisor.h"

#include <errno.h>
#include <math.h>

#include "base/common.h"
#include "base/units.h"
#include "launch/attempt.h"

/* The pause after failures in a row doubles from one beat up to so many. */
enum { LONGEST_BACKOFF_BEATS = 6 * CLI_BEATS_PER_TIMEOUT };
/* A job whose time is up still takes a step and saves. */
#define SHORTEST_MAX_TIME 0.001

typedef struct {
    const cli_launch_options *options;
    const cli_train_flags *flags;
    cli_hosts hosts;
    double deadline;
    int first_count, first_room; /* of the hostfile as it was at the start */

    cli_attempt last;
    bool has_trained, has_started, has_checked_flags;
    int64_t saved_step;
    int failures; /* since the last new checkpoint */
    double start_at, gather_until;
    bool frees_layout;
} supervisor;

/* How many ranks a host is good for. Where the hostfile does not say, mpirun may start more. */
static int room_of(const supervisor *s, int slots)
{
    int wanted = s->hosts.mpirun->ranks;
    return slots ? slots : wanted ? (int)bt_ceil_div(wanted, s->first_count) : 1;
}

/* mpirun's -n is the most. Hosts that the user has oversubscribed stay so, and no more. */
static int ranks_in(const supervisor *s, int room)
{
    int wanted = s->hosts.mpirun->ranks;
    int64_t share = bt_ceil_div((int64_t)room * wanted, s->first_room);
    return wanted ? (int)BT_MIN(wanted, BT_MAX(room, share)) : room;
}

static int job_ranks(const supervisor *s)
{
    int room = 0;
    CLI_EACH_HOST (host, &s->hosts)
        room += host->is_in_job ? room_of(s, host->job_slots) : 0;
    return ranks_in(s, room);
}

static bool is_usable(const cli_host *host)
{
    return host->is_listed && host->state == CLI_HOST_UP;
}

static bool is_welcome(const cli_host *host)
{
    return is_usable(host) &&
           (host->is_in_job || (host->is_awaited && !host->is_full) || !cli_host_is_barred(host));
}

static bool wants_other_hosts(void *context)
{
    const supervisor *s = context;
    int count = 0;
    bool differs = false;
    CLI_EACH_HOST (host, &s->hosts) {
        count += is_welcome(host);
        differs |= is_welcome(host) != host->is_in_job ||
                   (host->is_in_job && host->line.slots != host->job_slots);
    }
    return differs && count >= s->options->min_hosts;
}

/* Barred hosts are taken where the others are too few, and full ones last. */
static void choose_hosts(supervisor *s)
{
    int count = 0;
    CLI_EACH_HOST (host, &s->hosts)
        count += host->is_in_job = is_welcome(host);
    for (int takes_full = 0; takes_full < 2; takes_full++)
        CLI_EACH_HOST (host, &s->hosts)
            if (count < s->options->min_hosts && is_usable(host) && !host->is_in_job &&
                host->is_full == takes_full)
                count += host->is_in_job = true;
    CLI_EACH_HOST (host, &s->hosts) {
        host->job_slots = host->line.slots;
        host->has_served |= host->is_in_job;
        host->is_awaited = false;
        host->is_full &= !host->is_in_job;
    }
}

typedef struct {
    int listed, usable, undecided, awaited, arrived;
    int fewest_misses;
} census;

static census take_census(const supervisor *s)
{
    census c = {.fewest_misses = INT_MAX};
    CLI_EACH_HOST (host, &s->hosts) {
        if (!host->is_listed)
            continue;
        c.listed++;
        c.usable += is_usable(host);
        c.undecided += !is_usable(host) && host->misses < CLI_MISSES_OF_ABSENT_HOST;
        c.awaited += host->is_awaited;
        c.arrived += host->is_awaited && is_welcome(host);
        c.fewest_misses = BT_MIN(c.fewest_misses, host->misses);
    }
    return c;
}

/* That no host has ever answered points to a mistake rather than to a fault. */
static baton_status check_setup(supervisor *s, const census *c, baton_error *err)
{
    if (s->hosts.has_heard_any || !c->fewest_misses)
        return BATON_OK;
    if (c->fewest_misses >= BT_MAX(s->options->max_failures, CLI_MISSES_OF_ABSENT_HOST))
        return bt_fail(err, BATON_ESYSTEM, "%s: none of its hosts has answered in %d tries",
                       s->options->hostfile, c->fewest_misses);
    if (s->has_checked_flags)
        return BATON_OK;
    s->has_checked_flags = true;
    return cli_hosts_check_flags(&s->hosts, err);
}

static bool must_stop(const supervisor *s)
{
    return cli_is_asked_to_stop() || (s->hosts.order.job && bt_now() > s->deadline);
}

/* Returns when a job can start, or launch must stop. */
static baton_status await_hosts(supervisor *s, bool *is_ready, baton_error *err)
{
    baton_status status = BATON_OK;
    int told = -1;
    *is_ready = false;
    while (status == BATON_OK && !must_stop(s)) {
        census c = take_census(s);
        /* However slow logins are, the others get their time after the first. */
        if (!c.usable)
            s->gather_until = bt_now() + s->options->host_timeout;
        bool gathers = c.undecided && bt_now() < s->gather_until;
        bool are_few = c.usable < s->options->min_hosts;
        *is_ready = !gathers && !are_few && (c.arrived || !c.awaited) && bt_now() >= s->start_at;
        if (*is_ready || (are_few && bt_now() > s->deadline))
            break;
        if (are_few && !gathers && told != c.usable)
            cli_launch_log("waiting for hosts: %d of the %d in %s answer, and --min-hosts is %d",
                           told = c.usable, c.listed, s->options->hostfile, s->options->min_hosts);
        status = check_setup(s, &c, err);
        if (status == BATON_OK)
            status = cli_hosts_attend(&s->hosts, NULL, err);
    }
    return status;
}

static bool has_first_hosts(const supervisor *s)
{
    int count = 0;
    CLI_EACH_HOST (host, &s->hosts)
        count += host->is_in_job && host->is_first_listed;
    return count == s->first_count && job_ranks(s) == ranks_in(s, s->first_room);
}

static baton_status run_job(supervisor *s, baton_error *err)
{
    cli_mpi_job job = {0};
    bt_buffer names = {0};
    int count = 0;
    choose_hosts(s);
    CLI_EACH_HOST (host, &s->hosts)
        if (host->is_in_job) {
            cli_mpi_job_add_host(&job, &host->line);
            bt_buffer_printf(&names, "%s%s", count++ ? ", " : "", host->line.name);
        }
    cli_launch_log("job %d starts on %d host%s: %s", s->hosts.order.job + 1, count,
                   count == 1 ? "" : "s", names.failed ? "" : names.data);
    bt_buffer_free(&names);

    cli_train_start start = {
        .ranks = job_ranks(s),
        .resumes = s->flags->resumes || s->has_trained,
        .max_seconds = isinf(s->deadline) ? 0 : fmax(s->deadline - bt_now(), SHORTEST_MAX_TIME),
    };
    start.layout = s->frees_layout                             ? CLI_LAYOUT_FREE
                   : start.ranks == ranks_in(s, s->first_room) ? CLI_LAYOUT_AS_GIVEN
                                                               : CLI_LAYOUT_FITTED;
    cli_train_flags_write(&job, s->flags, &start);
    bt_buffer_free(&s->last.output);
    return cli_attempt_run(&s->last, &s->hosts,
                           &(cli_attempt_options){&job, s->hosts.mpirun->ranks ? start.ranks : 0,
                                                  start.resumes, wants_other_hosts, s},
                           err);
}

static void note_progress(supervisor *s)
{
    s->has_trained |= s->last.has_trained;
    CLI_EACH_HOST (host, &s->hosts)
        if (s->last.has_trained)
            host->has_trained = host->is_in_job;
    if (s->last.saved_step <= s->saved_step)
        return;
    s->saved_step = s->last.saved_step;
    s->failures = 0;
    CLI_EACH_HOST (host, &s->hosts) {
        host->has_served = host->is_in_job;
        if (host->is_in_job)
            host->faults = 0;
    }
}

static baton_status pass_on(const baton_error *cause, baton_error *err)
{
    *err = *cause;
    return cause->status;
}

static baton_status count_failure(supervisor *s, baton_error *err)
{
    if (++s->failures >= s->options->max_failures)
        return bt_fail(err, BATON_ESYSTEM,
                       "giving up after %d failure%s with no new checkpoint: %s", s->failures,
                       s->failures == 1 ? "" : "s", s->last.error.message);
    if (s->failures == 1)
        return BATON_OK;
    double pause = cli_hosts_beat(&s->hosts) * fmin(exp2(s->failures - 2), LONGEST_BACKOFF_BEATS);
    cli_launch_log("%d failures with no new checkpoint; the next job starts in %s", s->failures,
                   bt_show_seconds(pause).text);
    s->start_at = bt_now() + pause;
    return BATON_OK;
}

static void drop(supervisor *s, cli_host *host, const char *why)
{
    cli_launch_log("dropping %s: %s", host->line.name, why);
    cli_hosts_bar(&s->hosts, host, strstr(why, strerror(ENOSPC)) || strstr(why, strerror(EDQUOT)));
}

static baton_status after_failure(supervisor *s, baton_error *err)
{
    if (s->last.culprit)
        drop(s, s->last.culprit, s->last.error.message);
    else
        cli_launch_log("job %d has failed: %s", s->hosts.order.job, s->last.error.message);
    return count_failure(s, err);
}

/* A host's first loss is expected of it, and is no failure. Several at once have a common cause,
 * such as a pause of this machine, so they get time to come back together. */
static baton_status after_loss(supervisor *s, baton_error *err)
{
    cli_host *host = s->last.culprit;
    if (!host) {
        s->gather_until = bt_now() + s->options->host_timeout;
        return count_failure(s, err);
    }
    drop(s, host, "it was lost");
    return host->faults > 1 ? count_failure(s, err) : BATON_OK;
}

/* A host that is away may have a part of the checkpoint, the inputs, or memory that is needed. */
static bool is_missed(const supervisor *s, const cli_host *host)
{
    return host->is_listed && !host->is_in_job &&
           (host->has_served || strstr(s->last.error.message, "holds no whole checkpoint"));
}

/* Bad input ends the launch, unless it is bad only for these hosts. */
static baton_status after_refusal(supervisor *s, bool had_free_layout, baton_error *err)
{
    const cli_attempt *last = &s->last;
    bool is_one_hosts = s->has_trained && last->culprit && last->culprit != last->first_host;
    bool may_be_layout = s->flags->has_layout && !had_free_layout && !has_first_hosts(s);
    bool is_any_away = false, is_any_new = false;
    CLI_EACH_HOST (host, &s->hosts) {
        is_any_away |= is_missed(s, host);
        is_any_new |= s->has_trained && host->is_in_job && !host->has_trained;
    }
    if (is_one_hosts)
        return after_failure(s, err);
    if (!may_be_layout && !is_any_away && !is_any_new)
        return pass_on(&last->error, err);
    cli_launch_log("job %d was refused: %s", s->hosts.order.job, last->error.message);
    if (may_be_layout) {
        cli_launch_log("trying without --plan, --stages and --schedule");
        s->frees_layout = true;
        return BATON_OK;
    }
    CLI_EACH_HOST (host, &s->hosts) {
        host->is_awaited = is_missed(s, host);
        if (host->is_awaited)
            cli_launch_log("waiting for %s%s", host->is_full ? "room on " : "", host->line.name);
        else if (!is_any_away && host->is_in_job && !host->has_trained)
            drop(s, host, "the run went on without it");
    }
    return is_any_away ? BATON_OK : count_failure(s, err);
}

static void after_interruption(supervisor *s)
{
    CLI_EACH_HOST (host, &s->hosts)
        if (host->is_evicted)
            drop(s, host, "its ranks got SIGTERM");
    s->failures = 0;
}

/* Fails if no job is to follow the last. */
static baton_status prepare_next(supervisor *s, baton_error *err)
{
    bool had_free_layout = s->frees_layout;
    s->frees_layout = false;
    switch (s->last.outcome) {
    case CLI_FINISHED:
    case CLI_INTERRUPTED:
        after_interruption(s);
        return BATON_OK;
    case CLI_REFUSED:
        return after_refusal(s, had_free_layout, err);
    case CLI_HOPELESS:
        return pass_on(&s->last.error, err);
    case CLI_HOSTS_LOST:
        return after_loss(s, err);
    case CLI_NOT_STARTED:
        if (s->last.output.length)
            fputs(s->last.output.data, stderr);
        /* Once may be a login that failed. */
        if (!s->has_started && s->failures)
            return bt_fail_input(err, "%s; check its flags", s->last.error.message);
        break;
    case CLI_FAILED:
        break;
    }
    return after_failure(s, err);
}

static baton_status conclude(supervisor *s, baton_error *err)
{
    char *output;
    const char *cause = cli_is_asked_to_stop() ? "stopped by a signal" : "--max-time has passed";
    if (!s->hosts.order.job)
        return bt_fail(err, BATON_ESYSTEM, "%s before any job had started", cause);
    if (s->last.outcome > CLI_INTERRUPTED)
        return bt_fail(err, BATON_ESYSTEM,
                       "%s with no job to save the run; --resume goes on from its last checkpoint",
                       cause);
    if (!s->flags->is_dry)
        cli_launch_log("the result is in %s on %s", s->flags->out, s->last.first_host->line.name);
    baton_status status = bt_buffer_take(&s->last.output, &output, err);
    return status == BATON_OK ? cli_print_result(output, err) : status;
}

/* Without checkpoints, no job can go on from where another has stopped. */
static bool is_last_job(const supervisor *s)
{
    return s->last.outcome == CLI_FINISHED || cli_is_asked_to_quit() ||
           (s->last.outcome == CLI_INTERRUPTED && !s->flags->has_checkpoints);
}

static baton_status run_jobs(supervisor *s, baton_error *err)
{
    for (;;) {
        bool is_ready;
        baton_status status = await_hosts(s, &is_ready, err);
        if (status == BATON_OK && is_ready)
            status = run_job(s, err);
        if (status != BATON_OK || !is_ready || is_last_job(s))
            return status;
        note_progress(s);
        s->has_started |= s->last.first_host != NULL;
        status = prepare_next(s, err);
        if (status != BATON_OK)
            return status;
        CLI_EACH_HOST (host, &s->hosts)
            host->is_in_job = false;
    }
}

baton_status cli_supervise(const cli_launch_options *options, const cli_mpirun *mpirun,
                           const cli_train_flags *flags, baton_error *err)
{
    supervisor s = {
        .options = options,
        .flags = flags,
        .hosts = {options->hostfile, flags->out, mpirun, {0, CLI_END, options->host_timeout}},
        .deadline = flags->max_seconds ? bt_now() + flags->max_seconds : INFINITY,
    };
    baton_status status = cli_hosts_open(&s.hosts, err);
    s.first_count = s.hosts.count;
    CLI_EACH_HOST (host, &s.hosts) {
        s.first_room += room_of(&s, host->line.slots);
        host->is_first_listed = true;
    }
    if (status == BATON_OK && !flags->has_checkpoints)
        cli_launch_log("warning: with --checkpoint-every 0, a fault costs all steps, and no host "
                       "can join");
    if (status == BATON_OK)
        status = run_jobs(&s, err);
    if (status == BATON_OK)
        status = conclude(&s, err);
    bt_buffer_free(&s.last.output);
    cli_hosts_close(&s.hosts);
    return status;
}
