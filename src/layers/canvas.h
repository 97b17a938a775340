/* Images laid out so that a convolution is a sum of shifted flat arrays.
 *
 * A canvas has a plane for each channel. A plane holds a few samples' rows one after another, with
 * the padding between them, so that moving the window by any amount adds one constant to every
 * index. With a stride, an input channel has a plane for each phase: each remainder of the padded
 * row and column by the stride. Outputs use the same grid, and the cells between them are waste. */
#ifndef BT_LAYERS_CANVAS_H
#define BT_LAYERS_CANVAS_H

#include "layers/window.h"

typedef struct {
    bt_window window;
    int64_t rows, columns; /* of one sample's grid */
    int64_t phases;
    int64_t margin; /* before and after a plane's samples; no shift is longer */
    int64_t plane;  /* floats from one plane to the next */
    int capacity;   /* samples */
} bt_canvas;

/* The layout for a micro-batch. Fewer samples never need more room. */
bt_canvas bt_canvas_for(const bt_window *window, int samples);

/* The cells that `samples` cover, rounded up for the kernels. */
int64_t bt_canvas_cells(const bt_canvas *canvas, int samples);

/* Where the kernel's element (ky, kx) reads: in which phase's plane, and how many cells ahead. */
typedef struct {
    int64_t phase, shift;
} bt_canvas_tap;

bt_canvas_tap bt_canvas_locate(const bt_canvas *canvas, int64_t ky, int64_t kx);

typedef enum { BT_CANVAS_INPUT, BT_CANVAS_OUTPUT } bt_canvas_side;

/* Some channels of some samples of a tensor, and the planes that hold them. */
typedef struct {
    bt_canvas_side side;
    float *planes; /* the first cell of the first plane, after its margin */
    int64_t channels;
    int64_t sample_stride; /* of the tensor */
    int samples;
} bt_canvas_part;

/* Copies a tensor to the planes. The cells between its pixels are set to zero if `clear`, which the
 * caller can leave off when the planes last held as many samples. */
void bt_canvas_fill(const bt_canvas *canvas, const bt_canvas_part *part, const float *tensor,
                    bool clear);
void bt_canvas_extract(const bt_canvas *canvas, const bt_canvas_part *part, float *tensor);

#endif
