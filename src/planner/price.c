#include "planner/price.h"

#include "planner/bound.h"
#include "planner/framework_rules.h"
#include "planner/programs.h"

static baton_status record_inputs(baton_plan *plan, const bt_problem *problem, baton_error *err)
{
    baton_plan_options options = problem->options;
    if (!plan->mesh_count)
        options.optimizer_scale = bt_optimizer_scale(problem->profile, &problem->cost.options);
    bt_plan_record_options(plan, &options);
    json_t *profile = bt_profile_to_json(problem->profile);
    json_t *cluster = bt_cluster_to_json(problem->cluster);
    bool whole = profile && cluster && !plan->arena.failed;
    if (whole) {
        BT_SWAP(plan->profile_json, profile);
        BT_SWAP(plan->cluster_json, cluster);
    }
    json_decref(profile);
    json_decref(cluster);
    return whole ? BATON_OK : bt_fail_memory(err);
}

baton_status bt_plan_inputs(baton_profile **profile, baton_cluster **cluster,
                            const baton_plan *plan, baton_error *err)
{
    *profile = NULL;
    *cluster = NULL;
    if (!plan->profile_json || !plan->cluster_json || !plan->program_count)
        return bt_fail_input(err, "%s: it has not been priced; 'baton simulate -o' does that",
                             plan->source);
    bt_json_reader reader = {plan->source, err, BATON_OK};
    baton_status status =
        bt_profile_from_json(profile, bt_json_root(&reader, plan->profile_json), 0);
    if (status == BATON_OK)
        status = bt_cluster_from_json(cluster, bt_json_root(&reader, plan->cluster_json));
    return status;
}

/* The summed stated rates of a run of the cluster's devices. */
static double peak_flops(const bt_problem *problem, int first, int count)
{
    double flops = 0;
    for (int d = first; d < first + count; d++) {
        bt_device_model gpu = bt_gpu_of(problem->profile, &problem->cluster->devices[d]);
        flops += bt_device_flops(&gpu, problem->profile->job->dtype);
    }
    return flops;
}

/* Meshes stand for one strategy, and the bound must hold for all: no strategy does the layers'
 * products faster than the whole cluster's stated rate. */
static baton_status compare_meshes(bt_prediction *out, bt_priced *priced, baton_error *err)
{
    const bt_problem *problem = &priced->problem;
    const bt_model_job *job = problem->profile->job;
    double weights =
        bt_dims_active_parameters(&job->dims) - bt_parameter_sum(bt_dims_embedding(&job->dims));
    out->lower_bound_seconds = 6 * weights * job->seq_len * problem->options.global_batch /
                               peak_flops(problem, 0, problem->cluster->device_count);

    bt_mesh alone = {.strategy = {1, 1, 1, 1, 0, false, false}};
    for (int d = 1; d < problem->cluster->device_count; d++)
        if (peak_flops(problem, d, 1) > peak_flops(problem, alone.first_device, 1))
            alone.first_device = d;
    bt_mesh_pricer pricer;
    bt_problem single;
    baton_status status = bt_problem_mesh_pricer(&pricer, &priced->arena, problem, err);
    if (status != BATON_OK)
        return status;
    if (!bt_problem_on_meshes(&single, &priced->arena, problem, &pricer, &alone, 1))
        return bt_fail_memory(err);
    out->one_device_seconds = bt_one_device_seconds(&single);
    return BATON_OK;
}

static baton_status compare(bt_prediction *out, bt_priced *priced, baton_error *err)
{
    if (priced->problem.meshes)
        return compare_meshes(out, priced, err);
    out->one_device_seconds = bt_one_device_seconds(&priced->problem);
    return bt_lower_bound(&out->lower_bound_seconds, &priced->problem, err);
}

static void predict_run(bt_prediction *out, const baton_plan *plan, const bt_problem *problem)
{
    const bt_model_job *job = problem->profile->job;
    const double hour = 3600, day = 24 * hour;
    double peak = 0;
    for (int d = 0; d < plan->program_count; d++)
        if (plan->mesh_count)
            peak += peak_flops(problem, plan->meshes[d].first_device,
                               bt_strategy_devices(&plan->meshes[d].strategy));
        else if (plan->programs[d].pass_count)
            peak += peak_flops(problem, d, 1);
    double samples = plan->global_batch / out->step_seconds;
    out->tokens_per_second = samples * job->seq_len;
    out->mfu = peak > 0 ? samples * bt_model_flops(job) / peak : 0;
    if (plan->mesh_count && !problem->options.calibration) {
        out->step_seconds_low = BT_STEP_RANGE_LOW * out->step_seconds;
        out->step_seconds_high = BT_STEP_RANGE_HIGH * out->step_seconds;
    }
    double seconds = problem->options.tokens / out->tokens_per_second;
    out->days = seconds / day;
    out->cost = seconds / hour * bt_plan_used_devices(plan) * problem->options.price;
}

static baton_status predict(baton_plan *plan, bt_priced *priced, baton_error *err)
{
    const bt_problem *problem = &priced->problem;
    int devices = problem->cost.device_count;
    baton_status status = bt_plan_verify(plan, problem->profile, devices, err);
    if (status != BATON_OK)
        return status;
    bt_outcome outcome;
    if (!bt_simulate(&outcome, &priced->simulator, &priced->pipeline,
                     &(bt_run){.programs = plan->programs}))
        return bt_fail_memory(err);
    bt_prediction *predicted = &plan->predicted;
    plan->cluster_size = problem->cluster->device_count;
    *predicted = (bt_prediction){
        .step_seconds = outcome.seconds,
        .estimate_seconds = bt_pipeline_estimate(&priced->pipeline).seconds,
        .peak_memory_bytes = bt_arena_copy(&plan->arena, priced->simulator.peak_bytes,
                                           (size_t)devices, sizeof(double)),
        .fits = outcome.shortfall == 0,
    };
    status = compare(predicted, priced, err);
    predicted->speedup = outcome.seconds > 0 ? predicted->one_device_seconds / outcome.seconds : 1;
    if (problem->profile->job && outcome.seconds > 0)
        predict_run(predicted, plan, problem);
    return status == BATON_OK ? record_inputs(plan, problem, err) : status;
}

static void override_costs(baton_plan_options *own, const baton_plan_options *given)
{
    baton_plan_options options;
    baton_plan_options_init(&options, sizeof options);
    if (given)
        bt_options_copy(&options, given);
    const struct {
        double *own, given;
    } costs[] = {{&own->optimizer_scale, options.optimizer_scale},
                 {&own->optimizer_seconds, options.optimizer_seconds},
                 {&own->activation_per_sample, options.activation_per_sample},
                 {&own->tokens, options.tokens},
                 {&own->price, options.price}};
    for (int i = 0; i < BT_COUNT(costs); i++)
        if (costs[i].given != 0)
            *costs[i].own = costs[i].given;
    own->target = options.target ?: own->target;
    own->calibration = options.calibration ?: own->calibration;
}

baton_status bt_plan_price_with(baton_plan *plan, const baton_profile *profile,
                                const baton_cluster *cluster, const baton_plan_options *options,
                                const bt_framework *target, baton_error *err)
{
    baton_plan before = *plan;
    bt_priced priced;
    override_costs(&plan->options, options);
    baton_status status = bt_priced_open(&priced, plan, profile, cluster, target, err);
    if (status == BATON_OK && !plan->program_count)
        status = bt_complete_plan(plan, &priced, err);
    if (status == BATON_OK)
        status = predict(plan, &priced, err);
    bt_priced_close(&priced);
    if (status != BATON_OK) {
        before.arena.blocks = plan->arena.blocks;
        *plan = before;
    }
    return status;
}

baton_status baton_plan_price(baton_plan *plan, const baton_profile *profile,
                              const baton_cluster *cluster, const baton_plan_options *options,
                              baton_error *err)
{
    return bt_plan_price_with(plan, profile, cluster, options, NULL, err);
}

baton_status bt_plan_forecast(bt_forecast *out, const baton_plan *plan,
                              const baton_profile *profile, const baton_cluster *cluster,
                              const bt_framework *target, const bt_calibration *calibration,
                              baton_error *err)
{
    baton_plan view = *plan;
    view.options.calibration = calibration;
    bt_priced priced;
    bt_outcome outcome;
    baton_status status = bt_priced_open(&priced, &view, profile, cluster, target, err);
    if (status == BATON_OK && !bt_simulate(&outcome, &priced.simulator, &priced.pipeline,
                                           &(bt_run){.programs = plan->programs}))
        status = bt_fail_memory(err);
    *out = (bt_forecast){status == BATON_OK ? outcome.seconds : 0, 0};
    for (int d = 0; status == BATON_OK && d < priced.problem.cost.device_count; d++)
        out->peak_bytes = bt_max(out->peak_bytes, priced.simulator.peak_bytes[d]);
    bt_priced_close(&priced);
    return status;
}

static void name_nodes(baton_plan *plan, const bt_layout *layout)
{
    const bt_chain *chain = layout->chain;
    const baton_profile *profile = chain->model->profile;
    for (int s = 0; s < layout->stage_count; s++) {
        const bt_layout_stage *own = &layout->stages[s];
        bt_stage *stage = bt_plan_add_stage(plan, profile, 0, 0, own->devices, own->width);
        if (!stage)
            return;
        int begin = bt_stage_begin(layout, s);
        stage->recompute = own->recompute > 0;
        if (own->recompute < bt_count_layers(chain, begin, own->end))
            stage->recomputed_layers = own->recompute;
        for (int node = 0; s == 0 && node < profile->node_count; node++)
            if (profile->nodes[node].is_input)
                bt_plan_add_node(plan, stage, profile->nodes[node].name);
        for (int at = begin; at < own->end; at++)
            bt_plan_add_node(plan, stage, profile->nodes[chain->nodes[at]].name);
    }
}

/* The file numbers meshes as the stages meet them, and has no place for one that is idle. */
static void keep_used_meshes(baton_plan *plan, const bt_problem *problem)
{
    int count = problem->cost.device_count, *numbers = BT_NEW(&plan->arena, int, count);
    bt_program *programs = BT_NEW(&plan->arena, bt_program, count);
    plan->meshes = BT_NEW(&plan->arena, bt_mesh, count);
    for (int s = 0; !plan->arena.failed && s < plan->stage_count; s++) {
        int *mesh = plan->stages[s].devices;
        if (!numbers[*mesh]) {
            programs[plan->mesh_count] = plan->programs[*mesh];
            plan->meshes[plan->mesh_count] = problem->meshes[*mesh];
            numbers[*mesh] = ++plan->mesh_count;
        }
        *mesh = numbers[*mesh] - 1;
    }
    plan->programs = programs;
    plan->program_count = plan->mesh_count;
}

baton_status bt_plan_of_layout(baton_plan **out, const bt_problem *problem, const bt_layout *layout,
                               baton_error *err)
{
    bt_priced priced = {0};
    baton_status status = bt_plan_create(out, "the plan", problem->options.global_batch,
                                         layout->chain->micro_batch, err);
    if (status != BATON_OK)
        return status;
    baton_plan *plan = *out;
    plan->schedule = layout->order.schedule->name;
    plan->zero = problem->cost.framework->shards_optimizer ? 0 : problem->cost.zero;
    name_nodes(plan, layout);
    bt_plan_record_options(plan, &problem->options);
    if (plan->arena.failed || !bt_pipeline_init(&priced.pipeline, &problem->cost) ||
        !bt_pipeline_build(&priced.pipeline, layout))
        status = bt_fail_memory(err);
    if (status == BATON_OK)
        status = bt_write_programs(plan, &priced.pipeline, &priced.simulator, err);
    bt_priced_close(&priced);
    if (status == BATON_OK && problem->meshes)
        keep_used_meshes(plan, problem);
    /* Priced as a reader of its file would price it. */
    if (status == BATON_OK)
        status = plan->arena.failed ? bt_fail_memory(err)
                                    : bt_plan_price_with(plan, problem->profile, problem->cluster,
                                                         NULL, problem->target, err);
    if (status != BATON_OK) {
        baton_plan_free(plan);
        *out = NULL;
    }
    return status;
}

bool bt_show_shortfall(char *text, size_t size, const baton_plan *plan,
                       const baton_cluster *cluster)
{
    int stage = -1, device = -1;
    double most = 0;
    for (int s = 0; plan->predicted.peak_memory_bytes && s < plan->stage_count; s++)
        for (int k = 0; k < baton_plan_stage_device_count(plan, s); k++) {
            int d = baton_plan_stage_device(plan, s, k);
            if (d >= cluster->device_count)
                continue;
            double lacking = baton_plan_peak_memory(plan, d) - cluster->devices[d].memory;
            if (lacking > most) {
                most = lacking;
                stage = s;
                device = d;
            }
        }
    if (stage < 0)
        return false;
    const bt_stage *own = &plan->stages[stage];
    bt_format(text, size, "stage %d (%.80s to %.80s) is short by %s: device %d needs %s and has %s",
              stage, own->nodes[0], own->nodes[own->node_count - 1], bt_show_bytes(most).text,
              device, bt_show_bytes(baton_plan_peak_memory(plan, device)).text,
              bt_show_bytes(cluster->devices[device].memory).text);
    return true;
}

baton_status baton_plan_check_memory(const baton_plan *plan, const baton_cluster *cluster,
                                     baton_error *err)
{
    char text[400];
    if (!bt_show_shortfall(text, sizeof text, plan, cluster))
        return BATON_OK;
    return bt_fail_input(err, "%s does not fit in memory: %s", plan->source, text);
}

baton_status baton_plan_check_rules(const baton_plan *plan, const baton_profile *profile,
                                    const baton_cluster *cluster, baton_error *err)
{
    bt_priced priced;
    baton_status status = bt_priced_open(&priced, plan, profile, cluster, NULL, err);
    if (status == BATON_OK) {
        const bt_framework *target = priced.problem.target;
        status = bt_check_plan(target, plan, &priced, err);
        if (status != BATON_OK)
            bt_error_prefix(err, "%s cannot run %s",
                            target == &bt_any_framework ? "frameworks" : target->name,
                            plan->source);
    }
    bt_priced_close(&priced);
    return status;
}
