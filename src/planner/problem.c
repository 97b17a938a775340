#include "planner/problem.h"

#include <math.h>

#include "base/common.h"

static const double adam_scale = 4; /* weights, gradients and two moments */

static baton_status check_batches(const baton_plan_options *options, baton_error *err)
{
    int global = options->global_batch, micro = options->micro_batch;
    if (global < 1)
        return bt_fail_input(err, "the global batch must be at least 1");
    if (micro < 0 || (micro && global % micro))
        return bt_fail_input(err, "a micro-batch of %d does not divide the global batch of %d",
                             micro, global);
    if (options->min_micro_batch > (micro ? micro : global))
        return bt_fail_input(err, "the smallest micro-batch, %d, is above the %s of %d",
                             options->min_micro_batch, micro ? "micro-batch" : "global batch",
                             micro ? micro : global);
    if (micro && global / micro > BT_MAX_MICRO_BATCHES)
        return bt_fail_input(err, "%d micro-batches are past the limit of %d; use larger ones",
                             global / micro, BT_MAX_MICRO_BATCHES);
    return BATON_OK;
}

static baton_status check_costs(const baton_plan_options *options, baton_error *err)
{
    const struct {
        const char *name;
        double value, min, max;
    } costs[] = {
        {"optimizer scale", options->optimizer_scale, 1, 1000},
        {"optimizer time", options->optimizer_seconds, 0, BT_PROFILE_MAX_SECONDS},
        {"activation size", options->activation_per_sample, 0, BT_PROFILE_MAX_BYTES},
    };
    for (int i = 0; i < BT_COUNT(costs); i++)
        if (!(costs[i].value >= costs[i].min && costs[i].value <= costs[i].max))
            return bt_fail_input(err, "the %s must be from %g to %g, not %g", costs[i].name,
                                 costs[i].min, costs[i].max, costs[i].value);
    return BATON_OK;
}

baton_status bt_problem_init(bt_problem *out, const baton_profile *profile,
                             const baton_cluster *cluster, const baton_plan_options *options,
                             baton_error *err)
{
    *out = (bt_problem){.profile = profile, .cluster = cluster};
    baton_plan_options_init(&out->options, sizeof out->options);
    if (options)
        bt_options_copy(&out->options, options);
    if (out->options.optimizer_scale == 0)
        out->options.optimizer_scale =
            profile->optimizer_scale > 0 ? profile->optimizer_scale : adam_scale;
    for (int d = 0; d < cluster->device_count; d++) {
        out->top_speed = fmax(out->top_speed, cluster->devices[d].speed);
        out->limited_memory |= isfinite(cluster->devices[d].memory);
    }
    bool computes = false;
    for (int node = 0; node < profile->node_count; node++)
        computes |= !profile->nodes[node].is_input;
    if (!computes)
        return bt_fail_input(err, "%s: has nothing but inputs", profile->source);
    baton_status status = check_batches(&out->options, err);
    return status == BATON_OK ? check_costs(&out->options, err) : status;
}

int bt_problem_micro_batches(int sizes[BT_MAX_BATCH_CHOICES], const bt_problem *problem)
{
    const baton_plan_options *options = &problem->options;
    int global = options->global_batch, count = 0, root = 1;
    if (options->micro_batch) {
        sizes[0] = options->micro_batch;
        return 1;
    }
    int smallest = BT_MAX(options->min_micro_batch, (int)bt_ceil_div(global, BT_MAX_MICRO_BATCHES));
    for (; root < global / root; root++)
        if (global % root == 0 && root >= smallest)
            sizes[count++] = root;
    for (; root >= 1; root--)
        if (global % root == 0 &&
            global / root >= BT_MAX(smallest, count ? sizes[count - 1] + 1 : 1))
            sizes[count++] = global / root;
    return count;
}

double bt_one_device_seconds(const bt_problem *problem)
{
    const baton_profile *profile = problem->profile;
    int sizes[BT_MAX_BATCH_CHOICES], count = bt_problem_micro_batches(sizes, problem);
    double best = INFINITY, trainable = 0;
    for (int i = 0; i < count; i++) {
        double seconds = 0;
        for (int node = 0; node < profile->node_count; node++) {
            bt_node_cost cost = bt_profile_cost(profile, node, sizes[i]);
            if (!profile->nodes[node].is_input)
                seconds += cost.forward + cost.backward_input + cost.backward_weight;
        }
        int batches = problem->options.global_batch / sizes[i];
        best = fmin(best, seconds * batches);
    }
    for (int node = 0; node < profile->node_count; node++)
        if (!profile->nodes[node].is_input)
            trainable += profile->nodes[node].parameter_bytes - profile->nodes[node].frozen_bytes;
    for (int tie = 0; tie < profile->tie_count; tie++)
        trainable += profile->ties[tie].frozen ? 0 : profile->ties[tie].bytes;
    return (best + trainable * profile->update_seconds_per_byte) / problem->top_speed +
           problem->options.optimizer_seconds;
}

int *bt_profile_order(bt_arena *arena, const baton_profile *profile, int *length)
{
    int *nodes = BT_NEW(arena, int, profile->node_count);
    *length = 0;
    for (int node = 0; nodes && node < profile->node_count; node++)
        if (!profile->nodes[node].is_input)
            nodes[(*length)++] = node;
    return nodes;
}
