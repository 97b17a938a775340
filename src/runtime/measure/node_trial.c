#include "runtime/measure/node_trial.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/random.h"
#include "kernels/quantize.h"
#include "model/weights/frozen.h"
#include "runtime/program/tape.h"
#include "runtime/ranks/resources.h"

/* The node is the middle stage of three. */
enum { BEFORE, UNDER_TRIAL, AFTER, STAGES };
enum { PASSES = BT_NODE_PASSES, ALIGNMENT = 16 };

/* Of a node's weights. More push small ones out of the caches, but outnumber the runs. */
enum { MOST_COPIES = 32 };

struct bt_node_trial {
    const bt_trial_options *options;
    const baton_model *model;
    const bt_model_node *node;
    int runnable; /* of the batch sizes */
    size_t pool_bytes;
    bt_arena arena;
    int *stage_of_node;
    bt_tape *tapes;                   /* by batch size */
    int64_t *weight_at, *gradient_at; /* by parameter, in floats, in one copy of the node's */
    bool *uses_param;
    int64_t copy_elements;
    int copies, runs;
    bt_pages weights, pool;
    void **inputs; /* the model's, for the largest batch size that is run */
    int32_t *offsets;
};

void bt_fill_with_noise(float *out, size_t count, float deviation)
{
    enum { PERIOD = 4099 }; /* prime, so that the rows of a matrix differ */
    size_t filled = BT_MIN(count, (size_t)PERIOD);
    bt_random_normal(out, 0, (int64_t)filled, deviation, count);
    for (; filled < count; filled += PERIOD)
        memcpy(out + filled, out, BT_MIN(count - filled, (size_t)PERIOD) * sizeof *out);
}

static int ascending(const void *a, const void *b)
{
    double difference = *(const double *)a - *(const double *)b;
    return (difference > 0) - (difference < 0);
}

double bt_median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[(count - 1) / 2];
}

static baton_status compile(bt_tape *out, bt_node_trial *t, int batch, bool splits,
                            baton_error *err)
{
    bt_pass passes[STAGES][PASSES];
    bt_program programs[STAGES];
    bt_stage stages[STAGES];
    int devices[STAGES] = {BEFORE, UNDER_TRIAL, AFTER};
    for (int s = 0; s < STAGES; s++) {
        passes[s][0] = (bt_pass){s, 0, BT_FORWARD};
        passes[s][1] = (bt_pass){s, 0, splits ? BT_BACKWARD_INPUT : BT_BACKWARD};
        passes[s][2] = (bt_pass){s, 0, BT_BACKWARD_WEIGHT};
        programs[s] = (bt_program){passes[s], splits ? PASSES : PASSES - 1};
        stages[s] = (bt_stage){.devices = &devices[s], .device_count = 1};
    }
    baton_plan plan = {.source = t->model->source,
                       .global_batch = batch,
                       .micro_batch = batch,
                       .stages = stages,
                       .stage_count = STAGES,
                       .programs = programs,
                       .program_count = STAGES};
    bt_layer_placement placement;
    if (!bt_layer_placement_create(&placement, t->model, &plan, t->stage_of_node, &t->arena))
        return bt_fail_memory(err);
    return bt_tape_compile(out, &placement, t->options->work, UNDER_TRIAL, &t->arena, err);
}

static int end_of_pass(const bt_tape *tape, int place)
{
    int at = 0;
    while (tape->ops[at].kind != BT_OP_END_PASS || tape->ops[at].subject != place)
        at++;
    return at;
}

/* The bytes that exist by operation `at` and that a computation reads after it. Those that a
 * receive is about to fill belong to the message. */
static double bytes_kept(const bt_tape *tape, int at, bt_arena *arena)
{
    bool *filled = BT_NEW(arena, bool, tape->buffer_count);
    double bytes = 0;
    for (int i = 0; filled && i < tape->op_count; i++) {
        const bt_op *op = &tape->ops[i];
        bool moves = op->kind == BT_OP_POST || op->kind == BT_OP_AWAIT;
        for (int o = op->first_operand; o < op->first_operand + op->operand_count; o++) {
            int buffer = tape->operands[o].buffer;
            if (i <= at) {
                filled[buffer] |= op->kind != BT_OP_POST;
            } else if (filled[buffer] && !moves) {
                bytes += (double)tape->buffers[buffer].bytes;
                filled[buffer] = false;
            }
        }
    }
    return bytes;
}

static double bytes_sent_on(const bt_node_trial *t, const bt_tape *tape, int batch)
{
    double elements = 0;
    for (const bt_message *m = tape->messages; m < tape->messages + tape->message_count; m++) {
        const bt_tensor_shape *shape = bt_model_tensor_shape(t->model, m->tensor);
        if (m->sends && !m->is_gradient &&
            m->tensor >= t->model->input_count + t->node->first_layer)
            elements += (double)bt_elements_before(shape, (int32_t[]){0, t->options->length}, 1);
    }
    return elements * batch * BT_ELEMENT_BYTES;
}

static baton_status count_bytes(bt_node_cost *cost, bt_node_trial *t, int index, baton_error *err)
{
    int batch = t->options->batch_sizes[index];
    bt_tape whole, *split = &t->tapes[index];
    baton_status status = compile(split, t, batch, true, err);
    if (status == BATON_OK)
        status = compile(&whole, t, batch, false, err);
    if (status != BATON_OK)
        return status;
    cost->output_bytes = bytes_sent_on(t, split, batch);
    cost->saved_bytes = bytes_kept(split, end_of_pass(split, 0), &t->arena);
    cost->deferred_bytes = bytes_kept(split, end_of_pass(split, 1), &t->arena);
    cost->workspace_bytes = BT_MAX((double)whole.pool_bytes - cost->saved_bytes, 0);
    return BATON_OK;
}

/* Of any form. Every run of blocks is alike, which no kernel can tell. */
static void fill_weights(void *out, const bt_param *param)
{
    enum { COUNT = 127 * BT_FORM_BLOCK };
    const float deviation = 0.02f;
    bt_form form = bt_form_in_training(param);
    size_t bytes = (size_t)bt_param_bytes(param, form), period = (size_t)bt_form_bytes(form, COUNT);
    if (form == BT_FORM_FLOAT32) {
        bt_fill_with_noise(out, bytes / sizeof(float), deviation);
        return;
    }
    float noise[COUNT];
    uint16_t blocks[COUNT];
    bt_fill_with_noise(noise, COUNT, deviation);
    if (bt_form_is_quantized(form))
        bt_quantize(form, blocks, noise, 1, COUNT);
    else
        bt_stored_round(blocks, param->stored->type, noise, COUNT);
    for (size_t at = 0; at < bytes; at += period)
        memcpy((char *)out + at, blocks, BT_MIN(bytes - at, period));
}

static baton_status lay_out_weights(bt_node_trial *t, baton_error *err)
{
    const baton_model *model = t->model;
    bool *seen = t->uses_param = BT_NEW(&t->arena, bool, model->param_count);
    t->weight_at = BT_NEW(&t->arena, int64_t, model->param_count);
    t->gradient_at = BT_NEW(&t->arena, int64_t, model->param_count);
    if (!seen || !t->weight_at || !t->gradient_at)
        return bt_fail_memory(err);
    for (int l = t->node->first_layer; l < t->node->first_layer + t->node->layer_count; l++) {
        const bt_layer *layer = &model->layers[l].layer;
        for (const bt_weight_slot *w = layer->weights; w < layer->weights + layer->weight_count;
             w++) {
            if (seen[w->param])
                continue;
            const bt_param *param = &model->params[w->param];
            int64_t bytes = bt_param_bytes(param, bt_form_in_training(param));
            int64_t elements = bt_round_up(bt_ceil_div(bytes, BT_ELEMENT_BYTES), ALIGNMENT);
            seen[w->param] = true;
            t->weight_at[w->param] = t->copy_elements;
            t->gradient_at[w->param] = t->copy_elements + elements;
            t->copy_elements += elements * (1 + param->trainable);
        }
    }
    return BATON_OK;
}

static baton_status make_weights(bt_node_trial *t, baton_error *err)
{
    const baton_model *model = t->model;
    size_t bytes = (size_t)t->copy_elements * sizeof(float);
    baton_status status =
        bt_pages_create(&t->weights, bytes * t->copies, "one node's weights", err);
    for (int i = 0; status == BATON_OK && i < t->copies * model->param_count; i++) {
        int param = i % model->param_count;
        float *copy = (float *)t->weights.data + i / model->param_count * t->copy_elements;
        if (t->uses_param[param] && model->params[param].shape.dtype == BT_FLOAT32)
            fill_weights(copy + t->weight_at[param], &model->params[param]);
    }
    return status;
}

static baton_status make_inputs(bt_node_trial *t, int batch, baton_error *err)
{
    const baton_model *model = t->model;
    t->offsets = BT_NEW(&t->arena, int32_t, batch + 1);
    t->inputs = BT_NEW(&t->arena, void *, model->input_count);
    for (int i = 0; t->offsets && i <= batch; i++)
        t->offsets[i] = i * t->options->length;
    for (int i = 0; t->inputs && i < model->input_count; i++) {
        const bt_model_input *input = &model->inputs[i];
        size_t count = (size_t)bt_shape_elements(&input->shape) * (size_t)batch;
        t->inputs[i] = bt_arena_alloc(&t->arena, count, BT_ELEMENT_BYTES);
        if (t->inputs[i] && input->shape.dtype == BT_FLOAT32)
            bt_fill_with_noise(t->inputs[i], count, 1);
        for (size_t e = 0; t->inputs[i] && input->index_limit && e < count; e++)
            ((int32_t *)t->inputs[i])[e] =
                (int32_t)(bt_random(i, e) % (uint64_t)input->index_limit);
    }
    return t->arena.failed ? bt_fail_memory(err) : BATON_OK;
}

static void run_layer(const bt_node_trial *t, const bt_op *op, void *const *pointers,
                      const bt_batch *batch)
{
    const bt_model_layer *entry = &t->model->layers[op->subject];
    float *copy = (float *)t->weights.data + t->runs % t->copies * t->copy_elements;
    bt_call call = {.batch = batch,
                    .loss = &(bt_loss){0},
                    .loss_scale = 1e-3f,
                    .precision = t->model->precision};
    bt_call_set_buffers(&call, pointers);
    for (int i = 0; i < entry->layer.input_count; i++)
        if (entry->inputs[i] < t->model->input_count)
            call.x[i] = t->inputs[entry->inputs[i]];
    for (int slot = 0; slot < entry->layer.weight_count; slot++) {
        int param = entry->layer.weights[slot].param;
        call.w[slot] = copy + t->weight_at[param];
        call.forms[slot] = bt_form_in_training(&t->model->params[param]);
        call.accumulate[slot] = true;
        if (t->model->params[param].trainable && bt_op_sees_gradients(op))
            call.dw[slot] = copy + t->gradient_at[param];
    }
    if (t->options->has_pairs && op->subject == t->options->work->method->losses[0])
        bt_layer_score(&entry->layer, &call, NULL);
    bt_layer_run(&entry->layer, op->kind, &call);
}

static void run_op(const bt_node_trial *t, const bt_tape *tape, const bt_op *op,
                   const bt_batch *batch)
{
    void *pointers[BT_ROLE_COUNT];
    bt_tape_operands(pointers, tape, op, t->pool.data);
    if (op->kind <= BT_OP_BACKWARD_WEIGHT) {
        run_layer(t, op, pointers, batch);
    } else if (op->kind == BT_OP_ADD) {
        bt_add_operands(pointers,
                        bt_batch_elements(bt_model_tensor_shape(t->model, op->subject), batch));
    } else if (op->kind == BT_OP_AWAIT && !tape->messages[op->subject].sends) {
        const bt_message *message = &tape->messages[op->subject];
        const bt_tensor_shape *shape = bt_model_tensor_shape(t->model, message->tensor);
        size_t count = (size_t)bt_batch_elements(shape, batch);
        if (shape->dtype == BT_FLOAT32)
            bt_fill_with_noise(pointers[BT_ROLE_Y], count, message->is_gradient ? 1e-3f : 1);
        else
            memset(pointers[BT_ROLE_Y], 0, count * BT_ELEMENT_BYTES);
    }
}

double bt_node_trial_run(bt_node_trial *t, int size, int pass)
{
    const bt_tape *tape = &t->tapes[size];
    bt_batch batch = {t->options->batch_sizes[size], t->offsets, .training = true};
    int first = pass ? end_of_pass(tape, pass - 1) : 0, end = end_of_pass(tape, pass);
    double seconds = 0;
    for (const bt_op *op = tape->ops + first; op < tape->ops + end; op++) {
        double start = bt_now();
        run_op(t, tape, op, &batch);
        seconds += op->kind <= BT_OP_ADD ? bt_now() - start : 0;
    }
    t->runs += pass == PASSES - 1;
    return seconds;
}

static baton_status prepare(bt_node_cost *costs, bt_node_trial *t, int node, baton_error *err)
{
    const bt_trial_options *options = t->options;
    t->stage_of_node = BT_NEW(&t->arena, int, t->model->node_count);
    t->tapes = BT_NEW(&t->arena, bt_tape, options->batch_size_count);
    if (!t->stage_of_node || !t->tapes)
        return bt_fail_memory(err);
    for (int i = 0; i < t->model->node_count; i++)
        t->stage_of_node[i] = i < node ? BEFORE : i == node ? UNDER_TRIAL : AFTER;
    for (int i = 0; i < options->batch_size_count; i++) {
        baton_status status = count_bytes(&costs[i], t, i, err);
        if (status != BATON_OK)
            return status;
        if (i == 0 || (i == t->runnable && i < options->timed_sizes &&
                       (double)t->tapes[i].pool_bytes <= options->largest_bytes)) {
            t->pool_bytes = BT_MAX(t->pool_bytes, t->tapes[i].pool_bytes);
            t->runnable++;
        }
    }
    return lay_out_weights(t, err);
}

baton_status bt_node_trial_create(bt_node_trial **out, bt_node_cost *costs, int node,
                                  const bt_trial_options *options, baton_error *err)
{
    bt_arena arena = {0};
    bt_node_trial *t = *out = BT_NEW(&arena, bt_node_trial, 1);
    if (!t)
        return bt_fail_memory(err);
    *t = (bt_node_trial){options, options->model, &options->model->nodes[node], .arena = arena};
    return prepare(costs, t, node, err);
}

bt_node_trial_needs bt_node_trial_needs_of(const bt_node_trial *t)
{
    return (bt_node_trial_needs){(size_t)t->copy_elements * sizeof(float), t->pool_bytes,
                                 t->runnable};
}

baton_status bt_node_trial_load(bt_node_trial *t, size_t copies, baton_error *err)
{
    t->copies = (int)BT_MAX(1, BT_MIN(copies, (size_t)MOST_COPIES));
    baton_status status = make_weights(t, err);
    if (status == BATON_OK)
        status = make_inputs(t, t->options->batch_sizes[t->runnable - 1], err);
    if (status == BATON_OK)
        status = bt_pages_create(&t->pool, t->pool_bytes, "one node's activations", err);
    return status;
}

void bt_node_trial_free(bt_node_trial *t)
{
    if (!t)
        return;
    bt_pages_free(&t->weights);
    bt_pages_free(&t->pool);
    bt_arena_free(&t->arena);
}
