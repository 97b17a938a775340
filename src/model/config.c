#include "model/config.h"

#include <float.h>

#include "base/common.h"

enum { MAX_SIZE = 1 << 24 };

int bt_config_size(bt_json config, const char *key, int fallback)
{
    return (int)bt_json_int(bt_json_get(config, key), 1, MAX_SIZE, fallback);
}

double bt_config_rate(bt_json config, const char *key, double fallback)
{
    return bt_json_number(bt_json_get(config, key), 0, 1, fallback);
}

double bt_config_positive(bt_json config, const char *key, double fallback)
{
    return bt_json_number(bt_json_get(config, key), FLT_MIN, FLT_MAX, fallback);
}

double bt_config_nullable(bt_json config, const char *key, double fallback)
{
    if (json_is_null(json_object_get(config.value, key)))
        return 0;
    return bt_json_number(bt_json_get(config, key), 0, INT32_MAX, fallback);
}

const char *bt_config_activation(bt_json config, const char *key, const char *fallback)
{
    static const struct {
        const char *theirs, *ours;
    } names[] = {
        {"gelu", "gelu"},           {"gelu_python", "gelu"},
        {"gelu_new", "gelu_tanh"},  {"gelu_pytorch_tanh", "gelu_tanh"},
        {"gelu_fast", "gelu_tanh"}, {"gelu_python_tanh", "gelu_tanh"},
        {"silu", "silu"},           {"swish", "silu"},
        {"relu", "relu"},           {"tanh", "tanh"},
        {"sigmoid", "sigmoid"},
    };
    bt_json at = bt_json_get(config, key);
    const char *name = bt_json_string(at, fallback);
    for (int i = 0; i < BT_COUNT(names); i++)
        if (strcmp(name, names[i].theirs) == 0)
            return names[i].ours;
    bt_json_fail(at, "the activation '%.100s' is not supported", name);
    return "";
}

void bt_config_refuse(bt_json config, const char *key)
{
    bt_json at = bt_json_get(config, key);
    bool is_empty = (json_is_object(at.value) && json_object_size(at.value) == 0) ||
                    (json_is_array(at.value) && json_array_size(at.value) == 0);
    if (at.value && !json_is_false(at.value) && !is_empty)
        bt_json_fail(at, "is not supported");
}
