/* Max and average pooling of [channels, H, W]. */
#include "base/common.h"
#include "kernels/kernels.h"
#include "kernels/set.h"
#include "layers/window.h"

/* A pass over planes: one channel of one sample each. */
typedef struct {
    const bt_window *window;
    const bt_call *call;
    int64_t in, out; /* the pixels of a plane */
} pool_pass;

/* The input pixels under the window, less the padding. */
typedef struct {
    int64_t top, bottom, left, right;
} patch;

static void setup(bt_layer *layer, bt_json at, bt_arena *arena)
{
    bt_window *window = bt_layer_configure(layer, at, arena, sizeof *window);
    if (window && bt_expect_image(layer, at))
        bt_window_read(window, layer, at, true);
}

static void for_each_plane(const bt_layer *layer, const bt_call *call, bt_task *task)
{
    const bt_window *window = layer->config;
    pool_pass pass = {window, call, window->y.in * window->x.in, window->y.out * window->x.out};
    bt_parallel(task, &pass, call->batch->samples * layer->shape.dims[0], pass.in);
}

static patch patch_of(const bt_window *window, int64_t row, int64_t column)
{
    const bt_window_axis *y = &window->y, *x = &window->x;
    int64_t top = row * y->stride - y->padding, left = column * x->stride - x->padding;
    return (patch){BT_MAX(top, 0), BT_MIN(top + y->size, y->in), BT_MAX(left, 0),
                   BT_MIN(left + x->size, x->in)};
}

static bool halves(const bt_window_axis *axis)
{
    return axis->size == 2 && axis->stride == 2 && axis->padding == 0 && axis->in % 2 == 0;
}

/* The usual case has kernels of its own, which save a place in the square, not in the plane. */
static bool is_squares(const bt_window *window)
{
    return halves(&window->y) && halves(&window->x);
}

/* An integer that sorts as the float does, with NaN highest. */
static int64_t order_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t size = bits & INT32_MAX, infinity = 0x7F800000;
    int64_t flip = -(int64_t)((bits < 0) & (size <= infinity));
    return (size ^ flip) - flip;
}

/* Like PyTorch, it takes the first of equal pixels, and passes NaN on. A pixel's value and place
 * are compared as one integer, because a branch on the values would often be mispredicted. */
static int64_t largest_in(patch under, const float *x, int64_t width)
{
    int64_t best = INT64_MIN;
    for (int64_t row = under.top; row < under.bottom; row++)
        for (int64_t i = row * width + under.left; i < row * width + under.right; i++) {
            int64_t candidate = order_of(x[i]) * ((int64_t)1 << 31) + (INT32_MAX - i);
            best = BT_MAX(best, candidate);
        }
    return INT32_MAX - (best & INT32_MAX);
}

static void max_planes(const void *context, bt_share planes)
{
    const pool_pass *pass = context;
    const bt_window *window = pass->window;
    const float *x = (const float *)pass->call->x[0] + planes.begin * pass->in;
    float *y = (float *)pass->call->y + planes.begin * pass->out;
    int32_t *choices = (int32_t *)pass->call->saved + planes.begin * pass->out;
    int64_t count = planes.end - planes.begin;
    if (is_squares(window)) {
        bt_kernels()->images->pool_squares(y, choices, x, count * window->y.out, window->x.out);
        return;
    }
    for (int64_t plane = 0; plane < count; plane++, x += pass->in)
        for (int64_t row = 0; row < window->y.out; row++)
            for (int64_t column = 0; column < window->x.out; column++) {
                int64_t best = largest_in(patch_of(window, row, column), x, window->x.in);
                *y++ = x[best];
                *choices++ = (int32_t)best;
            }
}

static void max_planes_backward(const void *context, bt_share planes)
{
    const pool_pass *pass = context;
    const bt_window *window = pass->window;
    float *dx = pass->call->dx[0] + planes.begin * pass->in;
    const float *dy = pass->call->dy + planes.begin * pass->out;
    const int32_t *choices = (const int32_t *)pass->call->saved + planes.begin * pass->out;
    int64_t count = planes.end - planes.begin;
    if (is_squares(window)) {
        bt_kernels()->images->pool_squares_backward(dx, dy, choices, count * window->y.out,
                                                    window->x.out);
        return;
    }
    for (int64_t plane = 0; plane < count; plane++, dx += pass->in) {
        memset(dx, 0, (size_t)pass->in * sizeof(float));
        for (int64_t i = 0; i < pass->out; i++)
            dx[*choices++] += *dy++;
    }
}

/* The padding counts as zeros, as by default in PyTorch. */
static float share_of_each(const bt_window *window)
{
    return 1 / (float)(window->y.size * window->x.size);
}

static float sum_in(patch under, const float *x, int64_t width)
{
    float sum = 0;
    for (int64_t row = under.top; row < under.bottom; row++)
        for (int64_t column = under.left; column < under.right; column++)
            sum += x[row * width + column];
    return sum;
}

static void add_to(patch under, float *x, int64_t width, float value)
{
    for (int64_t row = under.top; row < under.bottom; row++)
        for (int64_t column = under.left; column < under.right; column++)
            x[row * width + column] += value;
}

static void average_planes(const void *context, bt_share planes)
{
    const pool_pass *pass = context;
    const bt_window *window = pass->window;
    float *y = (float *)pass->call->y + planes.begin * pass->out, share = share_of_each(window);
    for (int64_t plane = planes.begin; plane < planes.end; plane++) {
        const float *x = (const float *)pass->call->x[0] + plane * pass->in;
        for (int64_t row = 0; row < window->y.out; row++)
            for (int64_t column = 0; column < window->x.out; column++)
                *y++ = share * sum_in(patch_of(window, row, column), x, window->x.in);
    }
}

static void average_planes_backward(const void *context, bt_share planes)
{
    const pool_pass *pass = context;
    const bt_window *window = pass->window;
    const float *dy = pass->call->dy + planes.begin * pass->out, share = share_of_each(window);
    for (int64_t plane = planes.begin; plane < planes.end; plane++) {
        float *dx = pass->call->dx[0] + plane * pass->in;
        memset(dx, 0, (size_t)pass->in * sizeof(float));
        for (int64_t row = 0; row < window->y.out; row++)
            for (int64_t column = 0; column < window->x.out; column++)
                add_to(patch_of(window, row, column), dx, window->x.in, share * *dy++);
    }
}

static void max_needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    needs->input_pass_reads = BT_READS_SAVED | BT_READS_DY;
    needs->saved_bytes = (size_t)(samples * bt_shape_elements(&layer->shape)) * sizeof(int32_t);
}

static void max_forward(const bt_layer *layer, const bt_call *call)
{
    for_each_plane(layer, call, max_planes);
}

static void max_backward(const bt_layer *layer, const bt_call *call)
{
    for_each_plane(layer, call, max_planes_backward);
}

static void average_forward(const bt_layer *layer, const bt_call *call)
{
    for_each_plane(layer, call, average_planes);
}

static void average_backward(const bt_layer *layer, const bt_call *call)
{
    for_each_plane(layer, call, average_planes_backward);
}

static const char *const attributes[] = {"kernel", "stride", "padding", NULL};

const bt_layer_ops bt_max_pool2d_ops = {
    .type = "max_pool2d",
    .attributes = attributes,
    .setup = setup,
    .needs = max_needs,
    .forward = max_forward,
    .backward_input = max_backward,
};

const bt_layer_ops bt_avg_pool2d_ops = {
    .type = "avg_pool2d",
    .attributes = attributes,
    .setup = setup,
    .needs = bt_needs_only_dy,
    .forward = average_forward,
    .backward_input = average_backward,
};
