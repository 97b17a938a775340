/* The part of a batch that one rank needs: the micro-batches that it runs, and of those only the
 * inputs that its layers read. A routine that collects outputs needs the whole batch. */
#ifndef BT_RUNTIME_PROGRAM_LOCAL_BATCH_H
#define BT_RUNTIME_PROGRAM_LOCAL_BATCH_H

#include "data/dataset.h"
#include "runtime/program/placement.h"

typedef struct {
    const baton_model *model;
    const int *micro_batches; /* ascending; NULL for all */
    int micro_batch_count, micro_batch;
    bool needs_data; /* and not only the number of samples */
    bt_samples samples;
    bt_samples read; /* room for one whole sample */
} bt_local_batch;

baton_status bt_local_batch_create(bt_local_batch *out, const bt_layer_placement *placement,
                                   const bt_workload *work, int rank, bt_arena *arena,
                                   baton_error *err);

/* Empties it for a batch of `count` samples. */
void bt_local_batch_begin(bt_local_batch *batch, int count);
/* The place in the whole batch of the next sample that it needs; -1 if it has all. */
int bt_local_batch_next(const bt_local_batch *batch);
/* Takes that sample from `read`. */
void bt_local_batch_keep(bt_local_batch *batch);

/* The index in the data of the example at a place in the batch. */
typedef int64_t bt_example_order(const void *context, int place);

/* Fills it from a batch of `count` examples. For pairs, `pairs` gets the index of each. */
void bt_local_batch_read(bt_local_batch *batch, const bt_dataset *dataset, int count,
                         bt_example_order *order, const void *context, int64_t *pairs);

#endif
