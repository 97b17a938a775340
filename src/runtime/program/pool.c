/* Packs a tape's buffers into one pool by their lifetimes. */
#include "base/common.h"
#include "runtime/program/tape.h"

enum { ALIGNMENT = 64 };

/* The free parts of the pool, in order of address. All from `end` on is free too. */
typedef struct {
    struct gap {
        size_t offset, bytes;
    } * gaps;
    int count;
    size_t end, peak;
} free_list;

static void find_lifetimes(bt_tape *tape)
{
    for (int i = 0; i < tape->buffer_count; i++)
        tape->buffers[i] = (bt_tape_buffer){(size_t)bt_round_up(tape->buffers[i].bytes, ALIGNMENT),
                                            .first_op = tape->op_count, .storage = i};
    for (int at = 0; at < tape->op_count; at++) {
        const bt_operand *operands = &tape->operands[tape->ops[at].first_operand];
        for (int i = 0; i < tape->ops[at].operand_count; i++) {
            bt_tape_buffer *buffer = &tape->buffers[operands[i].buffer];
            bool lasts = operands[i].role == BT_ROLE_STATE;
            buffer->first_op = lasts ? -1 : BT_MIN(buffer->first_op, at);
            buffer->last_op = lasts ? tape->op_count : at;
        }
    }
}

/* Whether the operation uses `buffer` only in roles that `writer` may overwrite. */
static bool may_overwrite(const bt_operand *operands, int count, bt_operand writer, int buffer)
{
    for (int i = 0; i < count; i++)
        if (operands[i].buffer == buffer && !(writer.may_replace >> operands[i].role & 1))
            return false;
    return true;
}

/* Lets results take the place of operands that nothing reads later. The first buffer of such a
 * chain then stands for all of it. */
static void reuse_in_place(bt_tape *tape, int at)
{
    const bt_operand *operands = &tape->operands[tape->ops[at].first_operand];
    int count = tape->ops[at].operand_count;
    unsigned taken = 0;
    for (int w = 0; w < count; w++) {
        bt_tape_buffer *result = &tape->buffers[operands[w].buffer];
        for (int r = 0; operands[w].may_replace && r < count; r++) {
            int first = tape->buffers[operands[r].buffer].storage;
            bt_tape_buffer *storage = &tape->buffers[first];
            if (storage->last_op != at || operands[w].may_replace & taken ||
                !may_overwrite(operands, count, operands[w], operands[r].buffer))
                continue;
            result->storage = first;
            storage->last_op = result->last_op;
            storage->bytes = BT_MAX(storage->bytes, result->bytes);
            taken |= operands[w].may_replace;
        }
    }
}

static void remove_gap(free_list *list, int index)
{
    memmove(&list->gaps[index], &list->gaps[index + 1],
            (size_t)(--list->count - index) * sizeof *list->gaps);
}

/* Takes from the smallest gap that fits, which leaves the large ones whole. */
static size_t take(free_list *list, size_t bytes)
{
    struct gap *best = NULL;
    for (struct gap *gap = list->gaps; gap < list->gaps + list->count; gap++)
        if (gap->bytes >= bytes && (!best || gap->bytes < best->bytes))
            best = gap;
    if (!best) {
        list->end += bytes;
        list->peak = BT_MAX(list->peak, list->end);
        return list->end - bytes;
    }
    size_t offset = best->offset;
    *best = (struct gap){offset + bytes, best->bytes - bytes};
    if (best->bytes == 0)
        remove_gap(list, (int)(best - list->gaps));
    return offset;
}

static void give_back(free_list *list, struct gap freed)
{
    int at = 0;
    while (at < list->count && list->gaps[at].offset < freed.offset)
        at++;
    if (at < list->count && list->gaps[at].offset == freed.offset + freed.bytes) {
        freed.bytes += list->gaps[at].bytes;
        remove_gap(list, at);
    }
    if (at > 0 && list->gaps[at - 1].offset + list->gaps[at - 1].bytes == freed.offset) {
        freed = (struct gap){list->gaps[at - 1].offset, list->gaps[at - 1].bytes + freed.bytes};
        remove_gap(list, --at);
    }
    if (freed.offset + freed.bytes == list->end) {
        list->end = freed.offset;
        return;
    }
    memmove(&list->gaps[at + 1], &list->gaps[at], (size_t)(list->count++ - at) * sizeof freed);
    list->gaps[at] = freed;
}

static void place_operands(bt_tape *tape, int at, free_list *list, bool *placed)
{
    const bt_operand *operands = &tape->operands[tape->ops[at].first_operand];
    for (int i = 0; i < tape->ops[at].operand_count; i++) {
        int first = tape->buffers[operands[i].buffer].storage;
        if (!placed[first])
            tape->buffers[first].offset = take(list, tape->buffers[first].bytes);
        placed[first] = true;
        tape->buffers[operands[i].buffer].offset = tape->buffers[first].offset;
    }
    for (int i = 0; i < tape->ops[at].operand_count; i++) {
        int first = tape->buffers[operands[i].buffer].storage;
        const bt_tape_buffer *storage = &tape->buffers[first];
        if (storage->last_op == at && placed[first]) {
            give_back(list, (struct gap){storage->offset, storage->bytes});
            placed[first] = false;
        }
    }
}

bool bt_tape_place_buffers(bt_tape *tape)
{
    bt_arena arena = {0};
    free_list list = {.gaps = BT_NEW(&arena, struct gap, tape->buffer_count)};
    bool *placed = BT_NEW(&arena, bool, tape->buffer_count), fine = list.gaps && placed;
    find_lifetimes(tape);
    for (int at = 0; at < tape->op_count; at++)
        reuse_in_place(tape, at);
    for (int i = 0; fine && i < tape->buffer_count; i++) {
        placed[i] = tape->buffers[i].first_op < 0;
        if (placed[i])
            tape->buffers[i].offset = take(&list, tape->buffers[i].bytes);
    }
    for (int at = 0; fine && at < tape->op_count; at++)
        place_operands(tape, at, &list, placed);
    tape->pool_bytes = list.peak;
    bt_arena_free(&arena);
    return fine;
}
