#include "runtime/train/replanner.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "runtime/measure/cache.h"
#include "runtime/measure/speeds.h"
#include "runtime/planning/advisor.h"
#include "runtime/planning/stopwatch.h"
#include "runtime/train/plan_log.h"
#include "runtime/train/plan_switch.h"

/* A plan's first steps are each reviewed. After those, reviews take at most this share of the time,
 * so that short steps are reviewed several at once. */
enum { CLOSELY_WATCHED_STEPS = 10 };
#define REVIEW_SHARE 0.002
#define LONGEST_UNREVIEWED 10.0
/* Warm steps before their median is reported or kept. */
enum { TELLING_STEPS = 3 };

/* What rank 0 tells the others after a review. */
typedef struct {
    double predicted_seconds;
    int64_t next_review; /* a step */
    bool switches;
} verdict;

struct bt_replanner {
    bt_stopwatch stopwatch;
    verdict verdict;
    int unreviewed_steps;

    /* On rank 0. */
    bt_correction *correction;
    bt_advisor *advisor; /* NULL if the plan is to stay */
    bt_proposal proposal;
    baton_cluster *probed;
    double earlier_seconds; /* a step before the last switch, until its gain is reported; else 0 */
    double review_seconds;  /* the least that one has taken */
};

static bool may_switch(const baton_trainer *trainer)
{
    return trainer->team->size > 1 && strcmp(trainer->options.replan, "auto") == 0;
}

static baton_status start_correcting(baton_trainer *trainer, baton_error *err)
{
    bt_replanner *r = trainer->replanner;
    bt_run_plan *run_plan = &trainer->run_plan;
    const bt_run_setting *run = &run_plan->setting;
    bt_correction_setting setting = {trainer->team, r->stopwatch.kinds.numbers,
                                     r->stopwatch.kinds.count,
                                     (double)run->typical_length * run_plan->plan->micro_batch *
                                         (run->has_pairs ? BT_SIDES : 1)};
    BT_SWAP(r->probed, run_plan->probed);
    baton_status status =
        bt_correction_create(&r->correction, &setting, run_plan->profile, r->probed, err);
    if (status == BATON_OK)
        status = bt_correction_follow(r->correction, run_plan->plan, err);
    if (status == BATON_OK && may_switch(trainer) &&
        !(r->advisor = bt_advisor_create(run_plan, r->correction)))
        status = bt_fail_memory(err);
    return status;
}

static baton_status record_first_plan(baton_trainer *trainer, baton_error *err)
{
    bt_run_folder *folder = &trainer->folder;
    char path[PATH_MAX];
    if (!folder->held || (trainer->first_step >= trainer->options.steps &&
                          bt_path_exists(bt_path_join(path, folder->path, "plan.json"))))
        return BATON_OK;
    trainer->plan_number = bt_plan_log_number(folder, trainer->run_plan.plan);
    bt_plan_entry entry = {trainer->first_step + 1, .number = trainer->plan_number};
    return bt_plan_log_add(folder, &trainer->run_plan, &entry, !trainer->options.resume, err);
}

/* Rank 0 has the plan's number and price, and `status` says whether all went well there. */
static baton_status begin_plan(baton_trainer *trainer, baton_status status, baton_error *err)
{
    baton_team *team = trainer->team;
    bt_replanner *r = trainer->replanner;
    double figures[] = {trainer->plan_number, baton_plan_step_seconds(trainer->run_plan.plan)};
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, figures, sizeof figures, 0, err);
    if (status != BATON_OK)
        return status;
    trainer->plan_number = (int)figures[0];
    trainer->predicted_seconds = figures[1];
    trainer->plan_step = trainer->progress.step;
    r->verdict = (verdict){.next_review = trainer->plan_step + 1};
    bt_stopwatch_reset(&r->stopwatch);
    return BATON_OK;
}

baton_status bt_replanner_create(baton_trainer *trainer, baton_error *err)
{
    bt_replanner *r = trainer->replanner = BT_NEW(&trainer->arena, bt_replanner, 1);
    bool has_room =
        r && bt_stopwatch_create(&r->stopwatch, trainer->team, trainer->model, &trainer->arena);
    baton_status status = has_room ? BATON_OK : bt_fail_memory(err);
    trainer->plan_number = 1;
    if (status == BATON_OK && trainer->team->rank == 0)
        status = start_correcting(trainer, err);
    if (status == BATON_OK)
        status = record_first_plan(trainer, err);
    return begin_plan(trainer, status, err);
}

void bt_replanner_free(bt_replanner *r)
{
    if (!r)
        return;
    bt_advisor_free(r->advisor);
    bt_correction_free(r->correction);
    bt_proposal_free(&r->proposal);
    baton_cluster_free(r->probed);
}

void bt_replanner_before_step(baton_trainer *trainer)
{
    bt_stopwatch *stopwatch = &trainer->replanner->stopwatch;
    trainer->engine->activity.nodes = stopwatch->nodes;
    if (may_switch(trainer) &&
        trainer->run_plan.plan->programs[trainer->team->rank].pass_count == 0)
        bt_stopwatch_probe(stopwatch, trainer->predicted_seconds,
                           trainer->run_plan.setting.unit_flops);
}

static void report_gain(baton_trainer *trainer)
{
    bt_replanner *r = trainer->replanner;
    if (r->earlier_seconds == 0 || trainer->timed_steps < TELLING_STEPS)
        return;
    double seconds = bt_median_step(trainer, BT_REMEMBERED_STEPS);
    bt_team_log(trainer->team, "plan %d: a step takes %s, and took %s: %.2f times as fast",
                trainer->plan_number, bt_show_seconds(seconds).text,
                bt_show_seconds(r->earlier_seconds).text, r->earlier_seconds / seconds);
    r->earlier_seconds = 0;
}

/* A correction that finds no memory leaves the figures as they were, which need not end a run. */
static void review(baton_trainer *trainer, double began)
{
    bt_replanner *r = trainer->replanner;
    int64_t step = trainer->progress.step, age = step - trainer->plan_step;
    bt_measured_steps measured = {r->stopwatch.timings, r->unreviewed_steps,
                                  bt_median_step(trainer, r->unreviewed_steps), age == 1};
    /* After a switch, the figures so far say more than a cold step. */
    bool counts = !measured.is_cold || trainer->plan_step == trainer->first_step;
    if (counts && bt_correction_add(r->correction, &measured, NULL) == BATON_OK && r->advisor &&
        !measured.is_cold)
        r->verdict.switches =
            bt_advise(&r->proposal, r->advisor, measured.steps, trainer->options.steps - step);
    report_gain(trainer);

    double predicted = r->verdict.predicted_seconds = bt_corrected_step(r->correction);
    r->review_seconds = age > 2 ? fmin(r->review_seconds, bt_now() - began) : bt_now() - began;
    double pause = fmin(r->review_seconds / REVIEW_SHARE, LONGEST_UNREVIEWED);
    r->verdict.next_review =
        step + 1 +
        (age < CLOSELY_WATCHED_STEPS ? 0 : (int64_t)fmin(pause / predicted, INT32_MAX / 2));
}

baton_status bt_replanner_after_step(baton_trainer *trainer, baton_error *err)
{
    bt_replanner *r = trainer->replanner;
    baton_team *team = trainer->team;
    bt_stopwatch_add_step(&r->stopwatch, &trainer->engine->activity);
    r->unreviewed_steps++;
    if (trainer->progress.step < r->verdict.next_review)
        return BATON_OK;
    double began = bt_now();
    baton_status status = bt_stopwatch_collect(&r->stopwatch, err);
    if (status == BATON_OK && team->rank == 0)
        review(trainer, began);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, &r->verdict, sizeof r->verdict, 0, err);
    trainer->predicted_seconds = r->verdict.predicted_seconds;
    r->unreviewed_steps = 0;
    bt_stopwatch_reset(&r->stopwatch);
    return status;
}

/* The trace of the plan before would be held against this one, so it makes way for a new trace. */
static void drop_trace(baton_trainer *trainer)
{
    char path[PATH_MAX];
    if (trainer->options.trace || !trainer->folder.held)
        return;
    bt_buffer_free(&trainer->trace.text);
    unlink(bt_path_join(path, trainer->folder.path, "trace.json"));
}

static baton_status record_switch(baton_trainer *trainer, const bt_plan_entry *entry,
                                  baton_error *err)
{
    bt_replanner *r = trainer->replanner;
    trainer->plan_number = entry->number;
    r->earlier_seconds = entry->earlier_step_seconds;
    bt_team_log(trainer->team, "plan %d: in place after %s", entry->number,
                bt_show_seconds(entry->move_seconds).text);
    bt_log_plan(&trainer->run_plan);
    drop_trace(trainer);
    baton_status status = bt_correction_follow(r->correction, trainer->run_plan.plan, err);
    if (status == BATON_OK && trainer->folder.held)
        status = bt_plan_log_add(&trainer->folder, &trainer->run_plan, entry, false, err);
    return status;
}

static void announce(bt_plan_entry *entry, char *cause, size_t size, const baton_trainer *trainer)
{
    const bt_replanner *r = trainer->replanner;
    bt_describe_cause(cause, size, r->advisor);
    *entry = (bt_plan_entry){.step = trainer->progress.step + 1,
                             .number = trainer->plan_number + 1,
                             .cause = cause,
                             .earlier_step_seconds = bt_corrected_step(r->correction),
                             .moved_bytes = r->proposal.moved_bytes};
    bt_team_log(trainer->team, "after step %" PRId64 ": %s", trainer->progress.step, cause);
    bt_team_log(trainer->team, "plan %d: moving %s between ranks, for steps of %s in place of %s",
                entry->number, bt_show_bytes(entry->moved_bytes).text,
                bt_show_seconds(baton_plan_step_seconds(r->proposal.next.plan)).text,
                bt_show_seconds(entry->earlier_step_seconds).text);
}

baton_status bt_replanner_between_steps(baton_trainer *trainer, baton_error *err)
{
    bt_replanner *r = trainer->replanner;
    bool leads = trainer->team->rank == 0, switched;
    bt_plan_entry entry = {0};
    char cause[300];
    if (!r->verdict.switches)
        return BATON_OK;
    r->verdict.switches = false;
    if (leads)
        announce(&entry, cause, sizeof cause, trainer);
    double start = bt_now();
    baton_status status = bt_switch_plan(&switched, trainer, &r->proposal, err);
    if (status != BATON_OK)
        return status;
    entry.move_seconds = bt_now() - start;
    bt_proposal_free(&r->proposal);
    if (leads)
        bt_advisor_start_over(r->advisor, switched);
    if (!switched)
        return BATON_OK;
    return begin_plan(trainer, leads ? record_switch(trainer, &entry, err) : BATON_OK, err);
}

/* A neighbour's doing is not for the next run to expect. */
static bool speeds_have_held(const bt_replanner *r)
{
    const baton_cluster *cluster = bt_corrected_cluster(r->correction);
    for (int rank = 0; rank < cluster->device_count; rank++)
        if (!bt_speed_unchanged(cluster->devices[rank].speed, r->probed->devices[rank].speed))
            return false;
    return true;
}

baton_status bt_replanner_end(baton_trainer *trainer, baton_error *err)
{
    bt_replanner *r = trainer->replanner;
    const baton_profile *profile = bt_corrected_profile(r->correction);
    const baton_cluster *cluster = bt_corrected_cluster(r->correction);
    baton_status status = BATON_OK;
    if (trainer->folder.held && trainer->timed_steps) {
        bt_run_plan corrected;
        status = bt_run_plan_derive(&corrected, &trainer->run_plan, trainer->run_plan.plan, profile,
                                    cluster, err);
        if (status == BATON_OK)
            status = bt_plan_log_correct(&trainer->folder, corrected.plan, err);
        bt_run_plan_free(&corrected);
    }
    if (trainer->timed_steps >= TELLING_STEPS && trainer->plan_step == trainer->first_step &&
        speeds_have_held(r) &&
        bt_correction_settle(r->correction, bt_median_step(trainer, BT_REMEMBERED_STEPS), NULL) ==
            BATON_OK)
        bt_remember_correction(trainer->run_plan.setting.cache_key, profile, cluster, r->probed);
    return status;
}
