/* baton's own large matrix product. */
#ifndef BT_KERNELS_PACKED_H
#define BT_KERNELS_PACKED_H

#include "kernels/set.h"

/* Runs on the calling thread. No size is 0. An element's result depends on its own row of `a` and
 * column of `b` alone, so cutting a product into parts changes no bit. */
void bt_multiply_packed(const bt_kernel_set *set, const bt_product *product);

static inline const float *bt_matrix_at(bt_matrix matrix, int64_t row, int64_t column)
{
    return matrix.data +
           (matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column);
}

/* The matrix from that element on. */
static inline bt_matrix bt_matrix_from(bt_matrix matrix, int64_t row, int64_t column)
{
    matrix.data = bt_matrix_at(matrix, row, column);
    return matrix;
}

#endif
