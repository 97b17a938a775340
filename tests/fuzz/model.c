/* A model's folder. The parts are a config or a layer graph, a shard index, its shard, an adapter's
 * config and the adapter's weights; an empty part leaves its file out. */
#include "model/model.h"

#include <unistd.h>

#include "fuzz.h"

static bool place(fuzz_part *rest, const char *name)
{
    fuzz_part part = fuzz_next_part(rest);
    if (part.size)
        fuzz_file(name, part.data, part.size);
    else
        unlink(fuzz_path(name));
    return part.size > 0;
}

static void read_small_params(const baton_model *model)
{
    enum { SMALL = 256, MOST = 64 };
    for (int i = 0; i < BT_MIN(model->param_count, MOST); i++) {
        float values[SMALL];
        fuzz_require(bt_shape_elements(&model->params[i].shape) > 0);
        if (bt_shape_elements(&model->params[i].shape) <= SMALL)
            fuzz_accepts(bt_model_read_param(model, i, 0, values, &fuzz_error));
    }
}

bool fuzz_model(const uint8_t *data, size_t size)
{
    fuzz_part rest = {data, size};
    baton_model_options options;
    baton_model_options_init(&options, sizeof options);
    place(&rest, "config.json");
    place(&rest, "model.safetensors.index.json");
    place(&rest, "shard.safetensors");
    bool adapted = place(&rest, "adapter_config.json");
    place(&rest, "adapter_model.safetensors");
    const char *folder = fuzz_path("");
    options.adapter = adapted ? folder : NULL;

    baton_model *model;
    if (!fuzz_accepts(baton_model_load(&model, folder, &options, &fuzz_error)))
        return false;
    for (int i = 0; i < model->layer_count; i++) {
        const bt_layer *layer = &model->layers[i].layer;
        layer->ops->needs(layer, 1, &(bt_layer_needs){0});
    }
    read_small_params(model);
    baton_model_free(model);
    return true;
}
