/* Fitting a calibration to measured runs of plans. */
#include "planner/calibrate.h"

#include <math.h>
#include <stdlib.h>

#include "base/quantile.h"
#include "base/table.h"
#include "cost/fit.h"
#include "planner/price.h"

/* The constants of time. Each is the pace that all share, times a part of its own whose logarithm
 * is within `spread` of 0 before any measurement. Wider spreads follow a few runs more closely, and
 * predict other layouts worse: these did best on the published runs, except that networks are
 * allowed to differ more than those did. */
static const struct {
    size_t offset;
    const char *what;
    double spread;
    bool paced;      /* false where it multiplies another factor, which is */
    bool needs_dims; /* it changes no plain profile's price */
} constants[] = {
    {offsetof(bt_calibration, kernel_time), "kernels", 0.04, true, false},
    {offsetof(bt_calibration, stream_time), "pointwise kernels, on top of that", 0.15, false, true},
    {offsetof(bt_calibration, launch_time), "launches on the host", 0.1, true, true},
    {offsetof(bt_calibration, layer_link_time), "collectives inside layers", 0.12, true, true},
    {offsetof(bt_calibration, link_time), "traffic of stages and replicas", 1, true, false},
};
enum { CONSTANTS = BT_COUNT(constants), PACE = CONSTANTS, TIME_UNKNOWNS };
#define ACTIVATION_SPREAD 0.25
/* The bytes that every device holds besides are within this share of its peak, or of the misfit. */
#define EXTRA_SPREAD 0.05
#define EXTRA_SHARE_OF_MISFIT 0.5

typedef struct {
    double pace_spread;
    double noise; /* how far a step may lie from even the best constants, as a share */
    int rounds;
} time_prior;

enum { ROUNDS = 8 };
static const time_prior finished_runs = {1.0, 0.04, ROUNDS};
/* With its passes measured, a step is off only by its traffic and by ranks that take turns at
 * being late. It is the very step to predict, so the fit should meet it. */
static const time_prior running_step = {0.05, 0.002, 3};

#define MEMORY_NOISE 0.01
/* A run that lies this many times further is mentioned. */
#define FAR_OFF 3
/* A figure that is this many times off is a mistake, most likely of its unit. */
#define ABSURD 20.0
/* Tools disagree by this much on a device's size. */
#define MEMORY_SLACK 1.05

typedef struct {
    const baton_plan *plan;
    baton_profile *profile;
    baton_cluster *cluster;
    double seconds, bytes; /* measured; the latter may be 0 */
    bt_forecast before, after;
} measured_run;

typedef struct {
    measured_run *runs;
    int count;
    bool has_dims;       /* some run has */
    double extra_spread; /* bytes */
    bt_calibration calibration;
    time_prior prior;
} fitting;

static double *constant_of(bt_calibration *calibration, int index)
{
    return (double *)((char *)calibration + constants[index].offset);
}

static double factor_of(double logarithm)
{
    return bt_min(bt_max(exp(logarithm), 1 / BT_CALIBRATION_MOST), BT_CALIBRATION_MOST);
}

static void set_times(fitting *f, const double *unknowns)
{
    for (int c = 0; c < CONSTANTS; c++)
        if (f->has_dims || !constants[c].needs_dims)
            *constant_of(&f->calibration, c) =
                factor_of(constants[c].spread * unknowns[c] +
                          constants[c].paced * f->prior.pace_spread * unknowns[PACE]);
}

static void set_memory(fitting *f, const double *unknowns)
{
    f->calibration.memory = factor_of(ACTIVATION_SPREAD * unknowns[0]);
    f->calibration.extra_bytes = round(
        bt_min(bt_max(f->extra_spread * unknowns[1], -BT_MOST_EXTRA_BYTES), BT_MOST_EXTRA_BYTES));
}

static baton_status forecast_all(fitting *f, baton_error *err)
{
    baton_status status = BATON_OK;
    for (measured_run *run = f->runs; status == BATON_OK && run < f->runs + f->count; run++)
        status = bt_plan_forecast(&run->after, run->plan, run->profile, run->cluster, NULL,
                                  &f->calibration, err);
    return status;
}

static baton_status time_residuals(void *context, const double *unknowns, double *residuals,
                                   baton_error *err)
{
    fitting *f = context;
    set_times(f, unknowns);
    baton_status status = forecast_all(f, err);
    for (int r = 0; r < f->count; r++)
        residuals[r] = log(f->runs[r].after.seconds / f->runs[r].seconds) / f->prior.noise;
    return status;
}

static baton_status memory_residuals(void *context, const double *unknowns, double *residuals,
                                     baton_error *err)
{
    fitting *f = context;
    set_memory(f, unknowns);
    baton_status status = forecast_all(f, err);
    for (int r = 0; r < f->count; r++)
        residuals[r] = (f->runs[r].after.peak_bytes / f->runs[r].bytes - 1) / MEMORY_NOISE;
    return status;
}

/* Both fits start where the median run is met, so that the odd run is the one left out. */
static baton_status fit_times(fitting *f, double *scratch, baton_error *err)
{
    for (int r = 0; r < f->count; r++)
        scratch[r] = log(f->runs[r].seconds / f->runs[r].before.seconds);
    double unknowns[TIME_UNKNOWNS] = {[PACE] = bt_quantile(scratch, f->count, 0.5) /
                                               f->prior.pace_spread};
    bt_fit_problem problem = {TIME_UNKNOWNS, f->count, time_residuals, f, NULL, f->prior.rounds};
    baton_status status = bt_fit(unknowns, &problem, err);
    set_times(f, unknowns);
    return status;
}

baton_status bt_calibrate_step(bt_calibration *out, const baton_plan *plan, baton_profile *profile,
                               baton_cluster *cluster, double seconds, baton_error *err)
{
    measured_run run = {plan, profile, cluster, .seconds = seconds};
    fitting f = {&run, 1, .calibration = bt_no_calibration, .prior = running_step};
    baton_status status = bt_plan_forecast(&run.before, plan, profile, cluster, NULL, NULL, err);
    if (status == BATON_OK && seconds > 0 && run.before.seconds > 0)
        status = fit_times(&f, &(double){0}, err);
    *out = f.calibration;
    return status;
}

static baton_status fit_memory(fitting *f, double *scratch, baton_error *err)
{
    for (int r = 0; r < f->count; r++)
        scratch[r] = f->runs[r].bytes;
    double peak = bt_quantile(scratch, f->count, 0.5);
    for (int r = 0; r < f->count; r++)
        scratch[r] = f->runs[r].bytes - f->runs[r].before.peak_bytes;
    double misfit = bt_quantile(scratch, f->count, 0.5);
    f->extra_spread = bt_max(EXTRA_SPREAD * peak, EXTRA_SHARE_OF_MISFIT * fabs(misfit));
    double unknowns[] = {0, misfit / f->extra_spread};
    bt_fit_problem problem = {BT_COUNT(unknowns), f->count, memory_residuals, f, NULL, ROUNDS};
    baton_status status = bt_fit(unknowns, &problem, err);
    set_memory(f, unknowns);
    return status;
}

static baton_status check_figures(const measured_run *run, bool has_memory, baton_error *err)
{
    double ratio = run->seconds / run->before.seconds, largest = 0;
    if (!(run->seconds > 0))
        return bt_fail_input(err, "`step_seconds` must be above 0");
    if (!(ratio >= 1 / ABSURD && ratio <= ABSURD))
        return bt_fail_input(err,
                             "a `step_seconds` of %s is over %g times off the predicted %s; check "
                             "its unit, and that the run was of this plan",
                             bt_show_seconds(run->seconds).text, ABSURD,
                             bt_show_seconds(run->before.seconds).text);
    if (!has_memory)
        return BATON_OK;
    if (!(run->bytes > 0 && run->bytes >= run->before.peak_bytes / ABSURD))
        return bt_fail_input(err,
                             "a `peak_memory` of %s is over %g times below the predicted %s; check "
                             "its unit, such as GiB",
                             bt_show_bytes(run->bytes).text, ABSURD,
                             bt_show_bytes(run->before.peak_bytes).text);
    for (int d = 0; d < run->cluster->device_count; d++)
        largest = bt_max(largest, run->cluster->devices[d].memory);
    largest = bt_min(largest, BT_MOST_EXTRA_BYTES);
    if (run->bytes > MEMORY_SLACK * largest)
        return bt_fail_input(err,
                             "a `peak_memory` of %s is more than a device's %s; give the peak of "
                             "one device",
                             bt_show_bytes(run->bytes).text, bt_show_bytes(largest).text);
    return BATON_OK;
}

static baton_status open_run(measured_run *run, bool has_memory, baton_error *err)
{
    const baton_plan *plan = run->plan;
    baton_status status = bt_plan_inputs(&run->profile, &run->cluster, plan, err);
    if (status == BATON_OK)
        status = bt_plan_forecast(&run->before, plan, run->profile, run->cluster, NULL,
                                  &bt_no_calibration, err);
    if (status != BATON_OK)
        return status;
    status = check_figures(run, has_memory, err);
    if (status != BATON_OK)
        bt_error_prefix(err, "%s", plan->source);
    return status;
}

static void put_runs(bt_buffer *out, const fitting *f, bool memory)
{
    bt_shown (*show)(double) = memory ? bt_show_bytes : bt_show_seconds;
    bt_table table = {.columns = "<>>>>>"};
    bt_table_row(&table, "%s\tmeasured\tbefore\terror\tafter\terror",
                 memory ? "peak memory" : "step time");
    for (const measured_run *run = f->runs; run < f->runs + f->count; run++) {
        double measured = memory ? run->bytes : run->seconds;
        double before = memory ? run->before.peak_bytes : run->before.seconds;
        double after = memory ? run->after.peak_bytes : run->after.seconds;
        bt_table_cell(&table, "%s", run->plan->source);
        bt_table_row(&table, "%s\t%s\t%+.1f%%\t%s\t%+.1f%%", show(measured).text, show(before).text,
                     100 * (before / measured - 1), show(after).text, 100 * (after / measured - 1));
    }
    bt_buffer_puts(out, "\n");
    bt_table_print(&table, out);
}

static void put_warnings(bt_buffer *out, const fitting *f)
{
    bool far_off = false, too_full = false;
    for (const measured_run *run = f->runs; run < f->runs + f->count; run++) {
        far_off |= fabs(log(run->after.seconds / run->seconds)) > FAR_OFF * f->prior.noise;
        too_full |= run->bytes > (1 + FAR_OFF * MEMORY_NOISE) * run->after.peak_bytes;
    }
    const char *notes[2];
    int count = 0;
    if (far_off)
        notes[count++] = "No likely constants explain every step time, so those that are far off "
                         "counted for little. Look for a slow host or a different setting.";
    if (too_full)
        notes[count++] = "A run used more memory than even the fitted constants predict, so plans "
                         "like it may not fit. Calibrate on such runs alone to be safe.";
    if (count)
        bt_print_notes(out, notes, count);
}

static baton_status summarize(char **out, fitting *f, bool has_memory, baton_error *err)
{
    bt_buffer text = {0};
    bt_table table = {.columns = "<>"};
    for (int c = 0; c < CONSTANTS; c++)
        if (f->has_dims || !constants[c].needs_dims)
            bt_table_row(&table, "time of %s\tx %.3f", constants[c].what,
                         *constant_of(&f->calibration, c));
    if (has_memory) {
        double extra = f->calibration.extra_bytes;
        bt_table_row(&table, "memory of activations\tx %.3f", f->calibration.memory);
        bt_table_row(&table, "memory of each device\t%c %s", extra < 0 ? '-' : '+',
                     bt_show_bytes(fabs(extra)).text);
    }
    bt_buffer_printf(&text, "Fitted to %d run%s:\n", f->count, f->count == 1 ? "" : "s");
    bt_table_print(&table, &text);
    put_runs(&text, f, false);
    if (has_memory)
        put_runs(&text, f, true);
    put_warnings(&text, f);
    return bt_buffer_take(&text, out, err);
}

baton_status baton_calibrate(baton_calibration **out, char **summary,
                             const baton_plan *const *plans, const double *step_seconds,
                             const double *peak_memory, int count, baton_error *err)
{
    *out = NULL;
    if (summary)
        *summary = NULL;
    if (count < 1 || !plans || !step_seconds)
        return bt_fail_input(err, "a calibration needs at least one plan, with its step time");
    bt_arena arena = {0};
    fitting f = {BT_NEW(&arena, measured_run, count), count, .calibration = bt_no_calibration,
                 .prior = finished_runs};
    double *scratch = BT_NEW(&arena, double, count);
    baton_calibration *result = malloc(sizeof *result);
    baton_status status = arena.failed || !result ? bt_fail_memory(err) : BATON_OK;
    for (int r = 0; status == BATON_OK && r < count; r++) {
        f.runs[r] = (measured_run){.plan = plans[r],
                                   .seconds = step_seconds[r],
                                   .bytes = peak_memory ? peak_memory[r] : 0};
        status = open_run(&f.runs[r], peak_memory, err);
        f.has_dims |= plans[r]->mesh_count > 0;
    }
    if (status == BATON_OK)
        status = fit_times(&f, scratch, err);
    if (status == BATON_OK && peak_memory)
        status = fit_memory(&f, scratch, err);
    if (status == BATON_OK)
        status = forecast_all(&f, err);
    if (status == BATON_OK && summary)
        status = summarize(summary, &f, peak_memory, err);
    if (status == BATON_OK) {
        *result = f.calibration;
        BT_SWAP(*out, result);
    }
    for (int r = 0; f.runs && r < count; r++) {
        baton_profile_free(f.runs[r].profile);
        baton_cluster_free(f.runs[r].cluster);
    }
    free(result);
    bt_arena_free(&arena);
    return status;
}
