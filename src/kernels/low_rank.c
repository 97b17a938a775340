#include "kernels/low_rank.h"

#include <stddef.h>

#include "kernels/gemm.h"

/* With G = L'L and H = R R', the norm is the sum of G * H, element by element. Its gradients are
 * 2 L H and 2 G R. */
double bt_low_rank_squared_norm(const bt_low_rank *p, float *grams)
{
    int64_t rank = p->rank;
    float *g = grams, *h = grams + rank * rank;
    bt_matrix left = bt_plain(p->left, rank), right = bt_plain(p->right, p->columns);
    bt_gemm(&(bt_product){rank, rank, p->rows, bt_transposed(p->left, rank), left, g,
                          .c_stride = rank});
    bt_gemm(&(bt_product){rank, rank, p->columns, right, bt_transposed(p->right, p->columns), h,
                          .c_stride = rank});

    double norm = 0;
    for (int64_t i = 0; i < rank * rank; i++) {
        norm += (double)g[i] * h[i];
        g[i] *= 2 * p->gradient_scale;
        h[i] *= 2 * p->gradient_scale;
    }
    if (p->d_left)
        bt_gemm(&(bt_product){p->rows, rank, rank, left, bt_plain(h, rank), p->d_left, rank,
                              .addend = p->accumulate_left ? p->d_left : NULL});
    if (p->d_right)
        bt_gemm(&(bt_product){rank, p->columns, rank, bt_plain(g, rank), right, p->d_right,
                              p->columns, .addend = p->accumulate_right ? p->d_right : NULL});
    return norm;
}
