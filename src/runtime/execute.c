/* The executor: runs a rank's tape on one batch. It knows no schedule and no layer by name. */
#include <math.h>

#include "base/common.h"
#include "base/random.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"
#include "runtime/routine.h"

/* Where one of the tape's micro-batches starts among the samples at hand. */
static int first_sample_of(const bt_routine *routine, int micro_batch)
{
    int place =
        routine->input->samples->left_out ? micro_batch : routine->tape.micro_batches[micro_batch];
    return place * routine->engine->placement.plan->micro_batch;
}

static void cut_batch(bt_routine *routine)
{
    const bt_engine *engine = routine->engine;
    const bt_samples *samples = routine->input->samples;
    int size = engine->placement.plan->micro_batch;
    uint64_t step_key =
        bt_random(bt_hash_text(engine->options.seed, "dropout"), (uint64_t)routine->input->step);
    for (int j = 0; j < routine->tape.micro_batch_count; j++) {
        int first = first_sample_of(routine, j),
            count = BT_MAX(0, BT_MIN(size, samples->count - first));
        int32_t *offsets = routine->offsets + (size_t)j * (size + 1);
        for (int i = 0; count > 0 && i <= count; i++)
            offsets[i] = samples->offsets[first + i] - samples->offsets[first];
        routine->batches[j] =
            (bt_batch){.samples = count,
                       .offsets = offsets,
                       .first_sample = (int64_t)routine->tape.micro_batches[j] * size,
                       .step_key = step_key,
                       .training = routine->work.options.dropout,
                       .past = routine->input->past};
    }
}

static size_t bytes_before(const bt_routine *routine, int tensor, int sample)
{
    const bt_tensor_shape *shape = bt_model_tensor_shape(routine->engine->model, tensor);
    return (size_t)bt_elements_before(shape, routine->input->samples->offsets, sample) *
           BT_ELEMENT_BYTES;
}

/* Where a micro-batch starts in a tensor of all the samples at hand. */
static void *part_of(const bt_routine *routine, const void *all, int tensor, int micro_batch)
{
    return (char *)all + bytes_before(routine, tensor, first_sample_of(routine, micro_batch));
}

static size_t bytes_of(const bt_routine *routine, int tensor, int micro_batch)
{
    const bt_tensor_shape *shape = bt_model_tensor_shape(routine->engine->model, tensor);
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

static bool runs_here(const bt_routine *routine, int stage, int micro_batch)
{
    const bt_engine *engine = routine->engine;
    return routine->batches[micro_batch].samples > 0 &&
           bt_runner(&engine->placement, stage, routine->tape.micro_batches[micro_batch]) ==
               engine->team->rank;
}

static void count_positions(bt_routine *routine)
{
    for (int j = 0; j < routine->tape.micro_batch_count; j++)
        if (runs_here(routine, 0, j))
            routine->totals.positions += routine->batches[j].offsets[routine->batches[j].samples];
}

/* A loss layer writes its gradients during its forward pass, so it needs the whole step's count. */
static baton_status count_targets(bt_routine *routine, baton_error *err)
{
    bt_engine *engine = routine->engine;
    const bt_method *method = routine->work.method;
    for (int i = 0; i < method->loss_count; i++) {
        int index = method->losses[i];
        const bt_layer *layer = &engine->model->layers[index].layer;
        routine->targets[i] = 0;
        for (int j = 0; j < routine->tape.micro_batch_count; j++) {
            if (!runs_here(routine, engine->placement.stage_of_layer[index], j))
                continue;
            bt_call call = {0};
            set_model_inputs(routine, &call, index, j);
            routine->targets[i] += layer->ops->count_targets(layer, &call);
        }
    }
    routine->totals.targets = method->loss_count ? routine->targets[0] : 0;
    if (!routine->splits_losses)
        return BATON_OK;
    double start = bt_now();
    baton_status status =
        bt_team_sum(engine->team, routine->targets, (size_t)method->loss_count, err);
    engine->activity.wait_seconds += bt_now() - start;
    return status;
}

static int64_t targets_of(const bt_routine *routine, int layer)
{
    for (int i = 0; i < routine->work.method->loss_count; i++)
        if (routine->work.method->losses[i] == layer)
            return routine->targets[i];
    return 0;
}

/* A token's gradient depends on the sums of its whole pair, so the loss layer runs for those first.
 * That costs a product, and keeps the logits from outliving their chunk. */
static void run_pair_loss(bt_routine *routine, const bt_layer *layer, bt_call *call)
{
    int first = (int)call->batch->first_sample,
        pairs = bt_whole_count(routine->input->samples) / BT_SIDES;
    if (!bt_layer_score(layer, call, routine->sample_losses + first))
        return;
    for (int i = 0; i < call->batch->samples; i += BT_SIDES) {
        bt_pair_score score = bt_score_pair(routine->input->preference, (first + i) / BT_SIDES,
                                            routine->sample_losses + first + i);
        routine->sample_scales[i + BT_CHOSEN] = (float)(score.slope / pairs);
        routine->sample_scales[i + BT_REJECTED] = (float)(-score.slope / pairs);
    }
    call->sample_scales = routine->sample_scales;
    bt_layer_run(layer, BT_OP_FORWARD, call);
}

static void run_layer(bt_routine *routine, const bt_op *op, void *const *pointers)
{
    bt_engine *engine = routine->engine;
    const bt_layer *layer = &engine->model->layers[op->subject].layer;
    int64_t targets = targets_of(routine, op->subject);
    bt_loss loss = {0};
    bt_call call = {.loss = bt_is_loss(layer) ? &loss : NULL,
                    .loss_scale = targets ? (float)(1.0 / (double)targets) : 0,
                    .precision = engine->model->precision};
    bt_call_set_buffers(&call, pointers);
    set_model_inputs(routine, &call, op->subject, op->micro_batch);
    for (int slot = 0; slot < layer->weight_count; slot++) {
        call.w[slot] = engine->held[layer->weights[slot].param].data;
        call.forms[slot] = engine->held[layer->weights[slot].param].form;
        call.rounded[slot] = bt_rounded_weight_of(&routine->rounded, layer->weights[slot].param);
        bt_gradient_term *term =
            bt_op_sees_gradients(op) ? bt_routine_term(routine, op->subject, slot) : NULL;
        if (!term)
            continue;
        call.dw[slot] = bt_engine_term(engine, term->param, term->own_index);
        call.accumulate[slot] = term->written;
        term->written |= op->writes_weight_gradients;
    }
    if (routine->sample_losses && op->subject == routine->work.method->losses[0]) {
        run_pair_loss(routine, layer, &call);
        return;
    }
    bt_layer_run(layer, op->kind, &call);

    if (targets && !op->repeats) {
        bt_exact_add(&routine->totals.loss, loss.sum / (double)targets);
        if (op->subject == routine->work.method->losses[0])
            routine->totals.correct += loss.correct;
    }
}

/* Hands a finished term over to the reduction. */
static void release_term(bt_routine *routine, const bt_gradient_term *term)
{
    bt_engine *engine = routine->engine;
    const bt_param_place *place = &engine->shards.params[term->param];
    if (!term->written)
        memset(bt_engine_term(engine, term->param, term->own_index), 0,
               (size_t)bt_shape_elements(&engine->model->params[term->param].shape) *
                   sizeof(float));
    for (int s = place->first_span; s < place->first_span + place->span_count; s++)
        bt_flow_release(engine->reduction, engine->shards.spans[s].bucket);
}

static void note_gradient_writes(bt_routine *routine, int layer)
{
    for (int slot = 0; slot < routine->engine->model->layers[layer].layer.weight_count; slot++) {
        bt_gradient_term *term = bt_routine_term(routine, layer, slot);
        if (term && --term->writes_left == 0)
            release_term(routine, term);
    }
}

static void stop_holding_terms(bt_routine *routine)
{
    for (int i = 0; i < routine->engine->shards.term_count; i++)
        if (routine->terms[i].is_held && --routine->terms[i].writes_left == 0)
            release_term(routine, &routine->terms[i]);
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

/* What is no layer's own work goes to the node that ran before it. */
static void log_computing(bt_routine *routine, const bt_op *op, double seconds)
{
    bt_activity_log *log = &routine->engine->activity;
    bool is_layer = op->kind <= BT_OP_BACKWARD_WEIGHT;
    if (is_layer)
        routine->last_node = routine->engine->model->layers[op->subject].node;
    log->pass_seconds += seconds;
    if (log->nodes)
        log->nodes[routine->last_node].seconds[is_layer ? op->kind : BT_OP_BACKWARD_INPUT] +=
            seconds;
}

static baton_status run_op(bt_routine *routine, const bt_op *op, baton_error *err)
{
    bt_activity_log *log = &routine->engine->activity;
    const bt_batch *batch = &routine->batches[op->micro_batch];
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
        routine->pass_start_used = bt_thread_seconds();
        log->positions += batch->offsets[batch->samples];
        break;
    case BT_OP_END_PASS:
        log->off_core_seconds +=
            (start - routine->pass_start) - (bt_thread_seconds() - routine->pass_start_used);
        bt_activity_add(log, (bt_activity){BT_ACTIVITY_PASS, routine->pass_start, start,
                                           pass_at(routine, op->subject), .peer = -1});
        break;
    default:
        compute(routine, op, pointers);
        log_computing(routine, op, bt_now() - start);
    }
    return BATON_OK;
}

static baton_status run_tape(bt_routine *routine, baton_error *err)
{
    /* Between layers, messages also move where MPI allows no thread for that. A poll costs some
     * microseconds, so by estimate this period spends under 1% on it. */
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
        if (op == routine->last_remote_send)
            stop_holding_terms(routine);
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
            const bt_bucket *bucket = &shards->buckets[shards->owned[i]];
            for (int s = bucket->first_span; s < bucket->first_span + bucket->span_count; s++) {
                const bt_param_span *span = &shards->spans[s];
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
    for (int i = 0; i < engine->shards.term_count; i++) {
        bt_gradient_term *term = &routine->terms[i];
        term->writes_left = term->writes + term->is_held;
        term->written = false;
        if (term->writes_left == 0)
            release_term(routine, term);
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
    const bt_samples *samples = routine->input->samples;
    int size = engine->placement.plan->micro_batch;
    char *output = routine->outputs[index];
    baton_status status = BATON_OK;
    if (layer < 0)
        memcpy(output, samples->inputs[tensor], bytes_before(routine, tensor, samples->count));
    for (int j = 0; status == BATON_OK && layer >= 0 && j * size < samples->count; j++) {
        size_t start = bytes_before(routine, tensor, j * size);
        size_t end = bytes_before(routine, tensor, BT_MIN((j + 1) * size, samples->count));
        status = bt_team_broadcast(
            engine->team, output + start, end - start,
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
    /* One rank has each sample's loss and the others have zeros, so the bits can be summed. */
    if (status == BATON_OK && routine->sample_losses)
        status = bt_team_sum(engine->team, (int64_t *)routine->sample_losses,
                             (size_t)bt_whole_count(routine->input->samples), err);
    for (int i = 0; status == BATON_OK && routine->work.options.with_outputs &&
                    i < routine->work.method->output_count;
         i++)
        status = share_output(routine, i, err);
    double end = bt_now();
    engine->activity.wait_seconds += end - start;
    bt_activity_add(&engine->activity, (bt_activity){BT_ACTIVITY_WAIT, start, end, .peer = -1});
    return status;
}

static void add_pairs(bt_routine_result *result, const bt_routine *routine)
{
    const bt_routine_input *input = routine->input;
    int pairs = bt_whole_count(input->samples) / BT_SIDES;
    result->targets = pairs;
    for (int pair = 0; pair < pairs; pair++) {
        const double *losses = routine->sample_losses + (size_t)pair * BT_SIDES;
        if (input->sets_reference)
            bt_set_reference(input->preference, pair, losses);
        bt_pair_score score = bt_score_pair(input->preference, pair, losses);
        result->loss += score.loss / pairs;
        result->correct += score.rewards[BT_CHOSEN] > score.rewards[BT_REJECTED];
        for (int side = 0; side < BT_SIDES; side++)
            result->rewards[side] += score.rewards[side] / pairs;
    }
}

baton_status bt_routine_run(bt_routine *routine, const bt_routine_input *input,
                            bt_routine_result *result, baton_error *err)
{
    bt_team_use_threads(routine->engine->team);
    int count = bt_whole_count(input->samples);
    int room = routine->engine->placement.plan->global_batch;
    if (count > room)
        return bt_fail_input(err, "%d samples are more than the plan's batch of %d", count, room);
    routine->input = input;
    routine->totals = (bt_run_totals){0};
    if (routine->sample_losses)
        memset(routine->sample_losses, 0, (size_t)room * sizeof *routine->sample_losses);
    bt_rounded_weights_expire(&routine->rounded);
    cut_batch(routine);
    count_positions(routine);
    baton_status status = count_targets(routine, err);
    if (status == BATON_OK)
        status = routine->work.options.backward ? run_with_gradients(routine, err)
                                                : run_tape(routine, err);
    if (status == BATON_OK)
        status = share_results(routine, err);
    *result = (bt_routine_result){
        .loss = bt_exact_value(&routine->totals.loss),
        .targets = routine->totals.targets,
        .correct = routine->totals.correct,
        .grad_norm = sqrt(bt_exact_value(&routine->totals.squares)),
        .outputs = routine->work.options.with_outputs ? routine->outputs : NULL,
    };
    if (status == BATON_OK && routine->sample_losses)
        add_pairs(result, routine);
    return status;
}
