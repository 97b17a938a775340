/* What a run reports at its end: the prediction beside what was measured. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/table.h"
#include "planner/timeline.h"
#include "runtime/measure/node_trial.h"
#include "runtime/train/trainer.h"

/* A straggler is this much slower, against its prediction, than the quickest rank, and costs at
 * least this share of a step. Shorter steps are all noise. Lower limits would warn sooner, and more
 * often falsely; these are judgements, set above the noise that the probe ignores between machines.
 */
#define STRAGGLER_FACTOR 1.3
#define STRAGGLER_SHARE 0.15
#define SHORTEST_JUDGED_SECONDS 0.01

typedef struct {
    int rank; /* -1 if there is none */
    double factor;
} straggler;

double bt_median_step(const baton_trainer *trainer, int most)
{
    double seconds[BT_REMEMBERED_STEPS];
    int count = (int)BT_MIN(trainer->timed_steps, (int64_t)BT_MIN(most, BT_REMEMBERED_STEPS));
    for (int i = 0; i < count; i++)
        seconds[i] = trainer->recent_seconds[(trainer->timed_steps - 1 - i) % BT_REMEMBERED_STEPS];
    return count ? bt_median(seconds, count) : NAN;
}

static double median_step(const baton_trainer *trainer)
{
    return bt_median_step(trainer, BT_REMEMBERED_STEPS);
}

static double per_step(const baton_trainer *trainer, double seconds)
{
    return seconds / (double)trainer->timed_steps;
}

static straggler find_straggler(const baton_trainer *trainer)
{
    const bt_run_plan *run_plan = &trainer->run_plan;
    straggler slowest = {.rank = -1};
    double quickest = INFINITY;
    bt_timeline timeline;
    bool simulated = bt_plan_timeline(&timeline, run_plan->plan, run_plan->profile,
                                      run_plan->cluster, NULL) == BATON_OK;
    for (int rank = 0; simulated && rank < trainer->team->size; rank++) {
        /* The prediction at the usual speed, so that a rank that was slow from the start shows. */
        double predicted =
            timeline.devices[rank].compute_seconds * run_plan->cluster->devices[rank].speed;
        double factor = per_step(trainer, trainer->accounts[rank].compute_seconds) / predicted *
                        trainer->team->members[rank].share.threads;
        if (timeline.devices[rank].compute_seconds < STRAGGLER_SHARE * timeline.step_seconds)
            continue;
        quickest = fmin(quickest, factor);
        if (factor > slowest.factor)
            slowest = (straggler){rank, factor};
    }
    bt_timeline_free(&timeline);
    slowest.factor /= quickest;
    if (!(slowest.factor > STRAGGLER_FACTOR) || median_step(trainer) < SHORTEST_JUDGED_SECONDS)
        slowest.rank = -1;
    return slowest;
}

void bt_warn_of_straggler(const baton_trainer *trainer)
{
    straggler found = find_straggler(trainer);
    if (found.rank >= 0)
        bt_team_log(trainer->team,
                    "warning: rank %d (%s) is a straggler: each of its threads took %.1f times as "
                    "long for its work as those of the quickest rank",
                    found.rank, trainer->team->members[found.rank].host_name, found.factor);
}

static json_t *rank_to_json(const baton_trainer *trainer, int rank)
{
    const bt_member *member = &trainer->team->members[rank];
    const bt_rank_account *account = &trainer->accounts[rank];
    return json_pack("{s:o, s:i, s:o, s:o, s:o, s:f, s:f}", "host", bt_json_text(member->host_name),
                     "threads", member->share.threads, "compute_seconds",
                     bt_json_real(per_step(trainer, account->compute_seconds)), "wait_seconds",
                     bt_json_real(per_step(trainer, account->wait_seconds)), "sync_seconds",
                     bt_json_real(per_step(trainer, account->sync_seconds)), "peak_memory_bytes",
                     account->peak_bytes, "predicted_peak_memory_bytes",
                     baton_plan_peak_memory(trainer->run_plan.plan, rank));
}

json_t *bt_summary_to_json(const baton_trainer *trainer)
{
    const baton_step *last = &trainer->last;
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"loss", last->step ? last->loss : NAN},
        {"eval_loss", last->step ? last->eval_loss : NAN},
        {"step_seconds", median_step(trainer)},
        {"predicted_step_seconds", baton_plan_step_seconds(trainer->run_plan.plan)},
        {"corrected_step_seconds", trainer->predicted_seconds},
        {"tokens_per_second", trainer->timed_tokens / trainer->timed_seconds},
        {"save_seconds", trainer->saver.all_save_seconds},
    };
    int slow_rank = find_straggler(trainer).rank;
    json_t *ranks = json_array();
    json_t *summary = json_pack("{s:s, s:i, s:I, s:i, s:s?}", "format", "baton-summary", "version",
                                1, "step", (json_int_t)trainer->progress.step, "steps",
                                trainer->options.steps, "stopped_by", trainer->stopped_by);
    bt_json_put(&summary, "plan", json_integer(trainer->plan_number));
    bt_json_put(&summary, "precision", json_string(bt_precision_names[trainer->model->precision]));
    bt_json_put(&summary, "frozen_weights", json_string(trainer->model->frozen_weights));
    for (int i = 0; i < BT_COUNT(figures); i++)
        bt_json_put(&summary, figures[i].key, bt_json_real(figures[i].value));
    if (trainer->options.keep_best) {
        const bt_best *best = &trainer->progress.best;
        bt_json_put(&summary, "stopped_early", json_boolean(bt_has_stopped_early(trainer)));
        bt_json_put(&summary, "best_step", best->step ? json_integer(best->step) : json_null());
        bt_json_put(&summary, "best_eval_loss", bt_json_real(best->step ? best->loss : NAN));
    }
    bt_json_put(&summary, "straggler", slow_rank < 0 ? json_null() : json_integer(slow_rank));
    for (int rank = 0; rank < trainer->team->size; rank++)
        bt_json_push(&ranks, rank_to_json(trainer, rank));
    bt_json_put(&summary, "ranks", ranks);
    return summary;
}

static void print_ranks(bt_buffer *out, const baton_trainer *trainer)
{
    bt_table table = {.columns = "><>>>>>"};
    bt_table_row(&table, "rank\thost\tcompute\twaiting\tsync\tpeak memory\tpredicted");
    for (int rank = 0; rank < trainer->team->size; rank++) {
        const bt_rank_account *account = &trainer->accounts[rank];
        double percent = 100 / trainer->timed_seconds;
        bt_table_row(&table, "%d\t%s\t%.0f%%\t%.0f%%\t%.0f%%\t%s\t%s", rank,
                     trainer->team->members[rank].host_name, account->compute_seconds * percent,
                     account->wait_seconds * percent, account->sync_seconds * percent,
                     bt_show_bytes(account->peak_bytes).text,
                     bt_show_bytes(baton_plan_peak_memory(trainer->run_plan.plan, rank)).text);
    }
    bt_table_print(&table, out);
}

static void print_summary(bt_buffer *out, const baton_trainer *trainer)
{
    const baton_step *last = &trainer->last;
    const bt_best *best = &trainer->progress.best;
    double measured = median_step(trainer);
    double predicted = baton_plan_step_seconds(trainer->run_plan.plan);
    if (trainer->stopped_by)
        bt_buffer_printf(
            out, "Stopped by %s after step %" PRId64 " of %d%s.\n", trainer->stopped_by,
            trainer->progress.step, trainer->options.steps,
            trainer->saver.saved_step ? bt_with_options("; `resume` goes on from there").text : "");
    else if (bt_has_stopped_early(trainer))
        bt_buffer_printf(out,
                         "Stopped early after step %" PRId64 " of %d: no improvement in %" PRId64
                         " validation%s.\n",
                         trainer->progress.step, trainer->options.steps, best->stale,
                         best->stale == 1 ? "" : "s");
    else
        bt_buffer_printf(out, "Finished step %" PRId64 ".\n", trainer->progress.step);
    if (trainer->options.keep_best && best->step) {
        bt_buffer_printf(out, "The lowest validation loss was %.4f, at step %" PRId64, best->loss,
                         best->step);
        if (trainer->options.out)
            bt_buffer_printf(out, "; those weights are in %s/best", trainer->options.out);
        bt_buffer_puts(out, ".\n");
    }
    if (trainer->timed_steps == 0)
        return;
    if (trainer->plan_step > trainer->first_step)
        bt_buffer_printf(out, "These figures are of plan %d, which began with step %" PRId64 ".\n",
                         trainer->plan_number, trainer->plan_step + 1);
    bt_buffer_printf(out, "A step took %s, and %s was predicted (%+.0f%%): %.0f %s/s.\n",
                     bt_show_seconds(measured).text, bt_show_seconds(predicted).text,
                     100 * (predicted / measured - 1),
                     trainer->timed_tokens / trainer->timed_seconds,
                     last->counts_tokens ? "tokens" : "samples");
    print_ranks(out, trainer);
}

baton_status baton_trainer_summary(char **out, const baton_trainer *trainer, bool json,
                                   baton_error *err)
{
    bt_buffer text = {0};
    *out = NULL;
    if (!trainer->has_run)
        return bt_fail_input(err, "a trainer has no summary until it has run");
    bt_buffer_puts(&text, "");
    if (trainer->team->rank == 0 && json) {
        json_t *summary = bt_summary_to_json(trainer);
        bt_json_print(&text, summary, 2);
        json_decref(summary);
    } else if (trainer->team->rank == 0) {
        print_summary(&text, trainer);
    }
    return bt_buffer_take(&text, out, err);
}
