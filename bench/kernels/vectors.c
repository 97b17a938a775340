/* The optimizer's passes, over arrays that are in no cache. */
#include "base/common.h"
#include "bench.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"

enum { COUNT = 4 << 20, APART = COUNT + 1040 /* so that the arrays use different cache sets */ };

typedef enum { SUM_SQUARES, ADD, SGD, ADAM } vector_pass;

typedef struct {
    vector_pass pass;
    float *arrays;
} vector_case;

static const struct {
    const char *name;
    int arrays, transfers; /* reads and writes of an element */
} passes[] = {
    [SUM_SQUARES] = {"vector sum of squares", 1, 1},
    [ADD] = {"vector add", 2, 3},
    [SGD] = {"vector SGD with momentum", 3, 5},
    [ADAM] = {"vector AdamW", 4, 7},
};

static void vector_share(const void *context, bt_share share)
{
    static const bt_update update = {
        .gradient_scale = 1,
        .decay = 1,
        .rate = 1e-6f,
        .momentum = 0.9f,
        .one_minus_beta1 = 0.1f,
        .one_minus_beta2 = 1, /* the pool's values may be negative, so forget the second moment */
        .epsilon = 1e-3f,
        .second_correction = 1,
    };
    const vector_case *c = context;
    int64_t count = share.end - share.begin;
    float *w = c->arrays + share.begin;
    if (c->pass == SUM_SQUARES)
        bt_vector_sum_squares(w, count);
    else if (c->pass == ADD)
        bt_vector_add(w, w, w + APART, count);
    else if (c->pass == SGD)
        bt_vector_sgd(w, w + APART, w + 2 * APART, count, &update);
    else
        bt_vector_adam(w, w + APART, w + 2 * APART, w + 3 * APART, count, &update);
}

static void run_pass(void *context)
{
    vector_case *c = context;
    c->arrays = bench_cold_floats((int64_t)passes[c->pass].arrays * APART);
    bt_parallel(vector_share, c, COUNT, 1);
}

double bench_memory_rate(void)
{
    return (double)COUNT * sizeof(float) / bench_time(run_pass, &(vector_case){SUM_SQUARES, NULL});
}

void bench_vectors(void)
{
    for (int i = 0; i < BT_COUNT(passes); i++)
        if (bench_wants(passes[i].name))
            bench_print_bytes(passes[i].name, (double)COUNT * sizeof(float) * passes[i].transfers,
                              bench_time(run_pass, &(vector_case){(vector_pass)i, NULL}), 0);
}
