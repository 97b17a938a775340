/* Convolution and pooling. */
#ifndef BT_KERNELS_SIMD_IMAGES_H
#define BT_KERNELS_SIMD_IMAGES_H

#include "kernels/images.h"
#include "kernels/simd/math.h"

/* A register tile has rows of three vectors, as many as leave room for the operands. */
enum { TAP_VECTORS = 3, TAP_ROWS = TILE_VECTORS * 2 };

/* Keeps the compiler from loading a vector again for each of its uses. */
#ifdef __x86_64__
#define IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define IN_REGISTER(x) ((void)0)
#endif

INLINE void convolve_tile(int rows, const bt_convolution *c, float *r, const float *image,
                          const float *w, const float *bias)
{
    vec sums[TAP_ROWS][TAP_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        sums[i][0] = sums[i][1] = sums[i][2] = splat(bias ? bias[i] : 0);
    int64_t w_stride = c->w_stride, r_stride = c->r_stride;
    for (const bt_tap *tap = c->taps, *end = tap + c->tap_count; tap < end; tap++) {
        const float *at = image + tap->image, *weights = w + tap->weight;
        vec x[TAP_VECTORS] = {load(at), load(at + LANES), load(at + 2 * LANES)};
        UNROLLED
        for (int i = 0; i < rows; i++) {
            vec weight = splat(weights[i * w_stride]);
            UNROLLED
            for (int j = 0; j < TAP_VECTORS; j++)
                sums[i][j] = fused(weight, x[j], sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < TAP_VECTORS; j++)
            store(r + i * r_stride + j * LANES, sums[i][j]);
    }
}

/* Covers the rows from `i` on with whole tiles, and returns the first that is left. */
INLINE int64_t convolve_rows(int rows, int64_t i, const bt_convolution *c, float *r,
                             const float *image, const float *w, const float *bias)
{
    for (; i + rows <= c->rows; i += rows)
        convolve_tile(rows, c, r + i * c->r_stride, image, w + i * c->w_stride,
                      bias ? bias + i : NULL);
    return i;
}

KERNEL void convolve(const bt_convolution *c, float *r, const float *w, const float *bias)
{
    for (int64_t j = 0; j < c->columns; j += TAP_VECTORS * LANES) {
        int64_t i = convolve_rows(TAP_ROWS, 0, c, r + j, c->image + j, w, bias);
        i = convolve_rows(TAP_ROWS / 2, i, c, r + j, c->image + j, w, bias);
        convolve_rows(1, i, c, r + j, c->image + j, w, bias);
    }
}

/* `taps` is at most TAP_VECTORS; the tile repeats the last in place of those that are missing. */
INLINE void correlate_tile(int rows, const bt_convolution *c, const bt_tap *tap, int taps, float *w,
                           const float *r)
{
    vec sums[TAP_ROWS][TAP_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        sums[i][0] = sums[i][1] = sums[i][2] = splat(0);
    const float *first = c->image + tap[0].image, *second = c->image + tap[taps / 2].image,
                *third = c->image + tap[taps - 1].image;
    for (int64_t j = 0, columns = c->columns, r_stride = c->r_stride; j < columns; j += LANES) {
        vec x[TAP_VECTORS] = {load(first + j), load(second + j), load(third + j)};
        UNROLLED
        for (int i = 0; i < rows; i++) {
            vec gradient = load(r + i * r_stride + j);
            IN_REGISTER(gradient);
            UNROLLED
            for (int t = 0; t < TAP_VECTORS; t++)
                sums[i][t] = fused(gradient, x[t], sums[i][t]);
        }
    }
    UNROLLED
    for (int t = 0; t < TAP_VECTORS; t++) {
        if (t >= taps)
            break;
        float *weights = w + tap[t].weight;
        UNROLLED
        for (int i = 0; i < rows; i++)
            weights[i * c->w_stride] += sum_of(sums[i][t]);
    }
}

INLINE int64_t correlate_rows(int rows, int64_t i, const bt_convolution *c, float *w,
                              const float *r)
{
    for (; i + rows <= c->rows; i += rows)
        for (int64_t t = 0; t < c->tap_count; t += TAP_VECTORS)
            correlate_tile(rows, c, c->taps + t, (int)BT_MIN(TAP_VECTORS, c->tap_count - t),
                           w + i * c->w_stride, r + i * c->r_stride);
    return i;
}

KERNEL void correlate(const bt_convolution *c, float *w, const float *r)
{
    int64_t i = correlate_rows(TAP_ROWS, 0, c, w, r);
    i = correlate_rows(TAP_ROWS / 2, i, c, w, r);
    correlate_rows(1, i, c, w, r);
}

/* Rows are short, so each goes in pieces of a fixed size, the last overlapping the one before. */
INLINE void copy_rows_by(int piece, float *to, const float *from, bt_row_copy copy)
{
    int64_t last = copy.width - piece;
    for (int64_t row = 0; row < copy.rows; row++, to += copy.to_stride, from += copy.from_stride) {
        for (int64_t i = 0; i < last; i += piece)
            memcpy(to + i, from + i, piece * sizeof(float));
        memcpy(to + last, from + last, piece * sizeof(float));
    }
}

KERNEL void copy_rows(float *to, const float *from, const bt_row_copy *copy)
{
    if (copy->width >= 16)
        copy_rows_by(16, to, from, *copy);
    else if (copy->width >= 8)
        copy_rows_by(8, to, from, *copy);
    else if (copy->width >= 4)
        copy_rows_by(4, to, from, *copy);
    else if (copy->width >= 1)
        copy_rows_by(1, to, from, *copy);
}

#if LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#endif
/* Lane i of the result is lane f(i) of a and b side by side. */
#ifdef __clang__
#define PICK(a, b, f) __builtin_shufflevector(a, b, EACH_LANE(f))
#else
#define PICK(a, b, f) __builtin_shuffle(a, b, (bit_vec){EACH_LANE(f)})
#endif
#define EVEN_LANE(i) (2 * (i))
#define ODD_LANE(i) (2 * (i) + 1)
#define HALF_LANE(i) ((i) / 2)
#define LANE_PARITY(i) ((i) % 2)

/* The two pooling kernels let a vector run past the end of its row, because the rows that follow
 * are written later. Only at the end of the array do they stop short. */

INLINE void keep_larger(vec *best, bit_vec *choice, vec value, uint32_t place)
{
    bit_vec take = (bit_vec)(value > *best) | ~(bit_vec)(value <= splat(INFINITY));
    *best = (vec)(((bit_vec)value & take) | ((bit_vec)*best & ~take));
    *choice = (take & place) | (*choice & ~take);
}

INLINE void split_pairs(vec *even, vec *odd, const float *from, int64_t left)
{
    vec low = load_some(from, left);
    vec high = left > LANES ? load_some(from + LANES, left - LANES) : low;
    *even = PICK(low, high, EVEN_LANE);
    *odd = PICK(low, high, ODD_LANE);
}

KERNEL void pool_squares(float *y, int32_t *choices, const float *x, int64_t rows, int64_t width)
{
    int64_t count = rows * width;
    for (int64_t row = 0; row < count; row += width)
        for (int64_t column = 0; column < width; column += LANES) {
            int64_t at = row + column, top = 4 * row + 2 * column, bottom = top + 2 * width;
            vec best, even, odd;
            bit_vec choice = {0};
            split_pairs(&best, &odd, x + top, 4 * count - top);
            keep_larger(&best, &choice, odd, 1);
            split_pairs(&even, &odd, x + bottom, 4 * count - bottom);
            keep_larger(&best, &choice, even, 2);
            keep_larger(&best, &choice, odd, 3);
            store_some(y + at, best, count - at);
            store_some((float *)choices + at, (vec)choice, count - at);
        }
}

KERNEL void pool_squares_backward(float *dx, const float *dy, const int32_t *choices, int64_t rows,
                                  int64_t width)
{
    int64_t count = rows * width;
    for (int64_t row = 0; row < 2 * rows; row++) {
        bit_vec place = (bit_vec){EACH_LANE(LANE_PARITY)} + (uint32_t)(row % 2 * 2);
        for (int64_t column = 0; column < width; column += LANES / 2) {
            int64_t from = row / 2 * width + column, to = 2 * (row * width + column);
            bit_vec gradient = (bit_vec)load_some(dy + from, count - from);
            bit_vec choice = (bit_vec)load_some((const float *)choices + from, count - from);
            bit_vec chosen = (bit_vec)(PICK(choice, choice, HALF_LANE) == place);
            store_some(dx + to, (vec)(PICK(gradient, gradient, HALF_LANE) & chosen),
                       4 * count - to);
        }
    }
}

static const bt_image_kernels image_kernels = {BT_IMAGE_KERNELS_BY_NAME};

#endif
