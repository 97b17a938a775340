/* What a caller needs to know of a model's methods to size its buffers. */
#include "model/inputs.h"

static const bt_method *method_at(const baton_model *model, int method)
{
    return method >= 0 && method < model->method_count ? &model->methods[method] : NULL;
}

static const char *describe(const baton_model *model, const int *tensors, int count, int index,
                            baton_shape *shape)
{
    if (index < 0 || index >= count)
        return NULL;
    if (shape)
        *shape = bt_shape_export(bt_model_tensor_shape(model, tensors[index]));
    return bt_model_tensor_name(model, tensors[index]);
}

const char *baton_model_method_name(const baton_model *model, int method)
{
    const bt_method *found = method_at(model, method);
    return found ? found->name : NULL;
}

const char *baton_model_method_input(const baton_model *model, int method, int index,
                                     baton_shape *shape)
{
    const bt_method *found = method_at(model, method);
    return found ? describe(model, found->inputs, found->input_count, index, shape) : NULL;
}

const char *baton_model_method_output(const baton_model *model, int method, int index,
                                      baton_shape *shape)
{
    const bt_method *found = method_at(model, method);
    return found ? describe(model, found->outputs, found->output_count, index, shape) : NULL;
}
