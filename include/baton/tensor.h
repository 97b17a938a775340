/* How the API describes tensors. A tensor is its samples one after another, row-major, with no
 * padding. */
#ifndef BATON_TENSOR_H
#define BATON_TENSOR_H

#include "baton/base.h"

enum { BATON_MAX_RANK = 6 };

typedef enum { BATON_FLOAT32 = 0, BATON_INT32 = 1 } baton_dtype;

/* A weight's shape, or one sample's part of a tensor. Rank 0 is a scalar. */
typedef struct {
    baton_dtype dtype;
    int rank;
    int64_t dims[BATON_MAX_RANK];
    bool ragged; /* dims[0] is only the limit: each sample has its own length */
} baton_shape;

#endif
