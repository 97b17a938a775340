#include "data/sources.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "base/text.h"
#include "data/cache.h"
#include "data/unpack.h"

#define FORMATS(X) X(text) X(jsonl) X(parquet) X(shard) X(safetensors) X(csv) X(idx) X(npy)
#define DECLARE(name) extern const bt_data_format bt_##name##_format;
#define ADDRESS(name) &bt_##name##_format,
#define NAME(name) #name,
FORMATS(DECLARE)
static const bt_data_format *const formats[] = {FORMATS(ADDRESS)};
static const char *const format_names[] = {FORMATS(NAME) NULL};

enum { SAME_START = 4096 }; /* tells most files of one size apart without reading them */
enum { MAX_FILES = 30000 }; /* each takes up to two of a process's 65,530 mappings */

/* `typed` is the whole list. */
typedef struct {
    bt_file_list *files;
    const char *typed;
} listing;

static baton_status add_file(listing *list, const char *input, const char *path, baton_error *err)
{
    if (list->files->count == MAX_FILES)
        return bt_fail_input(err, "%s: names more than the limit of %d files", list->typed,
                             MAX_FILES);
    bt_listed_file *file = bt_file_list_add(list->files, path);
    if (!file)
        return bt_fail_memory(err);
    file->input = input;
    return BATON_OK;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* In the order of their names' bytes, so that neither the locale nor the file system matters. */
static baton_status add_matches(listing *list, const char *input, const char *pattern,
                                const char *typed, baton_error *err)
{
    glob_t found = {0};
    int before = list->files->count;
    baton_status status = BATON_OK;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_bytes);
    for (size_t i = 0; i < found.gl_pathc && status == BATON_OK; i++)
        if (!bt_is_folder(found.gl_pathv[i]))
            status = add_file(list, input, found.gl_pathv[i], err);
    globfree(&found);
    for (int i = before; i < list->files->count; i++)
        list->files->items[i].matched = true;
    if (status == BATON_OK && list->files->count == before)
        return bt_fail_input(err, "%s: there are no files there", typed);
    return status;
}

static baton_status add_folder(listing *list, const char *input, const char *folder,
                               baton_error *err)
{
    bt_buffer pattern = {0};
    for (const char *at = folder; *at; at++)
        bt_buffer_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    bt_buffer_puts(&pattern, bt_ends_with(folder, "/") ? "*" : "/*");
    baton_status status =
        pattern.failed ? bt_fail_memory(err) : add_matches(list, input, pattern.data, folder, err);
    bt_buffer_free(&pattern);
    return status;
}

static baton_status add_item(listing *list, char *item, baton_error *err)
{
    const char *input = NULL;
    size_t name_length = strcspn(item, "=/");
    if (item[name_length] == '=' && !bt_path_exists(item)) {
        item[name_length] = '\0';
        input = item;
        item += name_length + 1;
    }
    if (bt_is_folder(item))
        return add_folder(list, input, item, err);
    if (!bt_path_exists(item) && strpbrk(item, "*?["))
        return add_matches(list, input, item, item, err);
    return add_file(list, input, item, err);
}

baton_status bt_list_data(bt_file_list *out, const char *typed, baton_error *err)
{
    listing list = {out, typed};
    char *rest = bt_arena_strdup(out->arena, typed);
    if (!rest)
        return bt_fail_memory(err);
    if (bt_path_exists(rest))
        return add_item(&list, rest, err);
    baton_status status = BATON_OK;
    while (rest && status == BATON_OK)
        status = add_item(&list, bt_trim(strsep(&rest, ",")), err);
    return status;
}

static baton_status add_source(bt_loader *loader, const bt_listed_file *file, baton_error *err)
{
    if (loader->source_count == MAX_FILES)
        return bt_fail_input(err, "%s: names more than the limit of %d files", loader->options.path,
                             MAX_FILES);
    bt_source *source = BT_PUSH(&loader->arena, loader->sources, loader->source_count);
    if (!source || !(source->path = bt_arena_strdup(&loader->arena, file->path)))
        return bt_fail_memory(err);
    source->input = file->input;
    source->matched = file->matched;
    baton_status status = bt_file_map(&source->bytes, file->path, err);
    if (status == BATON_OK)
        status = bt_keep_mapping(loader, source->bytes, err);
    return status == BATON_OK ? bt_unpack(loader, source, err) : status;
}

static baton_status add_list(bt_loader *loader, const char *typed, const bt_file_list *copies,
                             baton_error *err)
{
    bt_file_list files = copies ? *copies : (bt_file_list){.arena = &loader->arena};
    baton_status status = copies ? BATON_OK : bt_list_data(&files, typed, err);
    for (int i = 0; status == BATON_OK && i < files.count; i++)
        status = add_source(loader, &files.items[i], err);
    return status;
}

static bool same_bytes(const bt_mapping *a, const bt_mapping *b)
{
    return a->size && a->size == b->size &&
           memcmp(a->data, b->data, BT_MIN(a->size, SAME_START)) == 0 &&
           bt_hash_mapped(0, a) == bt_hash_mapped(0, b);
}

/* Drops the validation data's files, and copies of them, where a folder or a pattern took them in
 * along with others. */
static baton_status leave_out_held(bt_loader *loader, baton_error *err)
{
    int count = loader->source_count, kept = 0, first_held = -1;
    baton_status status = add_list(loader, loader->held_out, loader->held_out_copies, err);
    bool *held = BT_NEW(&loader->arena, bool, count);
    if (status != BATON_OK || !held)
        return status != BATON_OK ? status : bt_fail_memory(err);
    for (int i = 0; i < count; i++) {
        const bt_source *source = &loader->sources[i];
        for (int j = count; j < loader->source_count && source->matched && !held[i]; j++)
            held[i] = same_bytes(&source->bytes, &loader->sources[j].bytes);
        kept += !held[i];
        if (held[i] && first_held < 0)
            first_held = i;
    }
    loader->source_count = count;
    if (kept == 0 || kept == count)
        return BATON_OK;
    bt_buffer *warning = bt_warn(loader);
    bt_buffer_printf(warning, "left out as validation data: %s", loader->sources[first_held].path);
    if (count - kept > 1)
        bt_buffer_printf(warning, " and %d more", count - kept - 1);
    loader->source_count = 0;
    for (int i = 0; i < count; i++)
        if (!held[i])
            loader->sources[loader->source_count++] = loader->sources[i];
    return BATON_OK;
}

/* Otherwise each file is one input of all the samples, and none can be spared. */
static bool files_hold_samples(const bt_loader *loader, const bt_data_format *format)
{
    return (format != &bt_idx_format && format != &bt_npy_format) ||
           (loader->language.ids >= 0 && !loader->sources[0].input);
}

static bool has_extension(const bt_source *source, const char *const *extensions)
{
    const char *last = strrchr(source->path, '.');
    bool names_packing = last && (strcasecmp(last, ".gz") == 0 || strcasecmp(last, ".zst") == 0 ||
                                  strcasecmp(last, ".zstd") == 0);
    size_t length = names_packing ? (size_t)(last - source->path) : strlen(source->path);
    for (; extensions && *extensions; extensions++) {
        size_t tail = strlen(*extensions);
        if (length >= tail && strncasecmp(source->path + length - tail, *extensions, tail) == 0)
            return true;
    }
    return false;
}

static baton_status recognise(const bt_data_format **out, const bt_loader *loader,
                              const bt_source *source, baton_error *err)
{
    static const char *const unread[] = {".arrow", ".npz", ".pt", ".pkl", ".h5",  ".xlsx", ".xls",
                                         ".zip",   ".tar", ".xz", ".bz2", ".pdf", ".docx", NULL};
    for (int i = 0; i < BT_COUNT(formats); i++)
        if ((*out = formats[i])->has_magic && formats[i]->has_magic(&source->bytes))
            return BATON_OK;
    for (int i = 0; i < BT_COUNT(formats); i++)
        if (has_extension(source, (*out = formats[i])->extensions))
            return BATON_OK;
    if (has_extension(source, unread))
        return bt_fail_input(err,
                             "%s: baton does not read this kind of file; unpack it, or convert it "
                             "to JSONL, Parquet, CSV, .npy or safetensors",
                             source->path);
    bool opens_an_object = source->bytes.size >= 2 && memcmp(source->bytes.data, "{\"", 2) == 0;
    *out = opens_an_object             ? &bt_jsonl_format
           : loader->language.ids >= 0 ? &bt_text_format
                                       : &bt_csv_format;
    return BATON_OK;
}

baton_status bt_find_sources(bt_loader *loader, const bt_data_format **format, baton_error *err)
{
    int chosen = -1;
    baton_status status = BATON_OK;
    if (loader->options.format)
        status = bt_choose(&chosen, loader->options.format, format_names, "data format", err);
    if (status == BATON_OK)
        status = add_list(loader, loader->options.path, loader->copies, err);
    if (status != BATON_OK)
        return status;
    if (chosen >= 0)
        *format = formats[chosen];
    else
        status = recognise(format, loader, &loader->sources[0], err);
    for (int i = 1; chosen < 0 && i < loader->source_count && status == BATON_OK; i++) {
        const bt_data_format *other;
        status = recognise(&other, loader, &loader->sources[i], err);
        if (status == BATON_OK && other != *format)
            status = bt_fail_input(err, "%s is %s but %s is %s; a data set has one format",
                                   loader->sources[0].path, (*format)->name,
                                   loader->sources[i].path, other->name);
    }
    if (status == BATON_OK && loader->held_out && files_hold_samples(loader, *format))
        status = leave_out_held(loader, err);
    return status;
}
