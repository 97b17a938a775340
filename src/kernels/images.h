/* The inner loops of convolution and pooling, for one kernel set. scalar_images.c defines what each
 * computes. They run on the calling thread, and none works in place. */
#ifndef BT_KERNELS_IMAGES_H
#define BT_KERNELS_IMAGES_H

#include <stdint.h>

enum {
    BT_TAP_COLUMNS = 48, /* `columns` below is a multiple of this */
    BT_TAP_ROWS = 8,     /* the kernels are fastest on multiples of this many rows */
};

/* One term of a convolution: a weight, and the shifted image that it multiplies. */
typedef struct {
    int32_t weight, image;
} bt_tap;

/* A convolution over flattened images. With W(i, t) = w[i * w_stride + taps[t].weight] and
 * X(t, j) = image[taps[t].image + j], its result is R(i, j) = r[i * r_stride + j]. */
typedef struct {
    int64_t rows, columns, tap_count;
    const bt_tap *taps;
    const float *image;
    int64_t w_stride, r_stride;
} bt_convolution;

/* `rows` runs of `width` floats. */
typedef struct {
    int64_t rows, width, to_stride, from_stride;
} bt_row_copy;

typedef struct {
    /* R(i, j) = bias[i] + the sum over t of W(i, t) X(t, j). `bias` may be NULL. */
    void (*convolve)(const bt_convolution *c, float *r, const float *w, const float *bias);
    /* W(i, t) += the sum over j of R(i, j) X(t, j): the gradient of the weights. */
    void (*correlate)(const bt_convolution *c, float *w, const float *r);
    void (*copy_rows)(float *to, const float *from, const bt_row_copy *copy);

    /* The maxima of the 2 x 2 squares of `x`, giving [rows, width]. `choices` gets each one's place
     * in its square, 0 to 3: the first of equals, or the last NaN. */
    void (*pool_squares)(float *y, int32_t *choices, const float *x, int64_t rows, int64_t width);
    void (*pool_squares_backward)(float *dx, const float *dy, const int32_t *choices, int64_t rows,
                                  int64_t width);
} bt_image_kernels;

#define BT_IMAGE_KERNELS_BY_NAME                                                                   \
    .convolve = convolve, .correlate = correlate, .copy_rows = copy_rows,                          \
    .pool_squares = pool_squares, .pool_squares_backward = pool_squares_backward

extern const bt_image_kernels bt_scalar_images;

#endif
