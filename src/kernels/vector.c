#include "kernels/vector.h"

#include "kernels/set.h"

void bt_vector_add(float *out, const float *a, const float *b, int64_t count)
{
    bt_kernels()->add(out, a, b, count);
}

double bt_vector_sum_squares(const float *x, int64_t count)
{
    return bt_kernels()->sum_squares(x, count);
}

void bt_vector_sgd(float *w, const float *g, float *velocity, int64_t count, const bt_update *u)
{
    bt_kernels()->sgd(w, g, velocity, count, u);
}

void bt_vector_adam(float *w, const float *g, float *m, float *v, int64_t count, const bt_update *u)
{
    bt_kernels()->adam(w, g, m, v, count, u);
}
