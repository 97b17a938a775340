/* The residual's C API, against the dense computation in double precision. */
#include <math.h>

#include "baton/lora.h"
#include "model/fixtures.h"

enum { ROWS = 23, COLUMNS = 17, RANK = 3 };
static const int pinned[] = {20, 2, 7, 8, 9};
static const double scale = 5.0 / RANK;

static baton_lora_options options_with(const char *rows)
{
    baton_lora_options options;
    baton_lora_options_init(&options, sizeof options);
    options.rank = RANK;
    options.alpha = 5;
    options.rows = rows;
    return options;
}

static baton_residual *trained(bool pins)
{
    baton_residual *residual;
    baton_lora_options options = options_with(pins ? "20, 2,7-9" : NULL);
    assert_ok(baton_residual_create(&residual, ROWS, COLUMNS, &options, 1, &test_error));
    memcpy(baton_residual_v(residual), random_values(RANK * COLUMNS, 2).data,
           sizeof(float) * RANK * COLUMNS);
    return residual;
}

static values product(const float *a, const float *b, int m, int k, int n)
{
    values out = new_values(m * n);
    for (int i = 0; i < m * n; i++) {
        double sum = 0;
        for (int j = 0; j < k; j++)
            sum += (double)a[i / n * k + j] * b[j * n + i % n];
        out.data[i] = (float)sum;
    }
    return out;
}

static values dense_by_hand(baton_residual *residual)
{
    int64_t u_rows = baton_residual_u_rows(residual);
    values u = new_values(ROWS * RANK);
    for (int i = 0; i < u_rows * RANK; i++) {
        int row = u_rows == ROWS ? i / RANK : pinned[i / RANK % BT_COUNT(pinned)];
        u.data[row * RANK + i % RANK] = (float)scale * baton_residual_u(residual)[i];
    }
    return product(u.data, baton_residual_v(residual), ROWS, RANK, COLUMNS);
}

Test(residual, it_starts_at_exactly_nothing_with_u_from_the_seed)
{
    values u[3], dense = random_values(ROWS * COLUMNS, 0);
    for (int i = 0; i < 3; i++) {
        baton_residual *residual;
        assert_ok(baton_residual_create(&residual, ROWS, COLUMNS, NULL, i / 2, &test_error));
        u[i] = new_values(ROWS * baton_residual_rank(residual));
        memcpy(u[i].data, baton_residual_u(residual), (size_t)u[i].count * sizeof(float));
        assert_ok(baton_residual_dense(residual, dense.data, &test_error));
        assert_close(dense, new_values(dense.count), 0, "a new residual");
        baton_residual_free(residual);
    }
    assert_same_bits(u[1], u[0], "u for one seed");
    cr_assert_gt(relative_error(u[2], u[0]), 1);
}

Test(residual, rank_0_and_bad_rows_are_refused)
{
    static const char *const cases[][2] = {
        {"23", "row 23 is out of range"}, {"1-99999999999999999999", "out of range"},
        {"1,1", "listed twice"},          {"-1", "not a list of rows"},
        {"5-3", "not a list of rows"},    {"", "not a list of rows"},
        {"1;2", "not a list of rows"},
    };
    baton_residual *residual;
    for (int i = 0; i < BT_COUNT(cases); i++) {
        baton_lora_options options = options_with(cases[i][0]);
        assert_refused(baton_residual_create(&residual, ROWS, COLUMNS, &options, 0, &test_error),
                       cases[i][1]);
    }
    baton_lora_options options = options_with(NULL);
    options.rank = 0;
    assert_refused(baton_residual_create(&residual, ROWS, COLUMNS, &options, 0, &test_error),
                   "rank");
    cr_assert_null(residual);
}

Test(residual, its_products_equal_those_of_the_dense_matrix)
{
    enum { COUNT = 4 };
    const int32_t rows[COUNT] = {7, 0, 7, 22};
    for (int pins = 0; pins < 2; pins++) {
        baton_residual *residual = trained(pins);
        values dense = dense_by_hand(residual), got = random_values(ROWS * COLUMNS, 3);
        assert_ok(baton_residual_dense(residual, got.data, &test_error));
        assert_close(got, dense, 1e-6, "dense");

        assert_ok(baton_residual_gather(residual, rows, COUNT, got.data, &test_error));
        for (int i = 0; i < COUNT; i++) /* against a zero row, only exact zeros pass */
            assert_close(((values){got.data + i * COLUMNS, COLUMNS}),
                         ((values){dense.data + rows[i] * COLUMNS, COLUMNS}), 1e-6, "a row");
        assert_refused(baton_residual_gather(residual, &(int32_t){ROWS}, 1, got.data, &test_error),
                       "out of range");

        const float *other = random_values(ROWS * COUNT, 4).data;
        got = new_values(ROWS * COUNT);
        assert_ok(baton_residual_multiply(residual, other, COUNT, got.data, &test_error));
        assert_close(got, product(dense.data, other, ROWS, COLUMNS, COUNT), 1e-6, "multiply");
        got = new_values(COUNT * COLUMNS);
        assert_ok(baton_residual_apply(residual, other, COUNT, got.data, &test_error));
        assert_close(got, product(other, dense.data, COUNT, ROWS, COLUMNS), 1e-6, "apply");
        baton_residual_free(residual);
    }
}

static double dense_penalty(baton_residual *residual, double strength)
{
    values dense = dense_by_hand(residual);
    double sum = 0;
    for (int i = 0; i < dense.count; i++)
        sum += pow(dense.data[i], 2);
    return strength * sum;
}

/* The penalty is quadratic in each element, so central differences are exact at any step. */
static values differences(baton_residual *residual, double strength, float *factor, int64_t count)
{
    values gradient = new_values(count);
    for (int i = 0; i < count; i++) {
        float kept = factor[i];
        factor[i] = kept + 1;
        double above = dense_penalty(residual, strength);
        factor[i] = kept - 1;
        gradient.data[i] = (float)((above - dense_penalty(residual, strength)) / 2);
        factor[i] = kept;
    }
    return gradient;
}

Test(residual, the_ridge_and_its_gradients_equal_those_of_the_dense_matrix)
{
    for (int pins = 0; pins < 2; pins++) {
        baton_residual *residual = trained(pins);
        values du = random_values(baton_residual_u_rows(residual) * RANK, 5);
        values dv = random_values(RANK * COLUMNS, 6);
        double penalty;
        assert_ok(baton_residual_ridge(residual, 0.3, &penalty, du.data, dv.data, &test_error));
        cr_assert_float_eq(penalty / dense_penalty(residual, 0.3), 1, 1e-6);
        assert_close(du, differences(residual, 0.3, baton_residual_u(residual), du.count), 1e-5,
                     "du");
        assert_close(dv, differences(residual, 0.3, baton_residual_v(residual), dv.count), 1e-5,
                     "dv");
        baton_residual_free(residual);
    }
}

Test(residual, nothing_but_dense_forms_a_product_that_would_take_a_terabyte)
{
    enum { SIDE = 1 << 19 };
    baton_residual *residual;
    baton_lora_options options = options_with(NULL);
    options.rank = options.alpha = 1;
    assert_ok(baton_residual_create(&residual, SIDE, SIDE, &options, 0, &test_error));
    const float *u = baton_residual_u(residual);
    baton_residual_v(residual)[9] = 2;
    values in = new_values(SIDE), out = new_values(SIDE);
    in.data[9] = 4;

    assert_ok(baton_residual_gather(residual, &(int32_t){SIDE - 1}, 1, out.data, &test_error));
    cr_assert_eq(out.data[9], 2 * u[SIDE - 1]);
    assert_ok(baton_residual_multiply(residual, in.data, 1, out.data, &test_error));
    cr_assert_eq(out.data[5], 8 * u[5]);
    assert_ok(baton_residual_apply(residual, in.data, 1, out.data, &test_error));
    cr_assert_eq(out.data[9], 8 * u[9]);
    double penalty;
    assert_ok(baton_residual_ridge(residual, 1, &penalty, NULL, NULL, &test_error));
    cr_assert_float_eq(penalty / (4.0 * SIDE), 1, 0.02); /* u has variance 1 */
    baton_residual_free(residual);
}
