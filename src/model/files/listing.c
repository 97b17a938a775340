#include "model/files/listing.h"

#include <libgen.h>

#include "base/scan.h"
#include "model/architectures/architecture.h"
#include "model/files/companions.h"
#include "model/graph/graph.h"
#include "model/lora/adapter.h"
#include "model/weights/locate.h"

static const char *folder_of(char out[PATH_MAX], const char *path)
{
    bt_format(out, PATH_MAX, "%s", path);
    return dirname(out);
}

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Only of a regular file, since a pipe can be read just once. NULL if it is none, or is faulty. */
static json_t *add_json(bt_file_list *out, const char *path)
{
    json_t *document = NULL;
    if (bt_file_size(path) >= 0 && bt_file_list_add(out, path))
        bt_json_load(&document, path, BT_GRAPH_MAX_BYTES, NULL);
    return document;
}

static void add_shards(bt_file_list *out, const char *index_path)
{
    char room[PATH_MAX];
    const char *folder = folder_of(room, index_path), *tensor;
    json_t *index = add_json(out, index_path), *shard;
    bt_names seen = {0};
    json_object_foreach(json_object_get(index, "weight_map"), tensor, shard)
    {
        const char *name = json_string_value(shard);
        if (name && bt_names_find(&seen, name) < 0) {
            bt_names_put(&seen, name, 0);
            bt_file_list_offer(out, folder, name);
        }
    }
    bt_names_free(&seen);
    json_decref(index);
}

void bt_list_weights(bt_file_list *out, const char *path)
{
    char located[PATH_MAX];
    if (bt_is_folder(path)) {
        bt_weights_locate(located, path, NULL);
        path = located;
    }
    if (bt_ends_with(path, ".json"))
        add_shards(out, path);
    else
        bt_file_list_add_file(out, path);
}

static void list_model(bt_file_list *out, const char *path, bool with_weights)
{
    char file[PATH_MAX], room[PATH_MAX], weights[PATH_MAX];
    if (!bt_is_folder(path))
        bt_format(file, sizeof file, "%s", path);
    else if (!bt_path_exists(bt_path_join(file, path, BT_CONFIG_FILE)))
        bt_path_join(file, path, BT_GRAPH_FILE);
    json_t *document = add_json(out, file);
    if (!document)
        return;
    const char *folder = folder_of(room, file), *name = name_of(file);
    bool is_config = strcmp(name, BT_CONFIG_FILE) == 0;
    if (is_config || strcmp(name, BT_GRAPH_FILE) == 0)
        bt_list_companions(out, folder);
    const char *named = json_string_value(json_object_get(document, "weights"));
    if (!named && is_config)
        named = json_string_value(json_object_get(document, BT_WEIGHTS_KEY));
    if (with_weights && named)
        bt_list_weights(out, named[0] == '/' ? named : bt_path_join(weights, folder, named));
    else if (with_weights && is_config)
        bt_list_weights(out, folder);
    json_decref(document);
}

void bt_list_model(bt_file_list *out, const char *path)
{
    list_model(out, path, true);
}

void bt_list_model_without_weights(bt_file_list *out, const char *path)
{
    list_model(out, path, false);
}

void bt_list_adapter(bt_file_list *out, const char *path)
{
    int before = out->count;
    bt_file_list_offer(out, path, BT_ADAPTER_CONFIG_FILE);
    if (out->count == before)
        return;
    bt_file_list_offer(out, path, BT_ADAPTER_WEIGHTS_FILE);
    bt_list_companions(out, path);
}

void bt_list_tokenizer(bt_file_list *out, const char *path)
{
    char room[PATH_MAX];
    int before = out->count;
    bool is_folder = bt_is_folder(path);
    if (strcmp(path, "bytes") == 0 || (!is_folder && bt_file_size(path) < 0))
        return;
    const char *folder = is_folder ? path : folder_of(room, path);
    if (!is_folder && strcmp(name_of(path), BT_TOKENIZER_FILE) != 0)
        bt_file_list_add(out, path);
    bt_list_companions(out, folder);
    if (out->count > before)
        bt_file_list_offer(out, folder, BT_CONFIG_FILE);
}
