/* One rank's program, compiled to a flat list of operations on buffers at fixed places in a pool.
 * Running a tape takes no decisions and allocates nothing. */
#ifndef BT_RUNTIME_PROGRAM_TAPE_H
#define BT_RUNTIME_PROGRAM_TAPE_H

#include "runtime/program/traffic.h"

/* After the colon: what an operation's `subject` is. */
typedef enum {
    BT_OP_FORWARD,         /* a layer */
    BT_OP_BACKWARD_INPUT,  /* a layer */
    BT_OP_BACKWARD_WEIGHT, /* a layer */
    BT_OP_ADD,             /* y = x0 + x1: the tensor whose gradients they are */
    BT_OP_ZERO,            /* y = 0: likewise */
    BT_OP_SEED,            /* y = the caller's gradient: an output of the method */
    BT_OP_OUTPUT,          /* hands x0 to the caller: an output of the method */
    BT_OP_POST,            /* starts moving y: a message */
    BT_OP_AWAIT,           /* waits for that: a message */
    BT_OP_BEGIN_PASS,      /* a place in the program */
    BT_OP_END_PASS,        /* a place in the program */
} bt_op_kind;

/* The fields of a bt_call. */
enum {
    BT_ROLE_X,
    BT_ROLE_DX = BT_ROLE_X + BT_MAX_INPUTS,
    BT_ROLE_Y = BT_ROLE_DX + BT_MAX_INPUTS,
    BT_ROLE_DY,
    BT_ROLE_SAVED,
    BT_ROLE_HANDOFF,
    BT_ROLE_SCRATCH,
    BT_ROLE_STATE,
    BT_ROLE_COUNT,
};

typedef struct {
    int buffer;
    unsigned role : 8;
    unsigned may_replace : 24; /* a bit for each role whose buffer this one may overwrite */
} bt_operand;

typedef struct {
    bt_op_kind kind;
    int subject;
    int micro_batch; /* an index into the tape's */
    int first_operand;
    uint8_t operand_count;
    bool writes_weight_gradients;
    bool repeats; /* a forward pass that has been run and counted before */
} bt_op;

typedef struct {
    size_t bytes, offset;
    int first_op, last_op;
    int storage; /* the first of the buffers that take turns in one place */
} bt_tape_buffer;

typedef struct {
    bt_op *ops;
    bt_operand *operands;
    bt_tape_buffer *buffers;
    bt_message *messages;
    int *micro_batches; /* those that it runs, ascending; operations and messages index this */
    int op_count, operand_count, buffer_count, message_count, micro_batch_count;
    size_t pool_bytes;
} bt_tape;

baton_status bt_tape_compile(bt_tape *out, const bt_layer_placement *placement,
                             const bt_workload *work, int rank, bt_arena *arena, baton_error *err);

/* Gives each buffer its lifetime and its place, and the tape its pool size. False if memory ran
 * out. */
bool bt_tape_place_buffers(bt_tape *tape);

/* Fills `pointers`, by role, with an operation's buffers; NULL for the roles that it lacks. */
void bt_tape_operands(void *pointers[BT_ROLE_COUNT], const bt_tape *tape, const bt_op *op,
                      void *pool);

/* Sets the buffers of a layer's call from those pointers. */
void bt_call_set_buffers(bt_call *call, void *const pointers[BT_ROLE_COUNT]);

/* Whether its call has `dw` set. An input pass gets it only to see which weights train. */
static inline bool bt_op_sees_gradients(const bt_op *op)
{
    return op->writes_weight_gradients || op->kind == BT_OP_BACKWARD_INPUT;
}

/* Runs BT_OP_ADD. */
void bt_add_operands(void *const pointers[BT_ROLE_COUNT], int64_t count);

/* Runs one of the three layer operations. */
void bt_layer_run(const bt_layer *layer, bt_op_kind kind, const bt_call *call);
/* Runs a loss layer for each sample's sum alone; `by_sample` may be NULL. Returns whether the call
 * also asks for gradients. */
bool bt_layer_score(const bt_layer *layer, const bt_call *call, double *by_sample);

#endif
