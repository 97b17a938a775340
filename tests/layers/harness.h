/* Runs one layer by itself, on random data in buffers of exactly the size that it asked for. */
#ifndef TEST_LAYERS_HARNESS_H
#define TEST_LAYERS_HARNESS_H

#include "layers/setup.h"
#include "support/support.h"

enum { TEST_SAMPLES = 3 };

/* `inputs` lists shapes, such as "[4, 6] int32 [<=9]"; "<=" marks a ragged one. */
baton_status test_layer_setup(bt_layer *layer, const char *type, const char *attributes,
                              const char *inputs);

/* `call` is ready for any pass, with every gradient wanted. Ragged samples differ in length, and
 * a loss layer's targets include ignored ones. */
typedef struct {
    bt_layer layer;
    bt_layer_needs needs;
    int32_t offsets[TEST_SAMPLES + 1];
    bt_batch batch;
    bt_loss loss;
    bt_call call;
} test_layer;

test_layer *test_layer_create(const char *type, const char *attributes, const char *inputs);

/* Runs the passes as the executor would, hiding from each what `needs` says it does not read. */
void test_layer_forward(test_layer *t);
void test_layer_backward(test_layer *t);

/* Checks everything that can be checked without knowing the function:
 * - gradients against finite differences;
 * - that all the kernel sets agree, and one thread with several;
 * - that gradients are added when asked, and that any one of them can be had alone;
 * - that the buffers which `needs` lets share memory can do so;
 * - that a sample's output does not depend on the micro-batch that it is in. */
void check_layer(const char *type, const char *attributes, const char *inputs);

void assert_layer_refused(const char *type, const char *attributes, const char *inputs,
                          const char *message);

/* Each element is within `tolerance` times the largest expected one. NaN fails. */
void assert_close(const float *got, const float *want, int64_t count, double tolerance,
                  const char *what);

#endif
