/* Passes over flat arrays, for the optimizer and for gradient sums. They run on the calling thread.
 * An element's result does not depend on where the array starts or ends, so any way of sharding a
 * weight gives the same bits. */
#ifndef BT_KERNELS_VECTOR_H
#define BT_KERNELS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

/* out = a + b. `out` may be `a` or `b`. */
void bt_vector_add(float *out, const float *a, const float *b, int64_t count);

/* Finite wherever all the elements are. */
double bt_vector_sum_squares(const float *x, int64_t count);

/* The gradient that an update uses is g * gradient_scale + l2 * w. Before it, w *= decay. */
typedef struct {
    float gradient_scale, l2, decay;
    float rate;     /* for Adam, already divided by 1 - beta1^step */
    float momentum; /* SGD's, or Adam's beta1 */
    float one_minus_beta1, beta2, one_minus_beta2, epsilon;
    float second_correction; /* 1 / sqrt(1 - beta2^step) */
} bt_update;

/* `velocity` is NULL without momentum. */
void bt_vector_sgd(float *w, const float *g, float *velocity, int64_t count, const bt_update *u);
void bt_vector_adam(float *w, const float *g, float *m, float *v, int64_t count,
                    const bt_update *u);

#endif
