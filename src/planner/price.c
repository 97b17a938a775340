#include "planner/price.h"

#include "base/common.h"
#include "planner/ordering.h"

/* Edges never lead to an earlier stage, so the nodes, stage by stage, are a topological order. */
static bool lay_out(bt_priced *priced, const baton_plan *plan, const int *stage_of)
{
    const baton_profile *profile = priced->problem.profile;
    bt_span *spans = BT_NEW(&priced->arena, bt_span, plan->stage_count);
    int *nodes = BT_NEW(&priced->arena, int, profile->node_count);
    if (priced->arena.failed)
        return false;
    for (int node = 0; node < profile->node_count; node++)
        if (!profile->nodes[node].is_input)
            spans[stage_of[node]].end++;
    int length = 0;
    for (int s = 0; s < plan->stage_count; s++) {
        const bt_stage *stage = &plan->stages[s];
        int count = spans[s].end;
        spans[s] = (bt_span){length, stage->device_count, stage->devices, stage->recompute};
        length += count;
    }
    for (int node = 0; node < profile->node_count; node++)
        if (!profile->nodes[node].is_input)
            nodes[spans[stage_of[node]].end++] = node;
    priced->layout.stages = spans;
    priced->layout.stage_count = plan->stage_count;
    priced->layout.chain =
        bt_chain_create(&priced->arena, &priced->problem, nodes, length, plan->micro_batch);
    return priced->layout.chain;
}

/* The label of a plan that has programs may be anything, and then only shapes the estimate. */
static baton_status choose_order(bt_order *order, const baton_plan *plan, baton_error *err)
{
    const bt_schedule *schedule;
    baton_status status =
        bt_schedule_find(&schedule, plan->schedule, plan->program_count ? NULL : err);
    *order = bt_default_order(schedule ? schedule : &bt_zb);
    if (status == BATON_OK || plan->program_count)
        return BATON_OK;
    bt_error_prefix(err, "%s", plan->source);
    return status;
}

baton_status bt_priced_open(bt_priced *out, const baton_plan *plan, const baton_profile *profile,
                            const baton_cluster *cluster, baton_error *err)
{
    *out = (bt_priced){0};
    int *stage_of = BT_NEW(&out->arena, int, profile->node_count);
    if (!stage_of)
        return bt_fail_memory(err);
    baton_status status = bt_plan_locate(stage_of, plan, profile, cluster->device_count, err);
    if (status != BATON_OK)
        return status;
    /* Someone may have edited the batch sizes since the options were recorded. */
    baton_plan_options options = plan->options;
    options.global_batch = plan->global_batch;
    options.micro_batch = options.micro_batch ? plan->micro_batch : 0;
    options.min_micro_batch = BT_MIN(options.min_micro_batch, plan->micro_batch);
    status = bt_problem_init(&out->problem, profile, cluster, &options, err);
    if (status == BATON_OK)
        status = choose_order(&out->layout.order, plan, err);
    if (status == BATON_OK &&
        !(lay_out(out, plan, stage_of) && bt_pipeline_init(&out->pipeline, &out->problem) &&
          bt_pipeline_build(&out->pipeline, &out->layout)))
        status = bt_fail_memory(err);
    return status;
}

void bt_priced_close(bt_priced *priced)
{
    bt_arena_free(&priced->simulator.arena);
    bt_arena_free(&priced->pipeline.arena);
    bt_arena_free(&priced->arena);
}

typedef struct {
    bt_program *programs;
    const bt_pipeline *pipeline;
} program_writer;

static bool returns_gradient(const bt_pipeline *p, const bt_stage_cost *stage)
{
    for (int l = stage->first_in; l < stage->first_in + stage->in_count; l++)
        if (p->links[l].has_gradient && p->stages[p->links[l].from].group != stage->group)
            return true;
    return false;
}

static void append_pass(void *context, const bt_event *event)
{
    if (event->kind != BT_EVENT_PASS)
        return;
    const program_writer *writer = context;
    bt_program *program = &writer->programs[event->device];
    bt_pass pass = event->pass, *last = &program->passes[BT_MAX(program->pass_count - 1, 0)];
    /* An I that no other device waits for is one pass with a W that follows it at once. */
    if (pass.kind == BT_BACKWARD_WEIGHT && last->kind == BT_BACKWARD_INPUT &&
        last->stage == pass.stage && last->micro_batch == pass.micro_batch &&
        !returns_gradient(writer->pipeline, &writer->pipeline->stages[pass.stage]))
        last->kind = BT_BACKWARD;
    else
        program->passes[program->pass_count++] = pass;
}

baton_status bt_write_programs(baton_plan *plan, const bt_pipeline *p, bt_simulator *simulator,
                               baton_error *err)
{
    int devices = p->problem->cluster->device_count;
    bt_program *programs = BT_NEW(&plan->arena, bt_program, devices);
    for (int d = 0; programs && d < devices; d++) {
        int passes = 0;
        for (int r = p->devices[d].last_replica; r >= 0; r = p->replicas[r].previous)
            passes += p->replicas[r].count * (p->stages[p->replicas[r].stage].split ? 3 : 2);
        programs[d].passes = BT_NEW(&plan->arena, bt_pass, passes);
    }
    bt_outcome outcome;
    bt_run run = {.observe = append_pass, .context = &(program_writer){programs, p}};
    if (plan->arena.failed || !bt_simulate(&outcome, simulator, p, &run))
        return bt_fail_memory(err);
    plan->programs = programs;
    plan->program_count = devices;
    return BATON_OK;
}

static baton_status record_inputs(baton_plan *plan, const bt_problem *problem, baton_error *err)
{
    baton_plan_options options = problem->options;
    bt_plan_record_options(plan, &options);
    json_decref(plan->profile_json);
    json_decref(plan->cluster_json);
    plan->profile_json = bt_profile_to_json(problem->profile);
    plan->cluster_json = bt_cluster_to_json(problem->cluster);
    bool whole = plan->profile_json && plan->cluster_json && !plan->arena.failed;
    return whole ? BATON_OK : bt_fail_memory(err);
}

static baton_status predict(baton_plan *plan, bt_pipeline *pipeline, bt_simulator *simulator,
                            baton_error *err)
{
    const bt_problem *problem = pipeline->problem;
    int devices = problem->cluster->device_count;
    baton_status status = bt_plan_verify(plan, problem->profile, devices, err);
    if (status != BATON_OK)
        return status;
    bt_outcome outcome;
    if (!bt_simulate(&outcome, simulator, pipeline, &(bt_run){.programs = plan->programs}))
        return bt_fail_memory(err);
    double alone = bt_one_device_seconds(problem);
    plan->predicted = (bt_prediction){
        .step_seconds = outcome.seconds,
        .speedup = outcome.seconds > 0 ? alone / outcome.seconds : 1,
        .estimate_seconds = bt_pipeline_estimate(pipeline).seconds,
        .one_device_seconds = alone,
        .peak_memory_bytes =
            bt_arena_copy(&plan->arena, simulator->peak_bytes, (size_t)devices, sizeof(double)),
        .fits = outcome.shortfall == 0,
    };
    status = bt_lower_bound(&plan->predicted.lower_bound_seconds, problem, err);
    return status == BATON_OK ? record_inputs(plan, problem, err) : status;
}

static void override_costs(baton_plan *plan, const baton_plan_options *given)
{
    baton_plan_options options;
    baton_plan_options_init(&options, sizeof options);
    if (given)
        bt_options_copy(&options, given);
    if (options.optimizer_scale != 0)
        plan->options.optimizer_scale = options.optimizer_scale;
    if (options.optimizer_seconds != 0)
        plan->options.optimizer_seconds = options.optimizer_seconds;
    if (options.activation_per_sample != 0)
        plan->options.activation_per_sample = options.activation_per_sample;
}

static baton_status complete(baton_plan *plan, bt_priced *priced, baton_error *err)
{
    const bt_schedule *named;
    baton_status status = bt_schedule_find(&named, plan->schedule, err);
    if (status != BATON_OK)
        return status;
    const bt_schedule *const only[] = {named, NULL};
    if (!bt_choose_order(&priced->layout, named ? only : bt_schedules, &priced->pipeline,
                         &priced->simulator))
        return bt_fail_memory(err);
    plan->schedule = priced->layout.order.schedule->name;
    return bt_write_programs(plan, &priced->pipeline, &priced->simulator, err);
}

baton_status baton_plan_price(baton_plan *plan, const baton_profile *profile,
                              const baton_cluster *cluster, const baton_plan_options *options,
                              baton_error *err)
{
    bt_priced priced;
    override_costs(plan, options);
    baton_status status = bt_priced_open(&priced, plan, profile, cluster, err);
    if (status == BATON_OK && !plan->program_count)
        status = complete(plan, &priced, err);
    if (status == BATON_OK)
        status = predict(plan, &priced.pipeline, &priced.simulator, err);
    bt_priced_close(&priced);
    return status;
}

static void name_nodes(baton_plan *plan, const bt_layout *layout)
{
    const baton_profile *profile = layout->chain->problem->profile;
    for (int s = 0; s < layout->stage_count; s++) {
        const bt_span *span = &layout->stages[s];
        bt_stage *stage = bt_plan_add_stage(plan, profile, 0, 0, span->devices, span->width);
        if (!stage)
            return;
        stage->recompute = span->recompute;
        for (int node = 0; s == 0 && node < profile->node_count; node++)
            if (profile->nodes[node].is_input)
                bt_plan_add_node(plan, stage, profile->nodes[node].name);
        for (int at = bt_stage_begin(layout, s); at < span->end; at++)
            bt_plan_add_node(plan, stage, profile->nodes[layout->chain->nodes[at]].name);
    }
}

baton_status bt_plan_from_layout(baton_plan **out, const bt_layout *layout, baton_error *err)
{
    const bt_problem *problem = layout->chain->problem;
    bt_priced priced = {0};
    baton_status status = bt_plan_create(out, "the plan", problem->options.global_batch,
                                         layout->chain->micro_batch, err);
    if (status != BATON_OK)
        return status;
    baton_plan *plan = *out;
    plan->schedule = layout->order.schedule->name;
    name_nodes(plan, layout);
    bt_plan_record_options(plan, &problem->options);
    if (plan->arena.failed || !bt_pipeline_init(&priced.pipeline, problem) ||
        !bt_pipeline_build(&priced.pipeline, layout))
        status = bt_fail_memory(err);
    if (status == BATON_OK)
        status = bt_write_programs(plan, &priced.pipeline, &priced.simulator, err);
    bt_priced_close(&priced);
    /* Priced as a reader of its file would price it. */
    if (status == BATON_OK)
        status = baton_plan_price(plan, problem->profile, problem->cluster, NULL, err);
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
    for (int s = 0; s < plan->stage_count; s++)
        for (int k = 0; k < plan->stages[s].device_count; k++) {
            int d = plan->stages[s].devices[k];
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
