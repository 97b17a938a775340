/* Bundles: one safetensors file with a model, its weights, and cases with their expected results.
 * docs/bundles.md describes the format. */
#ifndef BATON_BUNDLE_H
#define BATON_BUNDLE_H

#include "baton/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct baton_bundle baton_bundle;
struct baton_team;

typedef struct {
    size_t size;
    /* A JSON or safetensors file of cases. Those that expect nothing get the results of this build.
     * NULL draws random cases instead, as the next three fields say. */
    const char *cases;
    const char *methods; /* as "encode,decode"; NULL for all */
    int count;           /* cases for each method; 3 */
    int samples;         /* in each case; 4 */
    int gradient_cases;  /* this many of each method's recorded cases keep gradients; 1 */
    uint64_t seed;       /* for random cases, and for weights that no file holds */
    int threads;         /* 0 uses every core */
} baton_bundle_options;

BATON_API void baton_bundle_options_init(baton_bundle_options *options, size_t size);

/* Writes a bundle, atomically, running the model in this process alone with dropout off. `options`
 * may be NULL. */
BATON_API baton_status baton_bundle_create(const baton_model *model, const char *path,
                                           const baton_bundle_options *options, baton_error *err);

/* Checks the model, and the names and shapes of all cases. Not collective. */
BATON_API baton_status baton_bundle_load(baton_bundle **out, const char *path, baton_error *err);
BATON_API void baton_bundle_free(baton_bundle *bundle);

/* The model with the bundle's weights. It lives as long as the bundle. */
BATON_API const baton_model *baton_bundle_model(const baton_bundle *bundle);
BATON_API int baton_bundle_case_count(const baton_bundle *bundle);

typedef struct {
    size_t size;
    /* A float passes within atol + rtol * |expected|; 1e-5 and 1e-4. Integers must be equal. */
    double atol, rtol;
    const char *methods;     /* as "encode,decode"; NULL for all */
    struct baton_team *team; /* NULL for this process alone */
    const char *plan;        /* a plan file; or NULL, and then: */
    int stages;              /* 0 gives each rank a stage; fewer makes replicas */
    const char *schedule;    /* as in baton_plan_options; NULL for "1f1b" */
    int micro_batch;         /* 0 lets baton choose */
    bool json;               /* the form of the report */
} baton_verify_options;

BATON_API void baton_verify_options_init(baton_verify_options *options, size_t size);

/* Runs the cases. Collective over the team. If a value is off it fails with BATON_ENUMERIC, and the
 * message names the method, case, tensor and element that is furthest off. Whenever the cases ran,
 * `*report` describes each method's results: release it with baton_string_free. `report` and
 * `options` may be NULL. */
BATON_API baton_status baton_bundle_verify(char **report, const baton_bundle *bundle,
                                           const baton_verify_options *options, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
