#include "runtime/saving/inventory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/json.h"
#include "base/random.h"
#include "base/scan.h"
#include "hub/name.h"
#include "hub/settings.h"

static const char format[] = "baton-inventory";
enum { VERSION = 1 };

/* Without "." and "..", so that it stays below any folder that it is appended to. */
static const char *absolute_path(char out[PATH_MAX], const char *working_folder, const char *path)
{
    char joined[PATH_MAX], *rest;
    size_t length = 0;
    bt_path_join(joined, path[0] == '/' ? "" : working_folder, path);
    out[0] = '\0';
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0)
            length = length ? (size_t)(strrchr(out, '/') - out) : 0;
        else if (strcmp(part, ".") != 0)
            length += bt_format(out + length, PATH_MAX - length, "/%s", part);
        length = BT_MIN(length, (size_t)PATH_MAX - 1);
        out[length] = '\0';
    }
    return out;
}

baton_status bt_inventory_take(bt_inventory *out, const char *path, const bt_file_list *files,
                               baton_error *err)
{
    char folder[PATH_MAX], absolute[PATH_MAX];
    *out = (bt_inventory){
        .path = path,
        .working_folder = bt_arena_strdup(files->arena, getcwd(folder, sizeof folder) ?: "/"),
        .files = *files,
        .sizes = BT_NEW(files->arena, int64_t, files->count),
        .taken_at = time(NULL),
    };
    if (files->arena->failed)
        return bt_fail_memory(err);
    for (int i = 0; i < files->count; i++) {
        struct stat info;
        const char *file = files->items[i].path;
        if (stat(file, &info) != 0)
            return bt_fail_errno(err, BATON_EINPUT, file, "open");
        /* Programs can set a file's time of modification, but not that of its last change. */
        const int64_t facts[] = {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec,
                                 info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
        out->sizes[i] = info.st_size;
        out->version = bt_hash_text(bt_hash(out->version, facts, sizeof facts),
                                    absolute_path(absolute, out->working_folder, file));
    }
    return BATON_OK;
}

/* Paths need not be UTF-8, so other bytes than ASCII's are written as in a URL. */
static json_t *escape(const char *path)
{
    bt_buffer text = {0};
    bt_buffer_puts(&text, "");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        bt_buffer_printf(&text, *at > '~' || *at == '%' ? "%%%02x" : "%c", *at);
    json_t *escaped = text.failed ? NULL : json_string(text.data);
    bt_buffer_free(&text);
    return escaped;
}

static const char *unescape(bt_json at, bt_arena *arena)
{
    const char *from = bt_json_string(at, "");
    char *path = bt_arena_strdup(arena, from), *to = path;
    for (; to && *from; to++) {
        bool is_escape = from[0] == '%' && from[1] && from[2];
        *to = (char)(is_escape ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += is_escape ? 3 : 1;
    }
    if (to)
        *to = '\0';
    return path ? path : "";
}

void bt_inventory_print(bt_buffer *out, const bt_inventory *inventory)
{
    json_t *files = json_array();
    for (int i = 0; i < inventory->files.count; i++) {
        const bt_listed_file *file = &inventory->files.items[i];
        bt_json_push(&files, json_pack("{s:o, s:I, s:o, s:b}", "path", escape(file->path), "bytes",
                                       (json_int_t)inventory->sizes[i], "input",
                                       file->input ? escape(file->input) : json_null(), "matched",
                                       file->matched));
    }
    json_t *root = json_pack("{s:s, s:i, s:o, s:o, s:o, s:I, s:o}", "format", format, "version",
                             VERSION, "path", escape(inventory->path), "working_folder",
                             escape(inventory->working_folder), "copy",
                             json_sprintf("%016" PRIx64, inventory->version), "taken_at",
                             (json_int_t)inventory->taken_at, "files", files);
    bt_json_print(out, root, 2);
    json_decref(root);
}

baton_status bt_inventory_parse(bt_inventory *out, const char *text, size_t length,
                                const char *source, bt_arena *arena, baton_error *err)
{
    json_t *document = NULL;
    bt_json_reader reader = {source, err, bt_json_parse(&document, text, length, source, err)};
    bt_json root = bt_json_root(&reader, document);
    bt_json_format(root, format, VERSION);
    bt_json files = bt_json_need(root, "files");
    int count = bt_json_length(files);
    *out = (bt_inventory){
        .path = unescape(bt_json_need(root, "path"), arena),
        .working_folder = unescape(bt_json_need(root, "working_folder"), arena),
        .files = {.arena = arena},
        .sizes = BT_NEW(arena, int64_t, count),
        .version = strtoull(bt_json_string(bt_json_need(root, "copy"), ""), NULL, 16),
        .taken_at = bt_json_int(bt_json_need(root, "taken_at"), 0, INT64_MAX, 0),
    };
    for (int i = 0; i < count && !arena->failed; i++) {
        bt_json item = bt_json_at(files, i), input = bt_json_get(item, "input");
        bt_listed_file *file =
            bt_file_list_add(&out->files, unescape(bt_json_need(item, "path"), arena));
        out->sizes[i] = bt_json_int(bt_json_need(item, "bytes"), 0, INT64_MAX, 0);
        if (file) {
            file->input = input.value ? unescape(input, arena) : NULL;
            file->matched = bt_json_bool(bt_json_get(item, "matched"), false);
        }
    }
    json_decref(document);
    return arena->failed ? bt_fail_memory(err) : reader.status;
}

const char *bt_inventory_path(char out[PATH_MAX], const bt_inventory *inventory,
                              const bt_inventory_place *place, const char *path)
{
    char absolute[PATH_MAX];
    if (place->kind == BT_PLACE_COPY)
        bt_format(out, PATH_MAX, "%s%s", place->root,
                  absolute_path(absolute, inventory->working_folder, path));
    else if (place->kind == BT_PLACE_HUB_CACHE && bt_starts_with(path, inventory->path))
        bt_format(out, PATH_MAX, "%s%s", place->root, path + strlen(inventory->path));
    else
        bt_format(out, PATH_MAX, "%s", path);
    return out;
}

/* Counts the whole files, and returns whether any has another size. */
static bool survey(bt_inventory_place *place, const bt_inventory *inventory)
{
    bool differs = false;
    for (int i = 0; i < inventory->files.count; i++) {
        char path[PATH_MAX];
        int64_t size =
            bt_file_size(bt_inventory_path(path, inventory, place, inventory->files.items[i].path));
        place->whole_files += size == inventory->sizes[i] && place->whole_files == i;
        differs |= size != inventory->sizes[i] && size >= 0;
    }
    return differs;
}

static bool find_in_hub_cache(bt_inventory_place *out, const bt_inventory *inventory)
{
    char folder[NAME_MAX + 1];
    bt_hub_name name;
    bt_hub_settings settings;
    *out = (bt_inventory_place){.kind = BT_PLACE_HUB_CACHE};
    if (!bt_hub_name_of_snapshot(&name, inventory->path) ||
        bt_hub_settings_read(&settings, NULL) != BATON_OK)
        return false;
    bt_format(out->root, sizeof out->root, "%s/%s/snapshots/%s", settings.cache,
              bt_hub_name_folder(folder, &name), name.revision);
    survey(out, inventory);
    return out->whole_files == inventory->files.count;
}

void bt_inventory_locate(bt_inventory_place *out, const bt_inventory *inventory)
{
    char cache[PATH_MAX];
    *out = (bt_inventory_place){.kind = BT_PLACE_AS_NAMED};
    /* The ranks compare what they have read, and then say how it differs. */
    if (survey(out, inventory))
        out->whole_files = inventory->files.count;
    if (out->whole_files == inventory->files.count || find_in_hub_cache(out, inventory))
        return;
    *out = (bt_inventory_place){.kind = BT_PLACE_COPY};
    if (!bt_cache_folder(cache))
        return;
    bt_format(out->root, sizeof out->root, "%s/" BT_COPIES_FOLDER "/%016" PRIx64, cache,
              inventory->version);
    survey(out, inventory);
}
