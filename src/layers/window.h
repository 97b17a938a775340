/* A window that slides over the rows and columns of a [channels, height, width] image. */
#ifndef BT_LAYERS_WINDOW_H
#define BT_LAYERS_WINDOW_H

#include "layers/setup.h"

/* Along one axis, output o sees the inputs o * stride - padding + t * dilation, for t < size. */
typedef struct {
    int64_t in, out, size, stride, padding, dilation;
} bt_window_axis;

typedef struct {
    bt_window_axis y, x;
} bt_window;

/* Checks that the layer's one input is an image. */
bool bt_expect_image(const bt_layer *layer, bt_json at);

/* Reads "kernel", "stride", "padding" and "dilation", each a number or [vertical, horizontal], and
 * sets the layer's output shape. For pooling the kernel defaults to the whole image, and the stride
 * to the kernel. */
bool bt_window_read(bt_window *out, bt_layer *layer, bt_json at, bool is_pooling);

#endif
