/* A bundle; or a layer graph and then its cases, which are drawn if that part is empty. A small
 * model also runs, so this target reaches the layers' passes. */
#include "baton/bundle.h"

#include "fuzz.h"
#include "model/model.h"

enum { SMALL_ELEMENTS = 2048, SMALL_BYTES = 1 << 20, FEW = 40 };

static bool is_small(const baton_model *model)
{
    bool small = model->layer_count <= FEW && model->method_count <= FEW;
    for (int i = 0; i < bt_model_tensor_count(model); i++)
        small &= bt_shape_elements(bt_model_tensor_shape(model, i)) <= SMALL_ELEMENTS;
    for (int i = 0; i < model->param_count; i++)
        small &= bt_shape_elements(&model->params[i].shape) <= SMALL_ELEMENTS;
    for (int i = 0; small && i < model->layer_count; i++) {
        const bt_layer *layer = &model->layers[i].layer;
        bt_layer_needs needs = {0};
        layer->ops->needs(layer, 1, &needs);
        small = needs.scratch_bytes <= SMALL_BYTES;
    }
    return small;
}

/* A wrong result is no fault of the reader. */
static bool runs(baton_status status)
{
    return status == BATON_ENUMERIC || fuzz_accepts(status);
}

static bool verify(const char *path, bool must_load)
{
    baton_bundle *bundle;
    bool accepted = fuzz_accepts(baton_bundle_load(&bundle, path, &fuzz_error));
    fuzz_require(accepted || !must_load);
    char *report = NULL;
    if (accepted && is_small(baton_bundle_model(bundle)))
        accepted = runs(baton_bundle_verify(&report, bundle, NULL, &fuzz_error));
    baton_string_free(report);
    baton_bundle_free(bundle);
    return accepted;
}

bool fuzz_bundle(const uint8_t *data, size_t size)
{
    setenv("OMP_NUM_THREADS", "1", 1);
    if (size == 0 || data[0] != '{')
        return verify(fuzz_file("bundle.safetensors", data, size), false);

    fuzz_part cases = {data, size}, graph = fuzz_next_part(&cases);
    baton_bundle_options options;
    baton_bundle_options_init(&options, sizeof options);
    options.count = 1;
    options.samples = 3;
    options.cases = cases.size ? fuzz_file("cases.json", cases.data, cases.size) : NULL;
    const char *graph_path = fuzz_file("graph.json", graph.data, graph.size);
    const char *path = fuzz_path("made.safetensors");
    baton_model *model;
    if (!fuzz_accepts(baton_model_load(&model, graph_path, NULL, &fuzz_error)))
        return false;
    baton_status status =
        is_small(model) ? baton_bundle_create(model, path, &options, &fuzz_error) : BATON_ENUMERIC;
    baton_model_free(model);
    return runs(status) && status == BATON_OK && verify(path, true);
}
