/* baton_plan_search: the best layout as a plan, or what it would take for one to fit. */
#include "base/common.h"
#include "planner/price.h"
#include "planner/search/search.h"

enum { MAX_SUGGESTED_DEVICES = 2048 };

static baton_status fits_on(bool *fits, const bt_problem *problem, int devices, baton_error *err)
{
    baton_cluster *cluster;
    baton_status status = bt_cluster_resize(&cluster, problem->cluster, devices, err);
    if (status != BATON_OK)
        return status;
    bt_problem larger = *problem;
    larger.cluster = cluster;
    bt_ranking ranking;
    status = bt_rank_layouts(&ranking, &larger, true, err);
    *fits = status == BATON_OK && ranking.ranked[0].score < BT_UNFIT_SCORE;
    bt_arena_free(&ranking.arena);
    baton_cluster_free(cluster);
    return status == BATON_EINPUT ? BATON_OK : status;
}

/* The fewest devices like these on which a plan was found, or 0. */
static baton_status count_needed_devices(int *needed, const bt_problem *problem, baton_error *err)
{
    /* Replicas lighten a device only where they share the optimizer's state. */
    int too_few = problem->cluster->device_count;
    int most = BT_MIN(problem->profile->node_count * (problem->profile->native ? 8 : 1),
                      MAX_SUGGESTED_DEVICES);
    baton_status status = BATON_OK;
    *needed = 0;
    while (status == BATON_OK && (*needed ? too_few + 1 < *needed : too_few < most)) {
        int devices = *needed ? (too_few + *needed) / 2 : 2 * too_few;
        bool fits = false;
        status = fits_on(&fits, problem, devices, err);
        *(fits ? needed : &too_few) = devices;
    }
    return status;
}

/* The node that needs the most memory, with one micro-batch and as many replicas as there may be.
 */
static double largest_node(const char **name, const bt_chain *chain)
{
    double most = -1;
    for (int at = 0; at < chain->length; at++) {
        bt_sums sums = bt_chain_sums(chain, at, at + 1);
        double bytes = bt_state_bytes(chain->problem, sums.trainable, MAX_SUGGESTED_DEVICES) +
                       sums.frozen + sums.saved + (chain->workspace ? chain->workspace[at] : 0);
        if (bytes > most) {
            most = bytes;
            *name = chain->problem->profile->nodes[chain->nodes[at]].name;
        }
    }
    return most + chain->problem->profile->device_overhead_bytes;
}

static baton_status refuse(const baton_plan *closest, const bt_ranking *ranking, baton_error *err)
{
    const bt_problem *problem = ranking->space.rules.problem;
    const baton_cluster *cluster = problem->cluster;
    char shortfall[400], remedy[300];
    bt_show_shortfall(shortfall, sizeof shortfall, closest, cluster);
    const char *name = "";
    double node_bytes = largest_node(&name, ranking->space.terrains[0].chain), memory = 0;
    for (int d = 0; d < cluster->device_count; d++)
        memory = bt_max(memory, cluster->devices[d].memory);

    int needed = 0;
    baton_status status =
        node_bytes > memory ? BATON_OK : count_needed_devices(&needed, problem, err);
    if (status != BATON_OK)
        return status;
    if (needed)
        bt_format(remedy, sizeof remedy, "%d devices like these would do", needed);
    else if (node_bytes > memory)
        bt_format(remedy, sizeof remedy,
                  "No number of these devices would do: node '%.80s' alone needs %s", name,
                  bt_show_bytes(node_bytes).text);
    else
        bt_format(remedy, sizeof remedy, "More of these devices would not help%s",
                  problem->options.stages ? " with this stage count" : "");
    return bt_fail_input(err, "no plan fits in memory on %d device%s. In the closest, %s. %s.",
                         cluster->device_count, cluster->device_count == 1 ? "" : "s", shortfall,
                         remedy);
}

baton_status baton_plan_search(baton_plan **out, const baton_profile *profile,
                               const baton_cluster *cluster, const baton_plan_options *options,
                               baton_error *err)
{
    bt_problem problem;
    bt_ranking ranking = {0};
    baton_plan *plan = NULL;
    baton_status status = bt_problem_init(&problem, profile, cluster, options, err);
    if (status == BATON_OK)
        status = bt_rank_layouts(&ranking, &problem, false, err);
    if (status == BATON_OK)
        status = bt_plan_from_layout(&plan, &ranking.ranked[0].layout, err);
    if (status == BATON_OK && !plan->predicted.fits)
        status = refuse(plan, &ranking, err);
    if (status == BATON_OK) {
        ranking.ranked[0].seconds = plan->predicted.step_seconds;
        plan->search_notes = bt_write_search_notes(&plan->arena, &ranking);
        status = plan->arena.failed ? bt_fail_memory(err) : BATON_OK;
    }
    bt_arena_free(&ranking.arena);
    if (status != BATON_OK)
        baton_plan_free(plan);
    *out = status == BATON_OK ? plan : NULL;
    return status;
}
