/* The executor: runs a rank's tape on one batch. It knows no schedule and no layer by name. */
#include <math.h>

#include "base/common.h"
#include "base/random.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"
#include "runtime/engine_state.h"
#include "runtime/exact_sum.h"
#include "runtime/tape.h"

/* What the ranks add up at the end of a run. */
typedef struct {
    bt_exact_sum loss, squares;
    int64_t correct;
} totals;

typedef struct {
    int param, own_index;
    int writes, writes_left; /* by the tape's operations */
    bool written;            /* in this run */
} gradient_term;

struct bt_routine {
    bt_engine *engine;
    bt_routine *next;
    bt_workload work;
    bt_tape tape;
    bt_block own_pool, *pool;
    bt_transfer *transfers; /* by message */
    gradient_term *terms;
    bool *has_gradient; /* by parameter */
    void **outputs;

    /* Of the current run. */
    const bt_routine_input *input;
    bt_batch *batches; /* by micro-batch; those past the end of a short batch have 0 samples */
    int32_t *offsets;  /* theirs */
    int64_t *targets;  /* by layer */
    totals totals;
    double pass_start;
};

static gradient_term *term_of(const bt_routine *routine, int layer, int slot)
{
    const bt_engine *engine = routine->engine;
    int param = engine->model->layers[layer].layer.weights[slot].param;
    if (!engine->model->params[param].trainable)
        return NULL;
    return &routine->terms[engine->shards.params[param].first_term +
                           engine->shards.term_of_slot[layer * BT_MAX_WEIGHTS + slot]];
}

static void count_gradient_writes(bt_routine *routine)
{
    const baton_model *model = routine->engine->model;
    const bt_shards *shards = &routine->engine->shards;
    for (int param = 0; param < model->param_count; param++) {
        const bt_group *group = &shards->groups[shards->params[param].group];
        for (int i = 0; group->trainable && i < group->own_terms; i++)
            routine->terms[shards->params[param].first_term + i] =
                (gradient_term){.param = param, .own_index = i};
    }
    for (const bt_op *op = routine->tape.ops; op < routine->tape.ops + routine->tape.op_count;
         op++) {
        int slots = op->writes_weight_gradients ? model->layers[op->subject].layer.weight_count : 0;
        for (int slot = 0; slot < slots; slot++) {
            gradient_term *term = term_of(routine, op->subject, slot);
            if (term)
                term->writes++;
        }
    }
    for (int layer = 0; layer < model->layer_count; layer++)
        for (int slot = 0; slot < model->layers[layer].layer.weight_count; slot++)
            routine->has_gradient[model->layers[layer].layer.weights[slot].param] |=
                routine->work.trains[layer];
}

static bool reserve_tables(bt_routine *routine)
{
    bt_engine *engine = routine->engine;
    bt_arena *arena = &engine->arena;
    const baton_plan *plan = engine->placement.plan;
    const bt_method *method = routine->work.method;
    routine->transfers = BT_NEW(arena, bt_transfer, routine->tape.message_count);
    routine->terms = BT_NEW(arena, gradient_term, engine->shards.term_count);
    routine->has_gradient = BT_NEW(arena, bool, engine->model->param_count);
    routine->batches = BT_NEW(arena, bt_batch, engine->placement.micro_batches);
    routine->offsets = BT_NEW(arena, int32_t, plan->global_batch + engine->placement.micro_batches);
    routine->targets = BT_NEW(arena, int64_t, engine->model->layer_count);
    routine->outputs = BT_NEW(arena, void *, method->output_count);
    for (int i = 0; routine->outputs && i < method->output_count; i++) {
        const bt_shape *shape = bt_model_tensor_shape(engine->model, method->outputs[i]);
        if (routine->work.options.with_outputs)
            routine->outputs[i] = bt_arena_alloc(
                arena, (size_t)bt_shape_elements(shape) * plan->global_batch, BT_ELEMENT_BYTES);
    }
    return !arena->failed;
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

    routine->pool = options->with_state ? &routine->own_pool : &engine->shared_pool;
    if (routine->pool->data && routine->pool->bytes >= routine->tape.pool_bytes)
        return BATON_OK;
    /* The old pool goes last, so that a failure leaves the other routines able to run. */
    bt_block larger;
    status = bt_block_create(&larger, routine->tape.pool_bytes, "activations", err);
    if (status == BATON_OK) {
        bt_block_free(routine->pool);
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

void bt_routines_free(bt_routine *first)
{
    for (bt_routine *routine = first; routine; routine = routine->next)
        bt_block_free(&routine->own_pool);
}

int bt_routine_event_count(const bt_routine *routine)
{
    enum { AFTER_THE_TAPE = 4 };
    const bt_engine *engine = routine->engine;
    return engine->placement.plan->programs[engine->team->rank].pass_count +
           2 * routine->tape.message_count + AFTER_THE_TAPE;
}

static void cut_batch(bt_routine *routine)
{
    const bt_engine *engine = routine->engine;
    const bt_samples *samples = routine->input->samples;
    int size = engine->placement.plan->micro_batch;
    uint64_t step_key =
        bt_random(bt_hash_text(engine->options.seed, "dropout"), (uint64_t)routine->input->step);
    for (int j = 0; j < engine->placement.micro_batches; j++) {
        int first = j * size, count = BT_MAX(0, BT_MIN(size, samples->count - first));
        int32_t *offsets = routine->offsets + first + j;
        for (int i = 0; count > 0 && i <= count; i++)
            offsets[i] = samples->offsets[first + i] - samples->offsets[first];
        routine->batches[j] = (bt_batch){.samples = count,
                                         .offsets = offsets,
                                         .first_sample = first,
                                         .step_key = step_key,
                                         .training = routine->work.options.dropout,
                                         .past = routine->input->past};
    }
}

/* Where a micro-batch starts in a tensor of the whole batch. */
static void *part_of(const bt_routine *routine, const void *whole, int tensor, int micro_batch)
{
    const bt_shape *shape = bt_model_tensor_shape(routine->engine->model, tensor);
    int first = (int)routine->batches[micro_batch].first_sample;
    return (char *)whole +
           bt_elements_before(shape, routine->input->samples->offsets, first) * BT_ELEMENT_BYTES;
}

static size_t bytes_of(const bt_routine *routine, int tensor, int micro_batch)
{
    const bt_shape *shape = bt_model_tensor_shape(routine->engine->model, tensor);
    return (size_t)bt_batch_elements(shape, &routine->batches[micro_batch]) * BT_ELEMENT_BYTES;
}

static void set_model_inputs(const bt_routine *routine, bt_call *call, int layer, int micro_batch)
{
    const baton_model *model = routine->engine->model;
    const bt_model_layer *entry = &model->layers[layer];
    call->batch = &routine->batches[micro_batch];
    for (int i = 0; i < entry->layer.input_count; i++) {
        int tensor = entry->inputs[i];
        if (tensor < model->input_count)
            call->x[i] =
                part_of(routine, routine->input->samples->inputs[tensor], tensor, micro_batch);
    }
}

/* Every rank has the whole batch, so each can count the whole step's targets by itself. */
static void count_targets(bt_routine *routine)
{
    const bt_engine *engine = routine->engine;
    for (int i = 0; i < routine->work.method->loss_count; i++) {
        int index = routine->work.method->losses[i];
        const bt_layer *layer = &engine->model->layers[index].layer;
        routine->targets[index] = 0;
        for (int j = 0; j < engine->placement.micro_batches && routine->batches[j].samples; j++) {
            bt_call call = {0};
            set_model_inputs(routine, &call, index, j);
            routine->targets[index] += layer->ops->count_targets(layer, &call);
        }
    }
}

static void run_layer(bt_routine *routine, const bt_op *op, void *const *pointers)
{
    bt_engine *engine = routine->engine;
    const bt_layer *layer = &engine->model->layers[op->subject].layer;
    int64_t targets = routine->targets[op->subject];
    bt_loss loss = {0};
    bt_call call = {.loss = bt_is_loss(layer) ? &loss : NULL,
                    .loss_scale = targets ? (float)(1.0 / (double)targets) : 0};
    bt_call_set_buffers(&call, pointers);
    set_model_inputs(routine, &call, op->subject, op->micro_batch);
    for (int slot = 0; slot < layer->weight_count; slot++) {
        call.w[slot] = bt_engine_local(engine, layer->weights[slot].param, BT_WEIGHTS);
        gradient_term *term = bt_op_sees_gradients(op) ? term_of(routine, op->subject, slot) : NULL;
        if (!term)
            continue;
        call.dw[slot] = bt_engine_term(engine, term->param, term->own_index);
        call.accumulate[slot] = term->written;
        term->written |= op->writes_weight_gradients;
    }
    bt_layer_run(layer, op->kind, &call);

    if (targets && !op->repeats) {
        bt_exact_add(&routine->totals.loss, loss.sum / (double)targets);
        if (op->subject == routine->work.method->losses[0])
            routine->totals.correct += loss.correct;
    }
}

/* Hands a finished term over to the reduction. */
static void seal(bt_routine *routine, const gradient_term *term)
{
    bt_engine *engine = routine->engine;
    const bt_param_place *place = &engine->shards.params[term->param];
    if (!term->written)
        memset(bt_engine_term(engine, term->param, term->own_index), 0,
               (size_t)bt_shape_elements(&engine->model->params[term->param].shape) *
                   sizeof(float));
    for (int s = place->first_span; s < place->first_span + place->span_count; s++)
        bt_flow_release(engine->reduction, engine->shards.spans[s].piece);
}

static void note_gradient_writes(bt_routine *routine, int layer)
{
    for (int slot = 0; slot < routine->engine->model->layers[layer].layer.weight_count; slot++) {
        gradient_term *term = term_of(routine, layer, slot);
        if (term && --term->writes_left == 0)
            seal(routine, term);
    }
}

static void compute(bt_routine *routine, const bt_op *op, void *const *pointers)
{
    int j = op->micro_batch;
    void *x = pointers[BT_ROLE_X], *y = pointers[BT_ROLE_Y];
    bool names_output = op->kind == BT_OP_SEED || op->kind == BT_OP_OUTPUT;
    int tensor = names_output ? routine->work.method->outputs[op->subject] : op->subject;
    const float *seed =
        op->kind == BT_OP_SEED ? routine->input->output_gradients[op->subject] : NULL;
    if (op->kind == BT_OP_ADD)
        bt_add_operands(pointers, (int64_t)(bytes_of(routine, tensor, j) / sizeof(float)));
    else if (seed)
        memcpy(y, part_of(routine, seed, tensor, j), bytes_of(routine, tensor, j));
    else if (op->kind == BT_OP_ZERO || op->kind == BT_OP_SEED)
        memset(y, 0, bytes_of(routine, tensor, j));
    else if (op->kind == BT_OP_OUTPUT)
        memcpy(part_of(routine, routine->outputs[op->subject], tensor, j), x,
               bytes_of(routine, tensor, j));
    else
        run_layer(routine, op, pointers);
}

static bt_pass pass_at(const bt_routine *routine, int place)
{
    const bt_engine *engine = routine->engine;
    return engine->placement.plan->programs[engine->team->rank].passes[place];
}

static void post(bt_routine *routine, int index, void *data)
{
    const bt_message *message = &routine->tape.messages[index];
    bt_transfer *transfer = &routine->transfers[index];
    *transfer = (bt_transfer){.sends = message->sends,
                              .peer = message->peer,
                              .channel = BT_CHANNEL_TENSOR,
                              .number = message->number,
                              .data = data,
                              .bytes = bytes_of(routine, message->tensor, message->micro_batch)};
    bt_transport_post(routine->engine->team->transport, transfer);
}

static baton_status await(bt_routine *routine, int index, baton_error *err)
{
    static const char *const actions[2][2] = {{"send activations", "send their gradients"},
                                              {"take activations", "take their gradients"}};
    bt_engine *engine = routine->engine;
    const bt_message *message = &routine->tape.messages[index];
    const bt_transfer *transfer = &routine->transfers[index];
    bool must_wait = !transfer->done;
    double start = bt_now();
    baton_status status = bt_transport_wait(engine->team->transport, transfer,
                                            actions[message->sends][message->is_gradient], err);
    double end = bt_now();
    engine->activity.wait_seconds += end - start;
    if (must_wait)
        bt_activity_add(&engine->activity,
                        (bt_activity){BT_ACTIVITY_WAIT, start, end, .peer = message->peer});
    if (message->sends)
        bt_activity_add(&engine->activity,
                        (bt_activity){BT_ACTIVITY_MESSAGE, transfer->posted_at, transfer->done_at,
                                      pass_at(routine, message->posted_at - 1), message->peer,
                                      transfer->bytes});
    return status;
}

static baton_status run_op(bt_routine *routine, const bt_op *op, baton_error *err)
{
    bt_activity_log *log = &routine->engine->activity;
    void *pointers[BT_ROLE_COUNT];
    bt_tape_operands(pointers, &routine->tape, op, routine->pool->data);
    double start = bt_now();
    switch (op->kind) {
    case BT_OP_AWAIT:
        return await(routine, op->subject, err);
    case BT_OP_POST:
        post(routine, op->subject, pointers[BT_ROLE_Y]);
        log->sync_seconds += bt_now() - start;
        break;
    case BT_OP_BEGIN_PASS:
        routine->pass_start = start;
        break;
    case BT_OP_END_PASS:
        bt_activity_add(log, (bt_activity){BT_ACTIVITY_PASS, routine->pass_start, start,
                                           pass_at(routine, op->subject), .peer = -1});
        break;
    default:
        compute(routine, op, pointers);
        log->pass_seconds += bt_now() - start;
    }
    return BATON_OK;
}

static baton_status run_tape(bt_routine *routine, baton_error *err)
{
    /* Between layers, messages also move where MPI allows no thread for that. */
    const double poll_period = 500e-6;
    bt_engine *engine = routine->engine;
    double polled_at = bt_now();
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < routine->tape.op_count; i++) {
        const bt_op *op = &routine->tape.ops[i];
        if (routine->batches[op->micro_batch].samples > 0)
            status = run_op(routine, op, err);
        if (op->writes_weight_gradients)
            note_gradient_writes(routine, op->subject);
        double now = bt_now();
        if (now - polled_at > poll_period) {
            bt_transport_poll(engine->team->transport);
            polled_at = bt_now();
            engine->activity.sync_seconds += polled_at - now;
        }
    }
    return status;
}

static void add_own_squares(bt_engine *engine, bt_exact_sum *total)
{
    const bt_shards *shards = &engine->shards;
#pragma omp parallel num_threads(bt_threads()) if (shards->owned_count > 1)
    {
        bt_exact_sum squares = {0};
#pragma omp for schedule(dynamic) nowait
        for (int i = 0; i < shards->owned_count; i++) {
            const bt_piece *piece = &shards->pieces[shards->owned[i]];
            for (int s = piece->first_span; s < piece->first_span + piece->span_count; s++) {
                const bt_span *span = &shards->spans[s];
                const float *gradient = bt_engine_term(engine, span->param, 0) + span->first;
                for (int64_t at = 0; at < span->count; at += BT_SHARD_BLOCK)
                    bt_exact_add(&squares,
                                 bt_vector_sum_squares(gradient + at,
                                                       BT_MIN(span->count - at, BT_SHARD_BLOCK)));
            }
        }
#pragma omp critical(bt_gradient_norm)
        bt_exact_merge(total, &squares);
    }
}

static baton_status run_with_gradients(bt_routine *routine, baton_error *err)
{
    bt_engine *engine = routine->engine;
    bt_activity_log *log = &engine->activity;
    engine->has_gradient = routine->has_gradient;
    bt_flow_begin(engine->reduction);
    for (gradient_term *term = routine->terms; term < routine->terms + engine->shards.term_count;
         term++) {
        term->writes_left = term->writes;
        term->written = false;
        if (term->writes == 0)
            seal(routine, term);
    }
    baton_status status = run_tape(routine, err);
    double computed_at = bt_now();
    baton_status synced = bt_flow_finish(engine->reduction, status == BATON_OK ? err : NULL);
    if (status != BATON_OK || synced != BATON_OK)
        return status != BATON_OK ? status : synced;

    double synced_at = bt_now(), started_at = bt_flow_started_at(engine->reduction);
    log->sync_seconds += synced_at - computed_at;
    if (started_at > 0)
        bt_activity_add(
            log, (bt_activity){BT_ACTIVITY_GRADIENT_SYNC, started_at, synced_at, .peer = -1});
    add_own_squares(engine, &routine->totals.squares);
    log->update_seconds += bt_now() - synced_at;
    return BATON_OK;
}

static baton_status share_output(bt_routine *routine, int index, baton_error *err)
{
    const bt_engine *engine = routine->engine;
    int tensor = routine->work.method->outputs[index], layer = tensor - engine->model->input_count;
    baton_status status = BATON_OK;
    for (int j = 0;
         status == BATON_OK && j < engine->placement.micro_batches && routine->batches[j].samples;
         j++) {
        void *part = part_of(routine, routine->outputs[index], tensor, j);
        size_t bytes = bytes_of(routine, tensor, j);
        if (layer < 0)
            memcpy(part, part_of(routine, routine->input->samples->inputs[tensor], tensor, j),
                   bytes);
        else
            status = bt_team_broadcast(
                engine->team, part, bytes,
                bt_runner(&engine->placement, engine->placement.stage_of_layer[layer], j), err);
    }
    return status;
}

static baton_status share_results(bt_routine *routine, baton_error *err)
{
    bt_engine *engine = routine->engine;
    double start = bt_now();
    baton_status status = bt_team_sum(engine->team, (int64_t *)&routine->totals,
                                      sizeof routine->totals / sizeof(int64_t), err);
    for (int i = 0; status == BATON_OK && routine->work.options.with_outputs &&
                    i < routine->work.method->output_count;
         i++)
        status = share_output(routine, i, err);
    double end = bt_now();
    engine->activity.wait_seconds += end - start;
    bt_activity_add(&engine->activity, (bt_activity){BT_ACTIVITY_WAIT, start, end, .peer = -1});
    return status;
}

baton_status bt_routine_run(bt_routine *routine, const bt_routine_input *input,
                            bt_routine_result *result, baton_error *err)
{
    bt_team_use_threads(routine->engine->team);
    const bt_method *method = routine->work.method;
    int room = routine->engine->placement.plan->global_batch;
    if (input->samples->count > room)
        return bt_fail_input(err, "%d samples are more than the plan's batch of %d",
                             input->samples->count, room);
    routine->input = input;
    routine->totals = (totals){0};
    cut_batch(routine);
    count_targets(routine);
    baton_status status =
        routine->work.options.backward ? run_with_gradients(routine, err) : run_tape(routine, err);
    if (status == BATON_OK)
        status = share_results(routine, err);
    *result = (bt_routine_result){
        .loss = bt_exact_value(&routine->totals.loss),
        .targets = method->loss_count ? routine->targets[method->losses[0]] : 0,
        .correct = routine->totals.correct,
        .grad_norm = sqrt(bt_exact_value(&routine->totals.squares)),
        .outputs = routine->work.options.with_outputs ? routine->outputs : NULL,
    };
    return status;
}
