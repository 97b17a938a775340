/* Compiles a program. Every result gets a new buffer here; pool.c then lets them share memory. */
#include "runtime/program/tape.h"

#include <stdlib.h>

#include "base/common.h"

enum { NO_BUFFER = -1, NO_MESSAGE = -1 };

/* An operation that is not yet on the tape. */
typedef struct {
    bt_op op;
    bt_operand operands[BT_ROLE_COUNT];
} draft;

/* The weight passes that a stage still owes for one micro-batch. */
typedef struct {
    draft *drafts;
    int count;
    bool due;
    bool losses_done; /* its loss layers, which have no W, have added their weight gradients */
} backlog;

/* What this rank holds of one micro-batch. */
typedef struct {
    int *value, *gradient;      /* by tensor */
    int *saved, *loss_gradient; /* by layer; a loss's gradients are BT_MAX_INPUTS apart */
} holdings;

typedef struct {
    const bt_layer_placement *placement;
    const baton_model *model;
    const bt_workload *work;
    int rank;
    bt_arena arena;
    bt_tape tape;
    bt_layer_needs *needs;             /* by layer */
    holdings *held;                    /* by micro-batch */
    backlog *backlogs;                 /* by stage and micro-batch */
    int *next_weight_pass, *next_loss; /* by stage: the micro-batch whose turn it is */
    int *message_buffer;
    /* Lists of messages by place: the first, and after each message the next. */
    int *first_posted, *next_posted, *first_awaited, *next_awaited;
} compiler;

/* Like BT_PUSH, but on the heap: a tape can be long, and an arena keeps every outgrown array. */
static void *extend(compiler *c, void *array, int *count, size_t size)
{
    char *items;
    memcpy(&items, array, sizeof items);
    if ((*count & (*count - 1)) == 0) {
        items =
            *count < INT32_MAX / 2 ? realloc(items, (size_t)BT_MAX(2 * *count, 1) * size) : NULL;
        if (!items) {
            c->arena.failed = true;
            return NULL;
        }
        memcpy(array, &items, sizeof items);
    }
    return items + (size_t)(*count)++ * size;
}

static int new_buffer(compiler *c, size_t bytes)
{
    bt_tape_buffer *buffer =
        bytes ? extend(c, &c->tape.buffers, &c->tape.buffer_count, sizeof *buffer) : NULL;
    if (!buffer)
        return NO_BUFFER;
    buffer->bytes = bytes;
    return c->tape.buffer_count - 1;
}

static int new_tensor(compiler *c, int tensor)
{
    size_t elements = (size_t)bt_shape_elements(bt_model_tensor_shape(c->model, tensor));
    return new_buffer(c, elements * (size_t)c->placement->plan->micro_batch * BT_ELEMENT_BYTES);
}

static draft start(bt_op_kind kind, int subject, int micro_batch)
{
    return (draft){.op = {.kind = kind, .subject = subject, .micro_batch = micro_batch}};
}

/* Returns `buffer`, which may be NO_BUFFER. */
static int give(draft *d, int role, int buffer, unsigned may_replace)
{
    if (buffer != NO_BUFFER)
        d->operands[d->op.operand_count++] = (bt_operand){buffer, role, may_replace};
    return buffer;
}

static void emit(compiler *c, const draft *d)
{
    bt_op *op = extend(c, &c->tape.ops, &c->tape.op_count, sizeof *op);
    if (!op)
        return;
    *op = d->op;
    op->first_operand = c->tape.operand_count;
    for (int i = 0; i < op->operand_count; i++) {
        bt_operand *operand = extend(c, &c->tape.operands, &c->tape.operand_count, sizeof *operand);
        if (operand)
            *operand = d->operands[i];
    }
}

static void emit_simple(compiler *c, bt_op_kind kind, int subject, int micro_batch, int role,
                        int buffer)
{
    draft d = start(kind, subject, micro_batch);
    give(&d, role, buffer, 0);
    emit(c, &d);
}

static void emit_layer(compiler *c, draft *d)
{
    give(d, BT_ROLE_SCRATCH, new_buffer(c, c->needs[d->op.subject].scratch_bytes), 0);
    emit(c, d);
}

/* Gradients are summed from the last reader to the first, wherever the cuts fall. */
static void add_gradient(compiler *c, int tensor, int micro_batch, int buffer)
{
    int *sum = &c->held[micro_batch].gradient[tensor];
    if (buffer == NO_BUFFER)
        return;
    if (*sum == NO_BUFFER) {
        *sum = buffer;
        return;
    }
    draft d = start(BT_OP_ADD, tensor, micro_batch);
    give(&d, BT_ROLE_X, *sum, 0);
    give(&d, BT_ROLE_X + 1, buffer, 0);
    *sum = give(&d, BT_ROLE_Y, new_tensor(c, tensor), BT_READS_INPUT(0) | BT_READS_INPUT(1));
    emit(c, &d);
}

static void give_reads(compiler *c, draft *d, unsigned reads)
{
    const holdings *held = &c->held[d->op.micro_batch];
    const bt_model_layer *entry = &c->model->layers[d->op.subject];
    int output = c->model->input_count + d->op.subject;
    for (int i = 0; i < entry->layer.input_count; i++)
        if (reads & BT_READS_INPUT(i))
            give(d, BT_ROLE_X + i, held->value[entry->inputs[i]], 0);
    if (reads & BT_READS_OUTPUT)
        give(d, BT_ROLE_Y, held->value[output], 0);
    if (reads & BT_READS_SAVED)
        give(d, BT_ROLE_SAVED, held->saved[d->op.subject], 0);
    if (reads & BT_READS_DY)
        give(d, BT_ROLE_DY, held->gradient[output], 0);
}

/* With `later`, a weight pass goes there instead of on the tape. */
static void emit_weight_pass(compiler *c, draft *d, backlog *later)
{
    d->op.writes_weight_gradients = true;
    draft *slot = later ? BT_PUSH(&c->arena, later->drafts, later->count) : NULL;
    if (slot)
        *slot = *d;
    else
        emit_layer(c, d);
}

/* `keeps` says that the backward pass will work from this run. With `later`, a loss leaves its
 * weight gradients to a repeat there. */
static void compile_forward(compiler *c, int layer, int micro_batch, bool repeats, bool keeps,
                            backlog *later)
{
    const bt_model_layer *entry = &c->model->layers[layer];
    const bt_layer_needs *needs = &c->needs[layer];
    holdings *held = &c->held[micro_batch];
    int output = c->model->input_count + layer;
    draft d = start(BT_OP_FORWARD, layer, micro_batch);
    d.op.repeats = repeats;
    give_reads(c, &d, BT_READS_INPUT(BT_MAX_INPUTS) - 1);
    held->saved[layer] = give(&d, BT_ROLE_SAVED, new_buffer(c, needs->saved_bytes), 0);
    if (c->work->options.with_state)
        give(&d, BT_ROLE_STATE, new_buffer(c, needs->state_bytes), 0);
    if (!bt_is_loss(&entry->layer)) {
        held->value[output] = give(&d, BT_ROLE_Y, new_tensor(c, output), needs->output_may_replace);
    } else if (keeps) {
        draft repeat = d;
        repeat.op.repeats = true;
        d.op.writes_weight_gradients = c->work->trains[layer] && !later;
        if (c->work->trains[layer] && later)
            emit_weight_pass(c, &repeat, later);
        for (int i = 0; i < entry->layer.input_count; i++)
            if (c->work->has_gradient[entry->inputs[i]])
                held->loss_gradient[layer * BT_MAX_INPUTS + i] =
                    give(&d, BT_ROLE_DX + i, new_tensor(c, entry->inputs[i]), 0);
    }
    emit_layer(c, &d);

    const bt_method *method = c->work->method;
    for (int i = 0; c->work->options.with_outputs && !repeats && i < method->output_count; i++)
        if (method->outputs[i] == output)
            emit_simple(c, BT_OP_OUTPUT, i, micro_batch, BT_ROLE_X, held->value[output]);
}

static void seed_gradient(compiler *c, int tensor, int micro_batch)
{
    const bt_method *method = c->work->method;
    for (int i = 0; c->work->options.with_output_gradients && i < method->output_count; i++) {
        if (method->outputs[i] != tensor)
            continue;
        int seed = new_tensor(c, tensor);
        emit_simple(c, BT_OP_SEED, i, micro_batch, BT_ROLE_Y, seed);
        add_gradient(c, tensor, micro_batch, seed);
    }
}

/* Fills `dx` and returns the handoff. */
static int compile_input_pass(compiler *c, int layer, int micro_batch, int dx[BT_MAX_INPUTS])
{
    const bt_model_layer *entry = &c->model->layers[layer];
    const bt_layer_needs *needs = &c->needs[layer];
    bool has_pass = entry->layer.ops->backward_input != NULL;
    int handoff = NO_BUFFER;
    draft d = start(BT_OP_BACKWARD_INPUT, layer, micro_batch);
    for (int i = 0; i < entry->layer.input_count; i++) {
        unsigned may_replace = needs->dx_may_replace_dy & BT_READS_INPUT(i) ? 1u << BT_ROLE_DY : 0;
        dx[i] = NO_BUFFER;
        if (!c->work->has_gradient[entry->inputs[i]])
            continue;
        if (needs->dx_is_dy & BT_READS_INPUT(i))
            dx[i] = c->held[micro_batch].gradient[c->model->input_count + layer];
        else if (has_pass)
            dx[i] = give(&d, BT_ROLE_DX + i, new_tensor(c, entry->inputs[i]), may_replace);
    }
    if (has_pass && c->work->trains[layer])
        handoff = give(&d, BT_ROLE_HANDOFF, new_buffer(c, needs->handoff_bytes), 0);
    if (d.op.operand_count > 0) {
        give_reads(c, &d, needs->input_pass_reads | BT_READS_DY);
        emit_layer(c, &d);
    }
    return handoff;
}

static void compile_backward(compiler *c, int layer, int micro_batch, backlog *later)
{
    const bt_model_layer *entry = &c->model->layers[layer];
    const holdings *held = &c->held[micro_batch];
    int output = c->model->input_count + layer, own_dx[BT_MAX_INPUTS];
    const int *dx = &held->loss_gradient[layer * BT_MAX_INPUTS];
    if (!bt_is_loss(&entry->layer)) {
        if (c->work->has_gradient[output])
            seed_gradient(c, output, micro_batch);
        if (held->gradient[output] == NO_BUFFER)
            return;
        int handoff = compile_input_pass(c, layer, micro_batch, own_dx);
        dx = own_dx;
        if (c->work->trains[layer] && entry->layer.ops->backward_weight) {
            draft d = start(BT_OP_BACKWARD_WEIGHT, layer, micro_batch);
            give_reads(c, &d, c->needs[layer].weight_pass_reads);
            give(&d, BT_ROLE_HANDOFF, handoff, 0);
            emit_weight_pass(c, &d, later);
        }
    }
    for (int i = 0; i < entry->layer.input_count; i++)
        add_gradient(c, entry->inputs[i], micro_batch, dx[i]);
}

static backlog *backlog_of(compiler *c, int stage, int micro_batch)
{
    return &c->backlogs[(size_t)stage * c->tape.micro_batch_count + micro_batch];
}

static bool runs_here(const compiler *c, int stage, int micro_batch)
{
    return bt_runner(c->placement, stage, c->tape.micro_batches[micro_batch]) == c->rank;
}

/* The compiler's tables have rows only for the micro-batches of this rank. */
static int local_index(const compiler *c, int micro_batch)
{
    return bt_find_micro_batch(c->tape.micro_batches, c->tape.micro_batch_count, micro_batch);
}

/* Weight passes run in the order of the micro-batches whatever the program says, so that every
 * schedule adds the same numbers in the same order. */
static void work_off_backlog(compiler *c, int stage)
{
    for (int *next = &c->next_weight_pass[stage]; *next < c->tape.micro_batch_count; ++*next) {
        backlog *owed = backlog_of(c, stage, *next);
        if (runs_here(c, stage, *next) && !owed->due)
            return;
        for (int i = 0; i < owed->count; i++)
            emit_layer(c, &owed->drafts[i]);
        owed->losses_done = true;
    }
}

static bool runs_in(const compiler *c, int layer, int stage)
{
    return c->placement->stage_of_layer[layer] == stage && c->work->runs[layer];
}

static void compile_forwards(compiler *c, int stage, int micro_batch, bool repeats, bool keeps)
{
    int *next = &c->next_loss[stage];
    while (*next < micro_batch &&
           (!runs_here(c, stage, *next) || backlog_of(c, stage, *next)->losses_done))
        ++*next;
    backlog *owed = backlog_of(c, stage, micro_batch);
    owed->losses_done = keeps && *next == micro_batch;
    for (int layer = 0; layer < c->model->layer_count; layer++)
        if (runs_in(c, layer, stage))
            compile_forward(c, layer, micro_batch, repeats, keeps, owed->losses_done ? NULL : owed);
}

static void compile_pass(compiler *c, bt_pass pass)
{
    int stage = pass.stage, j = pass.micro_batch;
    bool recomputes = c->placement->plan->stages[stage].recompute;
    if (pass.kind == BT_FORWARD)
        compile_forwards(c, stage, j, false, !recomputes);
    if (pass.kind == BT_FORWARD || !c->work->options.backward)
        return;

    backlog *owed = backlog_of(c, stage, j);
    work_off_backlog(c, stage);
    if (pass.kind != BT_BACKWARD_WEIGHT) {
        bool at_once = pass.kind == BT_BACKWARD && c->next_weight_pass[stage] == j;
        if (recomputes)
            compile_forwards(c, stage, j, true, true);
        for (int layer = c->model->layer_count - 1; layer >= 0; layer--)
            if (runs_in(c, layer, stage))
                compile_backward(c, layer, j, at_once ? NULL : owed);
    }
    owed->due = pass.kind != BT_BACKWARD_INPUT;
    work_off_backlog(c, stage);
}

static int *held_slot(compiler *c, const bt_message *message)
{
    holdings *held = &c->held[message->micro_batch];
    return &(message->is_gradient ? held->gradient : held->value)[message->tensor];
}

static void post_message(compiler *c, int index)
{
    const bt_message *message = &c->tape.messages[index];
    int buffer = message->sends ? *held_slot(c, message) : NO_BUFFER;
    if (buffer == NO_BUFFER) {
        buffer = new_tensor(c, message->tensor);
        if (message->sends) /* its readers here do not lead to a loss */
            emit_simple(c, BT_OP_ZERO, message->tensor, message->micro_batch, BT_ROLE_Y, buffer);
    }
    if (message->sends && message->is_gradient)
        *held_slot(c, message) = NO_BUFFER;
    c->message_buffer[index] = buffer;
    emit_simple(c, BT_OP_POST, index, message->micro_batch, BT_ROLE_Y, buffer);
}

static void await_message(compiler *c, int index)
{
    const bt_message *message = &c->tape.messages[index];
    emit_simple(c, BT_OP_AWAIT, index, message->micro_batch, BT_ROLE_Y, c->message_buffer[index]);
    if (!message->sends)
        *held_slot(c, message) = c->message_buffer[index];
}

static void compile_program(compiler *c, const bt_program *program)
{
    for (int place = 0; place <= program->pass_count && !c->arena.failed; place++) {
        for (int i = c->first_posted[place]; i != NO_MESSAGE; i = c->next_posted[i])
            post_message(c, i);
        for (int i = c->first_awaited[place]; i != NO_MESSAGE; i = c->next_awaited[i])
            await_message(c, i);
        if (place == program->pass_count)
            break;
        bt_pass pass = program->passes[place];
        pass.micro_batch = local_index(c, pass.micro_batch);
        emit_simple(c, BT_OP_BEGIN_PASS, place, pass.micro_batch, BT_ROLE_Y, NO_BUFFER);
        compile_pass(c, pass);
        emit_simple(c, BT_OP_END_PASS, place, pass.micro_batch, BT_ROLE_Y, NO_BUFFER);
    }
}

/* Filled with -1, which stands for no buffer and for no message. */
static int *empty_table(compiler *c, size_t count)
{
    int *table = BT_NEW(&c->arena, int, count);
    return table ? memset(table, -1, count * sizeof *table) : NULL;
}

static bool prepare_holdings(compiler *c)
{
    const bt_layer_placement *placement = c->placement;
    size_t layers = (size_t)c->model->layer_count, tensors = bt_model_tensor_count(c->model);
    int stages = placement->plan->stage_count;
    c->needs = BT_NEW(&c->arena, bt_layer_needs, layers);
    c->held = BT_NEW(&c->arena, holdings, c->tape.micro_batch_count);
    c->backlogs = BT_NEW(&c->arena, backlog, (size_t)stages * c->tape.micro_batch_count);
    c->next_weight_pass = BT_NEW(&c->arena, int, stages);
    c->next_loss = BT_NEW(&c->arena, int, stages);
    for (size_t i = 0; c->needs && i < layers; i++) {
        const bt_layer *layer = &c->model->layers[i].layer;
        if (layer->ops->needs)
            layer->ops->needs(layer, placement->plan->micro_batch, &c->needs[i]);
    }
    for (int j = 0; c->held && j < c->tape.micro_batch_count; j++)
        c->held[j] = (holdings){empty_table(c, tensors), empty_table(c, tensors),
                                empty_table(c, layers), empty_table(c, layers * BT_MAX_INPUTS)};
    return !c->arena.failed;
}

static bool index_messages(compiler *c, int passes)
{
    size_t count = (size_t)c->tape.message_count;
    c->message_buffer = empty_table(c, count);
    c->next_posted = empty_table(c, count);
    c->next_awaited = empty_table(c, count);
    c->first_posted = empty_table(c, (size_t)passes + 1);
    c->first_awaited = empty_table(c, (size_t)passes + 1);
    for (int i = c->tape.message_count - 1; !c->arena.failed && i >= 0; i--) {
        bt_message *message = &c->tape.messages[i];
        message->micro_batch = local_index(c, message->micro_batch);
        c->next_posted[i] = c->first_posted[message->posted_at];
        c->first_posted[message->posted_at] = i;
        c->next_awaited[i] = c->first_awaited[message->awaited_at];
        c->first_awaited[message->awaited_at] = i;
    }
    return !c->arena.failed;
}

static void *move_to(bt_arena *arena, void *items, int count, size_t size)
{
    void *copy = bt_arena_copy(arena, items, (size_t)count, size);
    free(items);
    return copy;
}

baton_status bt_tape_compile(bt_tape *out, const bt_layer_placement *placement,
                             const bt_workload *work, int rank, bt_arena *arena, baton_error *err)
{
    compiler c = {.placement = placement, .model = placement->model, .work = work, .rank = rank};
    const bt_program *program = &placement->plan->programs[rank];
    baton_status status = bt_list_messages(&c.tape.messages, &c.tape.message_count, placement, work,
                                           rank, arena, err);
    c.tape.micro_batches = bt_own_micro_batches(&c.tape.micro_batch_count, placement, rank, arena);
    if (status == BATON_OK && c.tape.micro_batches && prepare_holdings(&c) &&
        index_messages(&c, program->pass_count))
        compile_program(&c, program);
    bool compiled = !c.arena.failed;
    bt_arena_free(&c.arena);
    compiled = compiled && bt_tape_place_buffers(&c.tape);

    *out = c.tape;
    out->ops = move_to(arena, out->ops, out->op_count, sizeof(bt_op));
    out->operands = move_to(arena, out->operands, out->operand_count, sizeof(bt_operand));
    out->buffers = move_to(arena, out->buffers, out->buffer_count, sizeof(bt_tape_buffer));
    return status == BATON_OK && (!compiled || arena->failed) ? bt_fail_memory(err) : status;
}
