/* The norm of a product of two thin matrices, without forming it. */
#ifndef BT_KERNELS_LOW_RANK_H
#define BT_KERNELS_LOW_RANK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t rows, rank, columns;
    const float *left;  /* [rows, rank] */
    const float *right; /* [rank, columns] */

    /* Where not NULL, these get the gradient of `gradient_scale` times the result. */
    float *d_left, *d_right;
    bool accumulate_left, accumulate_right;
    float gradient_scale;
} bt_low_rank;

/* The squared Frobenius norm of left * right. `grams` is scratch for 2 * rank * rank floats. */
double bt_low_rank_squared_norm(const bt_low_rank *product, float *grams);

#endif
