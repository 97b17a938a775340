/* Layer types of your own. Once registered, a type can be named in a layer-graph file, and is
 * profiled, planned and pipelined like the built-in ones. */
#ifndef BATON_LAYER_H
#define BATON_LAYER_H

#include "baton/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One layer of a graph, while its type's `setup` runs. The first failure sticks and fails the
 * model's loading, so the calls below need no checks. */
typedef struct baton_layer baton_layer;

BATON_API int baton_layer_input_count(const baton_layer *layer);
/* Fails the layer, and returns a scalar's shape, if there is no such input. */
BATON_API baton_shape baton_layer_input(baton_layer *layer, int index);

/* An attribute from the graph file, or `fallback` if the file has none. */
BATON_API double baton_layer_number(baton_layer *layer, const char *key, double fallback);
BATON_API int64_t baton_layer_integer(baton_layer *layer, const char *key, int64_t fallback);
BATON_API bool baton_layer_flag(baton_layer *layer, const char *key, bool fallback);
/* Lives as long as the model. */
BATON_API const char *baton_layer_text(baton_layer *layer, const char *key, const char *fallback);

/* The output starts with the shape of input 0. */
BATON_API void baton_layer_set_output(baton_layer *layer, const baton_shape *shape);

/* How a weight starts when no file holds it. */
typedef enum {
    BATON_INIT_CONSTANT = 0, /* every element is the value */
    BATON_INIT_NORMAL = 1,   /* the value is the standard deviation */
    BATON_INIT_UNIFORM = 2,  /* from minus the value to the value */
} baton_init;

/* Adds the float32 weight "<layer>.<role>". Weights are numbered in the order added; 8 at most. */
BATON_API void baton_layer_add_weight(baton_layer *layer, const char *role,
                                      const baton_shape *shape, baton_init init, double value);

/* Reserves bytes for each sample: `saved` lasts from the forward pass to both backward passes,
 * `scratch` for one pass. */
BATON_API void baton_layer_reserve(baton_layer *layer, size_t saved, size_t scratch);

/* Refuses the layer. baton puts the file and the layer's name in front of the message. */
BATON_API void baton_layer_fail(baton_layer *layer, const char *message);

/* The arguments of one pass over one micro-batch. Later releases only append fields. */
typedef struct {
    void *context;      /* the type's */
    const void *config; /* this layer's, as `setup` left it */
    int samples;
    /* [samples + 1]: where each sample starts in a ragged tensor, in positions. */
    const int32_t *offsets;
    int threads;   /* how many the pass may use */
    bool training; /* as opposed to evaluation */
    /* [samples]: random bits that depend on the seed, the step, the layer and the sample, and
     * never on the plan. */
    const uint64_t *random_keys;

    const void *const *x;    /* the inputs */
    const int64_t *x_counts; /* their elements, over all samples */
    const float *const *w;   /* the weights */
    void *y;                 /* the output; NULL in backward passes and in a loss */
    int64_t y_count;
    const float *dy;  /* backward passes: the gradient of the output */
    float *const *dx; /* write each that is not NULL; they start at zero */
    float *const *dw; /* add into each that is not NULL */
    void *saved, *scratch;

    /* Loss layers: add the samples' losses to `*loss`, and multiply gradients by `loss_scale`. */
    double *loss;
    float loss_scale;
} baton_layer_pass;

/* Passes cannot fail, and must give the same result whenever they get the same arguments. */
typedef struct {
    size_t size;
    const char *name;              /* the "type" in a graph file */
    const char *const *attributes; /* the keys that `setup` reads, ending with NULL; may be NULL */
    size_t config_size;            /* of the zeroed bytes that `setup` fills for each layer */
    void *context;
    /* A loss has no output and no backward passes: `forward` also writes dx and dw. The step's loss
     * is the mean over its samples. */
    bool is_loss;

    /* Checks the inputs, and declares the output and the weights. NULL suits a layer with no
     * weights whose output has the shape of its first input. */
    void (*setup)(baton_layer *layer, void *config, void *context);
    void (*forward)(const baton_layer_pass *pass);
    /* Writes dx. If it is NULL, no gradient passes through the layer. */
    void (*backward_input)(const baton_layer_pass *pass);
    /* Adds into dw, perhaps long after backward_input. Needed if there are weights. */
    void (*backward_weight)(const baton_layer_pass *pass);
} baton_layer_type;

BATON_API void baton_layer_type_init(baton_layer_type *type, size_t size);

/* Copies the type and keeps it until the process ends. Call it on every rank, before loading a
 * model that uses the type. */
BATON_API baton_status baton_layer_register(const baton_layer_type *type, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
