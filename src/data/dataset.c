#include "data/dataset.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/random.h"
#include "data/cache.h"
#include "data/sources.h"

struct bt_dataset {
    bt_loader loaded;
};

static bool holds_tokens(const bt_model_input *input)
{
    return input->shape.dtype == BT_INT32 && input->shape.rank == 1 && !input->has_default;
}

/* A language model reads a row of ids and a row of as many targets, and needs nothing else. */
static bt_language find_language(const baton_model *model, const bt_method *method)
{
    const bt_language none = {.ids = -1, .targets = -1};
    bt_language found = none;
    for (int i = 0; i < method->input_count; i++) {
        const bt_model_input *input = &model->inputs[method->inputs[i]];
        int *role = input->is_target ? &found.targets : &found.ids;
        if (holds_tokens(input) && *role < 0)
            *role = method->inputs[i];
        else if (!input->has_default)
            return none;
    }
    if (found.ids < 0 || found.targets < 0)
        return none;
    const bt_model_input *ids = &model->inputs[found.ids], *targets = &model->inputs[found.targets];
    if (ids->shape.dims[0] != targets->shape.dims[0] ||
        ids->shape.ragged != targets->shape.ragged || !ids->index_limit || !targets->index_limit)
        return none;
    found.length = (int)ids->shape.dims[0];
    found.ragged = ids->shape.ragged;
    found.vocabulary = (int32_t)BT_MIN(BT_MIN(ids->index_limit, targets->index_limit), INT32_MAX);
    return found;
}

static const bt_method *without_targets(bt_loader *loader, const bt_method *method)
{
    bt_method *copy = bt_arena_copy(&loader->arena, method, 1, sizeof *method);
    if (!copy || !(copy->inputs = BT_NEW(&loader->arena, int, method->input_count)))
        return NULL;
    copy->input_count = 0;
    for (int i = 0; i < method->input_count; i++)
        if (!loader->model->inputs[method->inputs[i]].is_target)
            copy->inputs[copy->input_count++] = method->inputs[i];
    return copy;
}

static baton_status load(bt_loader *loader, baton_error *err)
{
    const bt_data_format *format;
    const char *path = loader->options.path;
    if (!path || !*path)
        return bt_fail_input(err, "no data was named");
    if (loader->options.unlabelled && !(loader->method = without_targets(loader, loader->method)))
        return bt_fail_memory(err);
    loader->language = find_language(loader->model, loader->method);
    baton_status status = bt_find_sources(loader, &format, err);
    if (status != BATON_OK)
        return status;
    if (format->needs_language_model && loader->options.unlabelled)
        return bt_fail_input(err, "%s: `unlabelled` does not apply to %s data", path, format->name);
    if (format->needs_language_model && loader->language.ids < 0)
        return bt_fail_input(err, "%s: is %s data, which is for language models, and %s is not one",
                             path, format->name, loader->model->source);
    status = format->open(loader, err);
    if (status != BATON_OK)
        return status;
    if (!loader->has_records && (loader->options.pairs || loader->options.column_map))
        return bt_fail_input(
            err, "%s: is %s data, but %s is for a language model's records", path, format->name,
            bt_with_options(loader->options.pairs ? "`pairs`" : "`column_map`").text);
    if (loader->arena.failed || loader->summary.failed || loader->warning.failed)
        return bt_fail_memory(err);
    if (loader->sample_count == 0)
        return bt_fail_input(err, "%s: holds no samples", path);
    loader->fingerprint = bt_random(loader->fingerprint, (uint64_t)loader->sample_count);
    loader->fingerprint = bt_random(loader->fingerprint, (uint64_t)loader->longest);
    return BATON_OK;
}

baton_status bt_dataset_open(bt_dataset **out, const baton_data_options *options,
                             const baton_model *model, int method, baton_error *err)
{
    return bt_dataset_open_for(out, options, model, method, (bt_dataset_use){0}, err);
}

baton_status bt_dataset_open_for(bt_dataset **out, const baton_data_options *options,
                                 const baton_model *model, int method, bt_dataset_use use,
                                 baton_error *err)
{
    *out = NULL;
    if (method < 0)
        return bt_fail_input(err, "%s: has no loss, so it cannot be trained or evaluated",
                             model->source);
    bt_dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset)
        return bt_fail_memory(err);
    bt_loader *loader = &dataset->loaded;
    baton_data_options_init(&loader->options, sizeof loader->options);
    bt_options_copy(&loader->options, options);
    loader->held_out = use.held_out && *use.held_out ? use.held_out : NULL;
    loader->copies = use.copies;
    loader->held_out_copies = use.held_out_copies;
    loader->as_version_0_1 = use.as_version_0_1;
    loader->model = model;
    loader->method = &model->methods[method];
    baton_status status = load(loader, err);
    if (status == BATON_OK)
        *out = dataset;
    else
        bt_dataset_free(dataset);
    return status;
}

void bt_dataset_free(bt_dataset *dataset)
{
    if (!dataset)
        return;
    bt_loader *loader = &dataset->loaded;
    for (int i = 0; i < loader->mapping_count; i++)
        bt_file_unmap(&loader->mappings[i]);
    bt_buffer_free(&loader->summary);
    bt_buffer_free(&loader->warning);
    bt_arena_free(&loader->arena);
    free(dataset);
}

int64_t bt_dataset_size(const bt_dataset *dataset)
{
    return dataset->loaded.sample_count;
}

int bt_dataset_longest(const bt_dataset *dataset)
{
    return dataset->loaded.model->sequence_length ? dataset->loaded.longest : 0;
}

bool bt_dataset_is_language(const bt_dataset *dataset)
{
    return dataset->loaded.language.ids >= 0;
}

bool bt_dataset_has_pairs(const bt_dataset *dataset)
{
    return dataset->loaded.options.pairs;
}

int64_t bt_dataset_truncated(const bt_dataset *dataset)
{
    return dataset->loaded.truncated;
}

const bt_language *bt_dataset_language(const bt_dataset *dataset)
{
    return &dataset->loaded.language;
}

int bt_dataset_stream_input(const bt_dataset *dataset)
{
    for (int i = 0; i < dataset->loaded.part_count; i++)
        if (!dataset->loaded.parts[i].is_stream)
            return -1;
    return dataset->loaded.language.ids;
}

bool bt_dataset_is_tokenized(const bt_dataset *dataset)
{
    return dataset->loaded.is_tokenized;
}

uint64_t bt_dataset_fingerprint(const bt_dataset *dataset)
{
    return dataset->loaded.fingerprint;
}

const char *bt_dataset_columns(const bt_dataset *dataset)
{
    return dataset->loaded.columns;
}

const char *bt_dataset_summary(const bt_dataset *dataset)
{
    return dataset->loaded.summary.data;
}

const char *bt_dataset_warning(const bt_dataset *dataset)
{
    return dataset->loaded.warning.data;
}

void bt_dataset_append(const bt_dataset *dataset, int64_t index, bt_samples *samples)
{
    const bt_part *part = dataset->loaded.parts;
    for (int count = dataset->loaded.part_count; count > 1; count -= count / 2)
        part += part[count / 2].first <= index ? count / 2 : 0;
    int positions = part->read(part->state, index - part->first, samples);
    samples->offsets[samples->count + 1] = samples->offsets[samples->count] + positions;
    samples->count++;
}

void bt_dataset_release(const bt_dataset *dataset)
{
    const bt_loader *loader = &dataset->loaded;
    for (int i = 0; i < loader->mapping_count; i++)
        bt_release_pages(loader->mappings[i].data, loader->mappings[i].size);
}
