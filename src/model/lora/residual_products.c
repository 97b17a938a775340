/* Computing with a residual. Every temporary has the rank as one of its two dimensions. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/gemm.h"
#include "kernels/low_rank.h"
#include "layers/setup.h"
#include "model/lora/residual.h"

static baton_status new_thin(float **out, const baton_residual *residual, int64_t count,
                             baton_error *err)
{
    if (count < 0 || count > BT_MAX_DIM)
        return bt_fail_input(err, "the count must be from 0 to %d, not %" PRId64, BT_MAX_DIM,
                             count);
    *out = calloc((size_t)BT_MAX(count, 1), (size_t)residual->rank * sizeof(float));
    return *out ? BATON_OK : bt_fail_memory(err);
}

/* out[m, n] = a[m, k] * b[k, n] */
static void multiply(float *out, int64_t m, int64_t n, int64_t k, bt_matrix a, bt_matrix b)
{
    bt_gemm(&(bt_product){.m = m, .n = n, .k = k, .a = a, .b = b, .c = out, .c_stride = n});
}

/* Fills zeroed out[count, rank] with scale * u for the listed rows, or for those from `first` on.
 */
static void gather_u(float *out, const baton_residual *residual, const int32_t *rows, int64_t first,
                     int64_t count)
{
    int rank = residual->rank;
    for (int64_t i = 0; i < count; i++) {
        int64_t row = rows ? rows[i] : first + i;
        int64_t place = residual->place_in_u ? residual->place_in_u[row] : row;
        for (int r = 0; r < rank && place >= 0; r++)
            out[i * rank + r] = (float)residual->scale * residual->u[place * rank + r];
    }
}

/* out[count, columns] = those rows of scale * u, times right[rank, columns] */
static baton_status u_times(const baton_residual *residual, const int32_t *rows, int64_t first,
                            int64_t count, const float *right, int64_t columns, float *out,
                            baton_error *err)
{
    float *u;
    baton_status status = new_thin(&u, residual, count, err);
    if (status != BATON_OK)
        return status;
    gather_u(u, residual, rows, first, count);
    multiply(out, count, columns, residual->rank, bt_plain(u, residual->rank),
             bt_plain(right, columns));
    free(u);
    return BATON_OK;
}

baton_status bt_residual_slice(const baton_residual *residual, bool transposed, int64_t first,
                               int64_t count, float *out, baton_error *err)
{
    if (!transposed)
        return u_times(residual, NULL, first, count, residual->v, residual->columns, out, err);
    multiply(out, count, residual->rows, residual->rank,
             bt_transposed(residual->v + first, residual->columns),
             bt_transposed(residual->u, residual->rank));
    for (int64_t i = 0; i < count * residual->rows; i++)
        out[i] *= (float)residual->scale;
    return BATON_OK;
}

baton_status baton_residual_dense(const baton_residual *residual, float *out, baton_error *err)
{
    return bt_residual_slice(residual, false, 0, residual->rows, out, err);
}

baton_status baton_residual_gather(const baton_residual *residual, const int32_t *rows,
                                   int64_t count, float *out, baton_error *err)
{
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= residual->rows)
            return bt_fail_input(err, "row %d is out of range: there are %" PRId64 " rows", rows[i],
                                 residual->rows);
    return u_times(residual, rows, 0, count, residual->v, residual->columns, out, err);
}

baton_status baton_residual_multiply(const baton_residual *residual, const float *matrix,
                                     int64_t count, float *out, baton_error *err)
{
    float *inner;
    baton_status status = new_thin(&inner, residual, count, err);
    if (status != BATON_OK)
        return status;
    multiply(inner, residual->rank, count, residual->columns,
             bt_plain(residual->v, residual->columns), bt_plain(matrix, count));
    status = u_times(residual, NULL, 0, residual->rows, inner, count, out, err);
    free(inner);
    return status;
}

baton_status baton_residual_apply(const baton_residual *residual, const float *x, int64_t count,
                                  float *out, baton_error *err)
{
    float *inner = NULL, *u = NULL;
    int rank = residual->rank;
    baton_status status = new_thin(&inner, residual, count, err);
    if (status == BATON_OK)
        status = new_thin(&u, residual, residual->rows, err);
    if (status == BATON_OK) {
        gather_u(u, residual, NULL, 0, residual->rows);
        multiply(inner, count, rank, residual->rows, bt_plain(x, residual->rows),
                 bt_plain(u, rank));
        multiply(out, count, residual->columns, rank, bt_plain(inner, rank),
                 bt_plain(residual->v, residual->columns));
    }
    free(u);
    free(inner);
    return status;
}

baton_status baton_residual_ridge(const baton_residual *residual, double strength, double *penalty,
                                  float *du, float *dv, baton_error *err)
{
    float *grams;
    baton_status status = new_thin(&grams, residual, 2 * residual->rank, err);
    if (status != BATON_OK)
        return status;
    double weight = strength * residual->scale * residual->scale;
    bt_low_rank product = {
        .rows = residual->u_rows,
        .rank = residual->rank,
        .columns = residual->columns,
        .left = residual->u,
        .right = residual->v,
        .d_left = du,
        .d_right = dv,
        .gradient_scale = (float)weight,
    };
    *penalty = weight * bt_low_rank_squared_norm(&product, grams);
    free(grams);
    return BATON_OK;
}
