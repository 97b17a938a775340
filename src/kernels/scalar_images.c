/* The image kernels in plain C. */
#include <math.h>
#include <string.h>

#include "kernels/images.h"

static void convolve(const bt_convolution *c, float *r, const float *w, const float *bias)
{
    for (int64_t i = 0; i < c->rows; i++) {
        float *row = r + i * c->r_stride;
        for (int64_t j = 0; j < c->columns; j++)
            row[j] = bias ? bias[i] : 0;
        for (const bt_tap *tap = c->taps; tap < c->taps + c->tap_count; tap++)
            for (int64_t j = 0; j < c->columns; j++)
                row[j] += w[i * c->w_stride + tap->weight] * c->image[tap->image + j];
    }
}

static void correlate(const bt_convolution *c, float *w, const float *r)
{
    for (int64_t i = 0; i < c->rows; i++)
        for (const bt_tap *tap = c->taps; tap < c->taps + c->tap_count; tap++) {
            double sum = 0;
            for (int64_t j = 0; j < c->columns; j++)
                sum += r[i * c->r_stride + j] * c->image[tap->image + j];
            w[i * c->w_stride + tap->weight] += (float)sum;
        }
}

static void copy_rows(float *to, const float *from, const bt_row_copy *copy)
{
    for (int64_t row = 0; row < copy->rows; row++)
        memcpy(to + row * copy->to_stride, from + row * copy->from_stride,
               (size_t)copy->width * sizeof(float));
}

static int64_t place_in_square(int64_t output, int choice, int64_t width)
{
    return (output / width * 2 + choice / 2) * 2 * width + output % width * 2 + choice % 2;
}

static void pool_squares(float *y, int32_t *choices, const float *x, int64_t rows, int64_t width)
{
    for (int64_t i = 0; i < rows * width; i++)
        for (int choice = 0; choice < 4; choice++) {
            float value = x[place_in_square(i, choice, width)];
            if (choice == 0 || value > y[i] || isnan(value)) {
                y[i] = value;
                choices[i] = choice;
            }
        }
}

static void pool_squares_backward(float *dx, const float *dy, const int32_t *choices, int64_t rows,
                                  int64_t width)
{
    for (int64_t i = 0; i < rows * width; i++)
        for (int choice = 0; choice < 4; choice++)
            dx[place_in_square(i, choice, width)] = choice == choices[i] ? dy[i] : 0;
}

const bt_image_kernels bt_scalar_images = {BT_IMAGE_KERNELS_BY_NAME};
