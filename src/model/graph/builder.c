#include "model/graph/builder.h"

#include "base/common.h"

bt_json bt_graph_place(const bt_graph_builder *builder, json_t *value, const char *kind,
                       const char *name)
{
    bt_json at = bt_json_root(builder->root.reader, value);
    bt_format(at.place, sizeof at.place, "%s '%.80s'", kind, name);
    return at;
}

const char *bt_graph_name(bt_json at, const char *fallback)
{
    const char *name = bt_json_string(at, NULL);
    if (!name)
        return fallback;
    bool usable = name[0] && strlen(name) <= BT_GRAPH_MAX_NAME;
    for (const char *c = name; *c; c++)
        usable &= (unsigned char)*c >= ' ';
    if (usable)
        return name;
    bt_json_fail(at, "a name needs 1 to %d bytes, and no control characters", BT_GRAPH_MAX_NAME);
    return fallback;
}

void bt_graph_put_name(bt_graph_builder *builder, bt_names *names, const char *name, int index)
{
    if (!bt_names_put(names, name, index))
        builder->scratch.failed = true;
}

void bt_graph_name_tensor(bt_graph_builder *builder, bt_json at, const char *name, int tensor)
{
    if (bt_names_find(&builder->tensors, name) >= 0)
        bt_json_fail(at, "there is already an input or a layer named '%s'", name);
    bt_graph_put_name(builder, &builder->tensors, name, tensor);
}

int bt_graph_find_tensor(const bt_graph_builder *builder, bt_json at)
{
    const char *name = bt_json_string(at, NULL);
    int tensor = name ? bt_names_find(&builder->tensors, name) : 0;
    if (tensor < 0)
        bt_json_fail(at, "no input or layer is named '%s'%s", name,
                     bt_names_hint(&builder->tensors, name).text);
    return BT_MAX(tensor, 0);
}
