/* LoRA residuals, and folding them into a model. To train an adapter, see baton_model_options. */
#ifndef BATON_LORA_H
#define BATON_LORA_H

#include "baton/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What LoRA adds to a table, or to a linear layer seen as [inputs, outputs]: a matrix of rows by
 * columns, held as scale * u * v. u is [u_rows, rank] and v is [rank, columns]. If rows are pinned,
 * u has a row for each of them in the order listed, and all other rows are exactly zero.
 *
 * Matrices are float32 and row-major. Only baton_residual_dense forms the whole product. */
typedef struct baton_residual baton_residual;

/* u is drawn from the seed and v is zero. Reads `rank`, `alpha`, `rslora` and `rows` of `options`,
 * which may be NULL. */
BATON_API baton_status baton_residual_create(baton_residual **out, int64_t rows, int64_t columns,
                                             const baton_lora_options *options, uint64_t seed,
                                             baton_error *err);
/* Copies the factors that a model was loaded with, for a module such as "transformer.wte". `seed`
 * gives those that no file holds, as it would in training. */
BATON_API baton_status baton_residual_load(baton_residual **out, const baton_model *model,
                                           const char *module, uint64_t seed, baton_error *err);
BATON_API void baton_residual_free(baton_residual *residual);

BATON_API int64_t baton_residual_rows(const baton_residual *residual);
BATON_API int64_t baton_residual_columns(const baton_residual *residual);
BATON_API int64_t baton_residual_u_rows(const baton_residual *residual);
BATON_API int baton_residual_rank(const baton_residual *residual);
BATON_API double baton_residual_scale(const baton_residual *residual);
/* The factors themselves, which the caller may change. */
BATON_API float *baton_residual_u(baton_residual *residual);
BATON_API float *baton_residual_v(baton_residual *residual);

/* out[count, columns] = the listed rows. A row out of range is an error. */
BATON_API baton_status baton_residual_gather(const baton_residual *residual, const int32_t *rows,
                                             int64_t count, float *out, baton_error *err);
/* out[rows, count] = residual * matrix[columns, count] */
BATON_API baton_status baton_residual_multiply(const baton_residual *residual, const float *matrix,
                                               int64_t count, float *out, baton_error *err);
/* out[count, columns] = x[count, rows] * residual: what it adds to a linear layer's output. */
BATON_API baton_status baton_residual_apply(const baton_residual *residual, const float *x,
                                            int64_t count, float *out, baton_error *err);
/* out[rows, columns] = residual */
BATON_API baton_status baton_residual_dense(const baton_residual *residual, float *out,
                                            baton_error *err);
/* `*penalty` = strength * the residual's squared Frobenius norm. `du` and `dv`, shaped like the
 * factors, get its gradients; either may be NULL. */
BATON_API baton_status baton_residual_ridge(const baton_residual *residual, double strength,
                                            double *penalty, float *du, float *dv,
                                            baton_error *err);

typedef struct {
    size_t size;
    /* "float32", "float16" or "bfloat16". NULL keeps each weight's type. */
    const char *dtype;
    uint64_t seed; /* for weights that no file holds: the seed that the adapter was trained with */
    bool json;     /* the form of the summary */
} baton_fold_options;

BATON_API void baton_fold_options_init(baton_fold_options *options, size_t size);

/* Writes the model to `folder` with each residual added into its weight, and with no factors. The
 * sum is formed in float32 and rounded once. `*summary` says what was done, and whether rounding
 * changed the model; release it with baton_string_free. `summary` and `options` may be NULL. */
BATON_API baton_status baton_model_fold(char **summary, const baton_model *model,
                                        const char *folder, const baton_fold_options *options,
                                        baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
