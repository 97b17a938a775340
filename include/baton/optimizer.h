/* How weights are updated. Definitions and defaults are PyTorch's. */
#ifndef BATON_OPTIMIZER_H
#define BATON_OPTIMIZER_H

#include "baton/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t size;
    const char *name;     /* "sgd", "adam" or "adamw" (the default) */
    double learning_rate; /* 0.001 */
    double weight_decay;  /* on matrices only; negative means 0.01 for AdamW and 0 otherwise */
    double momentum;      /* SGD only; 0 */
    double beta1, beta2, epsilon;
    double clip;              /* the largest global gradient norm; 0 for no clipping */
    int warmup_steps;         /* the rate climbs linearly over these */
    const char *schedule;     /* after them: "constant" (the default), "cosine" or "linear" */
    double min_learning_rate; /* where a decay ends */
    /* Multiples of the rate for parameter groups, as "NAME=FACTOR,...". A name selects the
     * parameters that have it between dots, such as lora_B or transformer.wte. May be NULL. */
    const char *rate_groups;
} baton_optimizer_options;

BATON_API void baton_optimizer_options_init(baton_optimizer_options *options, size_t size);

#ifdef __cplusplus
}
#endif
#endif
