#include "runtime/routine.h"

static void count_gradient_writes(bt_routine *routine)
{
    const baton_model *model = routine->engine->model;
    const bt_shards *shards = &routine->engine->shards;
    for (int param = 0; param < model->param_count; param++) {
        const bt_group *group = &shards->groups[shards->params[param].group];
        for (int i = 0; group->trainable && i < group->own_terms; i++)
            routine->terms[shards->params[param].first_term + i] =
                (bt_gradient_term){.param = param, .own_index = i};
    }
    for (const bt_op *op = routine->tape.ops; op < routine->tape.ops + routine->tape.op_count;
         op++) {
        int slots = op->writes_weight_gradients ? model->layers[op->subject].layer.weight_count : 0;
        for (int slot = 0; slot < slots; slot++) {
            bt_gradient_term *term = bt_routine_term(routine, op->subject, slot);
            if (term)
                term->writes++;
        }
    }
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int slot = 0; slot < model->layers[layer].layer.weight_count; slot++)
            routine->has_gradient[model->layers[layer].layer.weights[slot].param] |=
                routine->work.trains[layer];
}

static const bt_op *find_last_remote_send(const bt_routine *routine)
{
    const baton_team *team = routine->engine->team;
    for (int i = routine->tape.op_count - 1; i >= 0; i--) {
        const bt_op *op = &routine->tape.ops[i];
        const bt_message *message =
            op->kind == BT_OP_POST ? &routine->tape.messages[op->subject] : NULL;
        if (message && message->sends &&
            team->members[message->peer].host != team->members[team->rank].host)
            return op;
    }
    return NULL;
}

/* The gradient of a weight that stages share, such as a tied table, takes the same link as their
 * activations' gradients. Another stage waits for those, so they go first. */
static bool hold_shared_terms(bt_routine *routine)
{
    bt_engine *engine = routine->engine;
    const baton_model *model = engine->model;
    int *stage_of_param = BT_NEW(&engine->arena, int, model->param_count); /* counted from 1 */
    routine->last_remote_send = find_last_remote_send(routine);
    for (int layer = 0; stage_of_param && routine->last_remote_send && layer < model->layer_count;
         layer++) {
        const bt_layer *entry = &model->layers[layer].layer;
        for (int slot = 0; routine->work.trains[layer] && slot < entry->weight_count; slot++) {
            int param = entry->weights[slot].param,
                stage = engine->placement.stage_of_layer[layer] + 1;
            const bt_param_place *place = &engine->shards.params[param];
            const bt_group *group = &engine->shards.groups[place->group];
            bool is_shared = stage_of_param[param] && stage_of_param[param] != stage;
            for (int i = 0; is_shared && group->trainable && i < group->own_terms; i++)
                routine->terms[place->first_term + i].is_held = true;
            stage_of_param[param] = stage;
        }
    }
    return stage_of_param != NULL;
}

static bool reserve_tables(bt_routine *routine)
{
    bt_engine *engine = routine->engine;
    bt_arena *arena = &engine->arena;
    const baton_plan *plan = engine->placement.plan;
    const bt_method *method = routine->work.method;
    routine->transfers = BT_NEW(arena, bt_transfer, routine->tape.message_count);
    routine->terms = BT_NEW(arena, bt_gradient_term, engine->shards.term_count);
    routine->has_gradient = BT_NEW(arena, bool, engine->model->param_count);
    routine->batches = BT_NEW(arena, bt_batch, routine->tape.micro_batch_count);
    routine->offsets =
        BT_NEW(arena, int32_t, (size_t)routine->tape.micro_batch_count * (plan->micro_batch + 1));
    routine->targets = BT_NEW(arena, int64_t, method->loss_count);
    if (engine->options.has_pairs) {
        routine->sample_losses = BT_NEW(arena, double, plan->global_batch);
        routine->sample_scales = BT_NEW(arena, float, plan->micro_batch);
    }
    routine->outputs = BT_NEW(arena, void *, method->output_count);
    for (int i = 0; routine->outputs && i < method->output_count; i++) {
        const bt_tensor_shape *shape = bt_model_tensor_shape(engine->model, method->outputs[i]);
        if (routine->work.options.with_outputs)
            routine->outputs[i] = bt_arena_alloc(
                arena, (size_t)bt_shape_elements(shape) * plan->global_batch, BT_ELEMENT_BYTES);
    }
    return !arena->failed;
}

static bool has_replicated_loss(const bt_routine *routine)
{
    const bt_layer_placement *placement = &routine->engine->placement;
    const bt_method *method = routine->work.method;
    for (int i = 0; i < method->loss_count; i++)
        if (placement->plan->stages[placement->stage_of_layer[method->losses[i]]].device_count > 1)
            return true;
    return false;
}

static baton_status prepare(bt_routine *routine, const bt_routine_options *options,
                            baton_error *err)
{
    bt_engine *engine = routine->engine;
    if (options->backward && !engine->options.with_gradients)
        return bt_fail_input(err, "a backward pass needs an engine that keeps gradients");
    if (!bt_workload_create(&routine->work, engine->model, options, &engine->arena))
        return bt_fail_memory(err);
    baton_status status = bt_tape_compile(&routine->tape, &engine->placement, &routine->work,
                                          engine->team->rank, &engine->arena, err);
    if (status != BATON_OK)
        return status;
    if (!reserve_tables(routine))
        return bt_fail_memory(err);
    count_gradient_writes(routine);
    if (!hold_shared_terms(routine))
        return bt_fail_memory(err);
    routine->splits_losses = has_replicated_loss(routine);
    if (options->keeps_rounded)
        status = bt_rounded_weights_create(&routine->rounded, &engine->placement,
                                           engine->team->rank, &engine->arena, err);
    if (status != BATON_OK)
        return status;

    routine->pool = options->with_state ? &routine->own_pool : &engine->shared_pool;
    if (routine->pool->data && routine->pool->bytes >= routine->tape.pool_bytes)
        return BATON_OK;
    /* The old pool goes last, so that a failure leaves the other routines able to run. */
    bt_pages larger;
    status = bt_pages_create(&larger, routine->tape.pool_bytes, "activations", err);
    if (status == BATON_OK) {
        bt_pages_free(routine->pool);
        *routine->pool = larger;
    }
    return status;
}

baton_status bt_routine_create(bt_routine **out, bt_engine *engine,
                               const bt_routine_options *options, baton_error *err)
{
    bt_team_use_threads(engine->team);
    bt_routine *routine = BT_NEW(&engine->arena, bt_routine, 1);
    if (routine) {
        *routine = (bt_routine){.engine = engine, .next = engine->routines};
        engine->routines = routine;
    }
    baton_status status = routine ? prepare(routine, options, err) : bt_fail_memory(err);
    status = baton_team_agree(engine->team, status, err);
    *out = status == BATON_OK ? routine : NULL;
    return status;
}

baton_status bt_routine_reserve_batch(bt_routine *routine, baton_error *err)
{
    bt_engine *engine = routine->engine;
    baton_status status = bt_local_batch_create(&routine->batch, &engine->placement, &routine->work,
                                                engine->team->rank, &engine->arena, err);
    return baton_team_agree(engine->team, status, err);
}

void bt_routines_free(bt_routine *first)
{
    for (bt_routine *routine = first; routine; routine = routine->next) {
        bt_pages_free(&routine->own_pool);
        bt_rounded_weights_free(&routine->rounded);
    }
}

int bt_routine_event_count(const bt_routine *routine)
{
    enum { AFTER_THE_TAPE = 4 };
    const bt_engine *engine = routine->engine;
    return engine->placement.plan->programs[engine->team->rank].pass_count +
           2 * routine->tape.message_count + AFTER_THE_TAPE;
}

static bool reads_input(const bt_layer_placement *placement, int stage, int input)
{
    const baton_model *model = placement->model;
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int i = 0; i < model->layers[layer].layer.input_count; i++)
            if (placement->stage_of_layer[layer] == stage &&
                model->layers[layer].inputs[i] == input)
                return true;
    return false;
}

/* Of one micro-batch. */
static double input_bytes(const bt_layer_placement *placement, int stage)
{
    double elements = 0;
    for (int i = 0; i < placement->model->input_count; i++)
        if (reads_input(placement, stage, i))
            elements += (double)bt_shape_elements(&placement->model->inputs[i].shape);
    return elements * placement->plan->micro_batch * BT_ELEMENT_BYTES;
}

double bt_estimate_tape_bytes(const bt_layer_placement *placement, int rank)
{
    /* For one micro-batch. A layer that runs here has operations, operands and buffers, checked
     * against the peak memory of small GPTs. Each layer of the model has a row in the compiler's
     * tables. A stage in a pipeline sends and receives in both directions. */
    enum { RUN_LAYER_BYTES = 320, ANY_LAYER_BYTES = 44, STAGE_MESSAGES = 4 };
    const baton_plan *plan = placement->plan;
    size_t message_bytes = sizeof(bt_transfer) + sizeof(bt_message) + 2 * sizeof(bt_op);
    double bytes = 0;
    for (int stage = 0; stage < plan->stage_count; stage++) {
        int micro_batches = bt_count_runs(placement, stage, rank), layers = 0;
        for (int layer = 0; micro_batches && layer < placement->model->layer_count; layer++)
            layers += placement->stage_of_layer[layer] == stage;
        double passes = plan->stages[stage].recompute ? 4.0 / 3 : 1;
        bytes += micro_batches * (passes * layers * RUN_LAYER_BYTES +
                                  (double)placement->model->layer_count * ANY_LAYER_BYTES +
                                  (plan->stage_count > 1) * STAGE_MESSAGES * (double)message_bytes +
                                  (micro_batches ? input_bytes(placement, stage) : 0));
    }
    return bytes;
}
