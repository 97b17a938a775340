/* The run report's figures, from a training folder that may still be growing. */
#include "base/common.h"
#include "base/file.h"
#include "base/units.h"
#include "planner/price.h"
#include "report/run_history.h"
#include "report/run_text.h"
#include "report/timeline.h"
#include "report/words.h"

static baton_status add_trace(baton_report *report, const char *folder, int device_count,
                              baton_error *err)
{
    char path[PATH_MAX];
    bt_timeline timeline = {0};
    int step = 0;
    baton_status status = BATON_OK;
    if (bt_path_exists(bt_path_join(path, folder, "trace.json")))
        status = bt_trace_read(&timeline, &step, path, device_count, err);
    if (status == BATON_OK && step) {
        json_t *busy = json_array();
        for (int d = 0; d < device_count; d++)
            bt_json_push(&busy, bt_json_real(timeline.devices[d].compute_seconds));
        bt_json_put(&report->figures, "traced",
                    json_pack("{s:i, s:f, s:o}", "step", step, "step_seconds",
                              timeline.step_seconds, "compute_seconds", busy));
        bt_json_put(&report->timelines, "measured", bt_timeline_to_json(&timeline));
    }
    bt_timeline_free(&timeline);
    return status;
}

typedef struct {
    baton_plan *plan;
    baton_profile *profile;
    baton_cluster *cluster;
} run_inputs;

static baton_status load_as_planned(run_inputs *out, const char *folder, baton_error *err)
{
    char path[PATH_MAX];
    baton_cluster_options options;
    baton_cluster_options_init(&options, sizeof options);
    options.file = path;
    baton_status status = baton_plan_load(&out->plan, bt_path_join(path, folder, "plan.json"), err);
    if (status == BATON_OK)
        status =
            baton_profile_load(&out->profile, bt_path_join(path, folder, "profile.json"), 0, err);
    bt_path_join(path, folder, "cluster.json");
    return status == BATON_OK ? baton_cluster_create(&out->cluster, &options, err) : status;
}

static baton_status load_corrected(run_inputs *out, const char *path, baton_error *err)
{
    baton_status status = baton_plan_load(&out->plan, path, err);
    return status == BATON_OK ? bt_plan_inputs(&out->profile, &out->cluster, out->plan, err)
                              : status;
}

static baton_status add_plan_and_trace(baton_report *report, const char *folder, baton_error *err)
{
    char path[PATH_MAX];
    if (!bt_path_exists(bt_path_join(path, folder, "plan.json")))
        return bt_fail_input(err,
                             "%s: has no plan.json; give the `out` folder of a training run, once "
                             "it has planned",
                             folder);
    run_inputs run = {0};
    bool is_corrected = bt_path_exists(bt_path_join(path, folder, "corrected.json"));
    baton_status status =
        is_corrected ? load_corrected(&run, path, err) : load_as_planned(&run, folder, err);
    if (status == BATON_OK)
        status = baton_plan_price(run.plan, run.profile, run.cluster, NULL, err);
    if (status == BATON_OK)
        status = bt_report_add_plan(report, run.plan, run.profile, run.cluster, err);
    if (status == BATON_OK)
        status = add_trace(report, folder, run.cluster->device_count, err);
    bt_json_put(&report->figures, "corrected", json_boolean(is_corrected));
    baton_cluster_free(run.cluster);
    baton_profile_free(run.profile);
    baton_plan_free(run.plan);
    return status;
}

static void add_headline(baton_report *report)
{
    const json_t *run = json_object_get(report->figures, "run");
    const json_t *plan = json_object_get(report->figures, "plan");
    const char *model = bt_words(report->figures, "model");
    double steps = bt_figure(run, "steps"), predicted = bt_figure(plan, "step_seconds");
    int ranks = (int)bt_figure(plan, "devices_used");
    const json_t *plans = json_object_get(report->figures, "plans");
    const json_t *last = json_array_get(plans, json_array_size(plans) - 1);
    double measured = bt_figure(bt_has_figure(last, "step_seconds") ? last : run, "step_seconds");
    char headline[1024], under[64] = "", first[64] = "";
    if (json_array_size(plans) > 1)
        bt_format(under, sizeof under, "under plan %.0f ", bt_figure(last, "plan"));
    if (bt_is_set(report->figures, "corrected") && last)
        bt_format(first, sizeof first, ", or %s before its steps corrected that",
                  bt_show_seconds(bt_figure(last, "predicted_step_seconds")).text);
    if (steps == 0)
        bt_format(headline, sizeof headline,
                  "%.200s has not finished a step yet; each is predicted to take %s on %d rank%s.",
                  model, bt_show_seconds(predicted).text, ranks, bt_plural(ranks));
    else
        bt_format(headline, sizeof headline,
                  "After %.0f step%s on %d rank%s, the loss of %.200s has gone from %.3g to %.3g; "
                  "%sa step takes %s, against %s predicted%s.",
                  steps, bt_plural(steps > 1 ? 2 : 1), ranks, bt_plural(ranks), model,
                  bt_figure(run, "first_loss"), bt_figure(run, "loss"), under,
                  bt_show_seconds(measured).text, bt_show_seconds(predicted).text, first);
    bt_json_put(&report->figures, "headline", bt_json_text(headline));
}

baton_status baton_report_run(baton_report **out, const char *folder,
                              const baton_report_options *given, baton_error *err)
{
    baton_report_options options;
    baton_status status = bt_report_create(out, &bt_run_report, &options, given, err);
    if (status == BATON_OK)
        status = add_plan_and_trace(*out, folder, err);
    if (status == BATON_OK)
        status = bt_add_run_history(*out, folder, err);
    if (status == BATON_OK)
        add_headline(*out);
    return bt_report_finish(out, status, err);
}
