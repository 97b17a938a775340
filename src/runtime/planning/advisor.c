#include "runtime/planning/advisor.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/units.h"
#include "planner/price.h"
#include "runtime/measure/speeds.h"
#include "runtime/planning/evidence.h"
#include "runtime/planning/search_job.h"

/* A median needs so many measurements before it can pass over an odd one. */
enum { FEWEST_REVIEWS = 3 };
/* The run's first plan is preferred unless another is this much faster. */
#define FIRST_PLAN_MARGIN 1.05
/* The least change of a rank or a link that is named as a cause. */
#define NAMED_CHANGE 1.15
/* For so many seconds, a neighbour that has left still explains a change. */
#define NEIGHBOUR_MEMORY 60

typedef struct {
    baton_plan *plan; /* may be NULL */
    bt_evidence evidence;
    double seconds;      /* a step, by the latest figures */
    double move_seconds; /* as last worked out; else 0 */
} candidate;

enum { FIRST, FOUND, CANDIDATES };

struct bt_advisor {
    const bt_run_plan *current;
    const bt_correction *correction;
    candidate candidates[CANDIDATES];
    int64_t reviews;
    double seconds_since_neighbour;

    bt_search_job *job;
    bool has_searched;
    double seconds_since_search, search_seconds;
    int figure_count;
    double searched_figures[];
};

/* What a plan depends on, as speeds: of each rank, each host's link and each node. */
static double figure_at(const baton_profile *profile, const baton_cluster *cluster, int micro_batch,
                        int index)
{
    if (index < cluster->device_count)
        return cluster->devices[index].speed;
    index -= cluster->device_count;
    if (index < cluster->host_count)
        return cluster->hosts[index].port.bandwidth;
    return 1 / bt_cost_seconds(bt_profile_cost(profile, index - cluster->host_count, micro_batch));
}

static void note_figures(bt_advisor *advisor, const baton_profile *profile,
                         const baton_cluster *cluster)
{
    for (int i = 0; i < advisor->figure_count; i++)
        advisor->searched_figures[i] =
            figure_at(profile, cluster, advisor->current->plan->micro_batch, i);
    advisor->seconds_since_search = 0;
}

bt_advisor *bt_advisor_create(const bt_run_plan *current, const bt_correction *correction)
{
    const baton_cluster *cluster = current->cluster;
    int count = cluster->device_count + cluster->host_count + current->profile->node_count;
    bt_advisor *advisor = calloc(1, sizeof *advisor + (size_t)count * sizeof(double));
    if (!advisor)
        return NULL;
    *advisor = (bt_advisor){.current = current,
                            .correction = correction,
                            .seconds_since_neighbour = INFINITY,
                            .has_searched = current->is_searched,
                            .search_seconds = current->search_seconds,
                            .figure_count = count};
    note_figures(advisor, current->profile, cluster);
    advisor->candidates[FIRST].plan = bt_plan_copy(current->plan);
    return advisor;
}

void bt_advisor_free(bt_advisor *advisor)
{
    if (!advisor)
        return;
    if (advisor->job)
        baton_plan_free(bt_search_job_end(advisor->job, NULL));
    for (int i = 0; i < CANDIDATES; i++)
        baton_plan_free(advisor->candidates[i].plan);
    free(advisor);
}

/* The largest factor by which two ranks, or a link and the ranks, have drifted apart since the last
 * search, or by which the work has shifted between two parts of the model. */
static double largest_change(const bt_advisor *advisor)
{
    const baton_profile *profile = bt_corrected_profile(advisor->correction);
    const baton_cluster *cluster = bt_corrected_cluster(advisor->correction);
    int micro_batch = advisor->current->plan->micro_batch, ranks = cluster->device_count;
    int first_node = ranks + cluster->host_count;
    double least = INFINITY, most = 0, now = 0, then = 0, shifted = 0, links = 1;
    for (int i = 0; i < ranks; i++) {
        least = fmin(least, cluster->devices[i].speed / advisor->searched_figures[i]);
        most = fmax(most, cluster->devices[i].speed / advisor->searched_figures[i]);
    }
    for (int i = ranks; cluster->host_count > 1 && i < first_node; i++) {
        double ratio = figure_at(profile, cluster, micro_batch, i) / advisor->searched_figures[i];
        links = fmax(links, fmax(ratio, 1 / ratio));
    }
    for (int i = first_node; i < advisor->figure_count; i++) {
        now += 1 / figure_at(profile, cluster, micro_batch, i);
        then += 1 / advisor->searched_figures[i];
    }
    for (int i = first_node; i < advisor->figure_count; i++)
        shifted += fabs(1 / figure_at(profile, cluster, micro_batch, i) / now -
                        1 / advisor->searched_figures[i] / then);
    return fmax(fmax(most / least, links), 1 + shifted);
}

static void search_if_it_pays(bt_advisor *advisor)
{
    const bt_run_plan *current = advisor->current;
    const baton_profile *profile = bt_corrected_profile(advisor->correction);
    const baton_cluster *cluster = bt_corrected_cluster(advisor->correction);
    if (advisor->has_searched &&
        !bt_search_pays(largest_change(advisor), advisor->seconds_since_search,
                        advisor->search_seconds))
        return;
    baton_plan_options options = bt_run_search_options(current->setting.options);
    options.micro_batch = current->plan->micro_batch;
    advisor->job =
        bt_search_job_start(profile, cluster, &options,
                            current->profile->device_overhead_bytes + BT_SWITCH_RESIDUE_BYTES);
    advisor->has_searched = true;
    note_figures(advisor, profile, cluster);
}

static double step_under(const bt_advisor *advisor, const baton_plan *plan)
{
    bt_forecast forecast;
    return plan && bt_plan_forecast(&forecast, plan, bt_corrected_profile(advisor->correction),
                                    bt_corrected_cluster(advisor->correction), NULL, NULL,
                                    NULL) == BATON_OK
               ? forecast.seconds
               : INFINITY;
}

/* A better plan takes over the evidence for the one before it. */
static void take_found_plan(bt_advisor *advisor)
{
    candidate *found = &advisor->candidates[FOUND];
    if (!advisor->job || !bt_search_job_is_done(advisor->job))
        return;
    baton_plan *plan = bt_search_job_end(advisor->job, &advisor->search_seconds);
    advisor->job = NULL;
    if (step_under(advisor, plan) < step_under(advisor, found->plan)) {
        BT_SWAP(plan, found->plan);
        found->move_seconds = 0;
    }
    baton_plan_free(plan);
}

static bool propose(bt_proposal *out, bt_advisor *advisor, candidate *chosen, double steps_left)
{
    baton_error err;
    if (!bt_move_pays(&chosen->evidence, chosen->move_seconds, steps_left))
        return false;
    baton_status status =
        bt_propose(out, advisor->current, chosen->plan, bt_corrected_profile(advisor->correction),
                   bt_corrected_cluster(advisor->correction), &err);
    chosen->move_seconds = status == BATON_OK ? out->move_seconds : INFINITY;
    if (status != BATON_OK)
        bt_team_log(advisor->current->setting.team, "warning: a faster plan is out of reach: %s",
                    err.message);
    if (bt_move_pays(&chosen->evidence, chosen->move_seconds, steps_left))
        return true;
    bt_proposal_free(out);
    return false;
}

bool bt_advise(bt_proposal *out, bt_advisor *advisor, int steps, int64_t steps_left)
{
    candidate *first = &advisor->candidates[FIRST], *found = &advisor->candidates[FOUND];
    double step_seconds = bt_corrected_step(advisor->correction);
    advisor->seconds_since_search += steps * step_seconds;
    advisor->seconds_since_neighbour += steps * step_seconds;
    if (bt_has_neighbour(advisor->correction))
        advisor->seconds_since_neighbour = 0;
    bool is_explained = advisor->seconds_since_neighbour < NEIGHBOUR_MEMORY;
    if (++advisor->reviews < FEWEST_REVIEWS)
        return false;
    take_found_plan(advisor);
    if (advisor->job) /* it slows rank 0, which is no ground for a switch */
        return false;
    for (candidate *each = first; each <= found; each++) {
        each->seconds = step_under(advisor, each->plan);
        bt_evidence_add(&each->evidence,
                        (bt_comparison){steps, step_seconds, each->seconds,
                                        .is_known = each == first, .is_explained = is_explained});
        if (each->evidence.strength == 0)
            each->move_seconds = 0;
    }
    bool goes_back = first->evidence.strength > 0 && isfinite(first->move_seconds) &&
                     first->seconds < FIRST_PLAN_MARGIN * found->seconds;
    candidate *chosen = goes_back ? first : found;
    if (bt_evidence_is_firm(&chosen->evidence) && propose(out, advisor, chosen, (double)steps_left))
        return true;
    if (steps_left > FEWEST_REVIEWS)
        search_if_it_pays(advisor);
    return false;
}

void bt_advisor_start_over(bt_advisor *advisor, bool was_taken)
{
    advisor->reviews = 0;
    for (int i = 0; i < CANDIDATES; i++)
        advisor->candidates[i] = (candidate){.plan = advisor->candidates[i].plan,
                                             .move_seconds = was_taken ? 0 : INFINITY};
}

static double speed_change(const baton_cluster *now, const baton_cluster *then, int rank)
{
    return now->devices[rank].speed / then->devices[rank].speed;
}

static double rate_change(const baton_cluster *now, const baton_cluster *then, int host)
{
    return now->hosts[host].port.bandwidth / then->hosts[host].port.bandwidth;
}

static double distance(double ratio)
{
    return fmax(ratio, 1 / ratio);
}

void bt_describe_cause(char *out, size_t size, const bt_advisor *advisor)
{
    const baton_cluster *now = bt_corrected_cluster(advisor->correction),
                        *then = advisor->current->cluster;
    int rank = 0, host = 0, alike = 0;
    for (int i = 1; i < now->device_count; i++)
        if (distance(speed_change(now, then, i)) > distance(speed_change(now, then, rank)))
            rank = i;
    for (int i = 1; i < now->host_count; i++)
        if (distance(rate_change(now, then, i)) > distance(rate_change(now, then, host)))
            host = i;
    double change = speed_change(now, then, rank);
    double link = now->host_count > 1 ? distance(rate_change(now, then, host)) : 1;
    for (int i = 0; i < now->device_count; i++)
        alike += i != rank && bt_within_factor(speed_change(now, then, i), change, NAMED_CHANGE);
    if (link > fmax(distance(change), NAMED_CHANGE)) {
        bt_format(out, size, "the link of %s carries %s, not %s", now->hosts[host].name,
                  bt_show_rate(now->hosts[host].port.bandwidth).text,
                  bt_show_rate(then->hosts[host].port.bandwidth).text);
    } else if (distance(change) > NAMED_CHANGE && alike < now->device_count - 1) {
        size_t length = bt_format(out, size, "rank %d (%s) has become %.1f times %s", rank,
                                  now->hosts[now->devices[rank].host].name, distance(change),
                                  change < 1 ? "slower" : "faster");
        if (alike)
            bt_format(out + length, size - length, ", and so %s %d more",
                      alike > 1 ? "have" : "has", alike);
    } else {
        bt_format(out, size, "the measured steps favour another plan");
    }
}
