/* From a path and options to a model: find the document, build its graph, adapt it, and attach the
 * weights. */
#include <float.h>
#include <libgen.h>

#include "base/common.h"
#include "base/text.h"
#include "layers/setup.h"
#include "model/architectures/architecture.h"
#include "model/files/companions.h"
#include "model/files/load.h"
#include "model/graph/graph.h"
#include "model/lora/adapter.h"
#include "model/weights/frozen.h"
#include "model/weights/locate.h"

typedef struct {
    baton_model_options options;
    json_t *document;
    char path[PATH_MAX];    /* of the document */
    char source[PATH_MAX];  /* as in the model */
    char weights[PATH_MAX]; /* a file or a shard index; empty for none */
    char folder[PATH_MAX];  /* that stands for the model; empty for none */
    const char *prefix;
    bool weights_are_exact, is_resized, is_untied, is_text_part;
    bt_described_model described;
    bt_adapter adapter;
} loader;

static const baton_model_options defaults = {.size = sizeof defaults};

void baton_model_options_init(baton_model_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

static baton_status read_options(baton_model_options *out, const baton_model_options *given,
                                 baton_error *err)
{
    *out = defaults;
    if (given)
        bt_options_copy(out, given);
    if (out->sequence_length < 0 || out->sequence_length > BT_MAX_SEQUENCE_LENGTH)
        return bt_fail_input(err, "the sequence length must be from 1 to %d, not %d",
                             BT_MAX_SEQUENCE_LENGTH, out->sequence_length);
    if (!(out->lora_ridge >= 0 && out->lora_ridge <= FLT_MAX))
        return bt_fail_input(err, "the LoRA ridge must be 0 or more, not %g", out->lora_ridge);
    return BATON_OK;
}

static bool is_config(const json_t *document)
{
    return !json_object_get(document, "format") && !json_object_get(document, "layers");
}

/* Edits the model's graph, or a copy of it. */
static baton_status set_sequence_length(json_t *graph, const baton_model *model, int length,
                                        baton_error *err)
{
    if (!model->sequence_length)
        return bt_fail_input(err, "%s: has no ragged input that a sequence length could apply to",
                             model->source);
    for (int i = 0; i < model->input_count; i++) {
        json_t *input = json_array_get(json_object_get(graph, "inputs"), (size_t)i);
        if (model->inputs[i].shape.ragged &&
            json_array_set_new(json_object_get(input, "shape"), 0, json_integer(length)) != 0)
            return bt_fail_memory(err);
    }
    return BATON_OK;
}

baton_status bt_model_shorten(baton_model **out, const baton_model *model, int sequence_length,
                              baton_error *err)
{
    json_t *graph = json_deep_copy(model->graph);
    baton_status status = set_sequence_length(graph, model, sequence_length, err);
    *out = NULL;
    if (status == BATON_OK)
        status = bt_graph_build(out, graph, model->source, err);
    json_decref(graph);
    if (status != BATON_OK)
        return status;

    baton_model *copy = *out;
    for (int p = 0; p < copy->param_count; p++)
        if (!bt_shape_equal(&copy->params[p].shape, &model->params[p].shape)) {
            baton_model_free(copy);
            *out = NULL;
            return bt_fail_input(err, "%s: the shape of '%s' depends on the sequence length",
                                 model->source, model->params[p].name);
        }
    copy->params = model->params;
    bt_model_mark_quantized(copy);
    copy->tokenizer_folder = model->tokenizer_folder;
    copy->warning = model->warning;
    copy->document = json_incref(model->document);
    copy->architecture = model->architecture;
    copy->position_limit = model->position_limit;
    copy->precision = model->precision;
    copy->frozen_weights = model->frozen_weights;
    copy->is_adapted = model->is_adapted;
    copy->adapter_config = json_incref(model->adapter_config);
    copy->adapter_file = model->adapter_file;
    return BATON_OK;
}

static baton_status build_base(baton_model **model, loader *l, baton_error *err)
{
    int length = l->options.sequence_length;
    baton_status status = BATON_OK;
    if (is_config(l->document))
        status = bt_architecture_describe(&l->described, l->document, l->path, length, err);
    else if (!(l->described.graph = json_deep_copy(l->document)))
        status = bt_fail_memory(err);
    if (status == BATON_OK)
        status = bt_graph_build(model, l->described.graph, l->path, err);
    if (status != BATON_OK || !length || length == (*model)->sequence_length)
        return status;
    status = set_sequence_length((*model)->graph, *model, length, err);
    return status == BATON_OK ? bt_graph_rebuild(model, err) : status;
}

/* An adapter may change its base's config. Where tokens were added before LoRA training, PEFT saves
 * the larger embedding with it, and an embedding or head that trains in full is tied no more. */
static baton_status follow_adapter(baton_model **model, loader *l, baton_error *err)
{
    const bt_architecture *architecture = l->described.architecture;
    if (!architecture)
        return BATON_OK;
    int64_t rows = bt_adapter_table_rows(&l->adapter, architecture->embedding);
    l->is_resized = rows && rows != (*model)->inputs[0].index_limit;
    l->is_untied = bt_model_has_tied_head(*model) && bt_adapter_unties(&l->adapter, architecture);
    if (!l->is_resized && !l->is_untied)
        return BATON_OK;
    if ((l->is_resized &&
         json_object_set_new(l->document, "vocab_size", json_integer(rows)) != 0) ||
        (l->is_untied &&
         json_object_set_new(l->document, "tie_word_embeddings", json_false()) != 0))
        return bt_fail_memory(err);
    baton_model_free(*model);
    json_decref(l->described.graph);
    *model = NULL;
    return build_base(model, l, err);
}

static baton_status add_adapter(baton_model **model, loader *l, baton_error *err)
{
    baton_status status = l->options.adapter ? bt_adapter_open(&l->adapter, l->options.adapter, err)
                                             : bt_adapter_create(&l->adapter, l->options.lora, err);
    if (status == BATON_OK)
        status = follow_adapter(model, l, err);
    if (status == BATON_OK && l->options.adapter && l->options.lora)
        status = bt_adapter_continue(&l->adapter, l->options.lora, err);
    if (status == BATON_OK)
        status = bt_adapter_apply(&l->adapter, *model, l->described.architecture, err);
    return status == BATON_OK ? bt_graph_rebuild(model, err) : status;
}

static baton_status add_ridge(baton_model **model, double strength, baton_error *err)
{
    baton_status status = bt_lora_add_ridge(*model, strength, err);
    return status == BATON_OK ? bt_graph_rebuild(model, err) : status;
}

static baton_status freeze(baton_model **model, const char *names, baton_error *err)
{
    json_t *graph = (*model)->graph;
    if (!json_is_array(json_object_get(graph, "freeze")))
        json_object_set_new(graph, "freeze", json_array());
    if (!bt_json_append_list(json_object_get(graph, "freeze"), names))
        return bt_fail_memory(err);
    return bt_graph_rebuild(model, err);
}

static baton_status set_precision(baton_model *model, const char *name, baton_error *err)
{
    int precision = BT_PRECISION_FLOAT32;
    baton_status status = bt_choose(&precision, name, bt_precision_names, "precision", err);
    model->precision = (bt_precision)precision;
    return status;
}

static void mark_resized(baton_model *model)
{
    for (int p = 0; p < model->param_count; p++)
        model->params[p].is_resized =
            strcmp(model->params[p].name, model->architecture->embedding) == 0 ||
            strcmp(model->params[p].name, BT_HEAD_WEIGHT) == 0;
}

/* An adapter's tokenizer is the one that it was trained with. A graph has a tokenizer only in a
 * folder that a run saved: a tokenizer.json that merely lies beside it may be any model's. */
static const char *find_tokenizer_folder(const loader *l)
{
    char path[PATH_MAX];
    const char *adapter = l->options.adapter;
    if (adapter && bt_path_exists(bt_path_join(path, adapter, BT_TOKENIZER_FILE)))
        return adapter;
    if (!l->folder[0])
        return NULL;
    return l->described.architecture ||
                   bt_path_exists(bt_path_join(path, l->folder, BT_TOKENIZER_CONFIG_FILE))
               ? l->folder
               : NULL;
}

static baton_status survey_folders(baton_model *model, const loader *l, baton_error *err)
{
    const char *folder = find_tokenizer_folder(l), *adapter = l->options.adapter;
    if (folder)
        model->tokenizer_folder = bt_arena_strdup(&model->arena, folder);
    if (adapter && folder != adapter && bt_find_tokenizer_file(adapter))
        bt_model_warn(model, "%s has %s but no " BT_TOKENIZER_FILE ", so its tokenizer is not used",
                      adapter, bt_find_tokenizer_file(adapter));
    if (l->is_text_part)
        bt_model_warn(
            model,
            "%s: only the text part is used; a saved model is a %s, and an adapter is for one",
            l->path, model->architecture->class_name);
    if (l->described.warning)
        bt_model_warn(model, "%s: %s", l->path, l->described.warning);
    if (l->folder[0] && model->architecture)
        bt_warn_of_unused_files(model, l->folder, !l->options.weights);
    return model->arena.failed ? bt_fail_memory(err) : BATON_OK;
}

static baton_status attach_origin(baton_model *model, loader *l, baton_error *err)
{
    json_object_del(model->graph, "weights");
    model->document = json_incref(l->document);
    model->architecture = l->described.architecture;
    model->position_limit = l->described.position_limit;
    model->source = bt_arena_strdup(&model->arena, l->source);
    baton_status status = model->source ? BATON_OK : bt_fail_memory(err);
    if (l->is_resized)
        mark_resized(model);
    if (l->is_untied)
        model->params[bt_names_find(&model->param_names, BT_HEAD_WEIGHT)].copy_of =
            model->architecture->embedding;
    if (status == BATON_OK && l->weights[0])
        status = bt_weights_attach(model, l->weights, l->prefix, l->weights_are_exact, err);
    if (status == BATON_OK && l->adapter.config)
        status = bt_adapter_attach(model, &l->adapter, err);
    return status == BATON_OK ? survey_folders(model, l, err) : status;
}

/* Builds the model if `status` is BATON_OK, and releases the loader in any case. */
static baton_status finish(baton_model **out, loader *l, baton_status status, baton_error *err)
{
    *out = NULL;
    if (status == BATON_OK)
        status = build_base(out, l, err);
    if (status == BATON_OK && (l->options.adapter || l->options.lora))
        status = add_adapter(out, l, err);
    if (status == BATON_OK && l->options.lora_ridge > 0)
        status = add_ridge(out, l->options.lora_ridge, err);
    if (status == BATON_OK && l->options.freeze)
        status = freeze(out, l->options.freeze, err);
    if (status == BATON_OK && l->options.precision)
        status = set_precision(*out, l->options.precision, err);
    if (status == BATON_OK)
        status = attach_origin(*out, l, err);
    if (status == BATON_OK)
        status = bt_model_choose_forms(*out, l->options.frozen_weights, err);
    if (status != BATON_OK) {
        baton_model_free(*out);
        *out = NULL;
    }
    bt_adapter_free(&l->adapter);
    json_decref(l->described.graph);
    json_decref(l->document);
    return status;
}

static baton_status choose_given_weights(loader *l, baton_error *err)
{
    const char *given = l->options.weights;
    if (!given[0])
        return bt_fail_input(err, "the path of the weights is empty");
    if (!bt_is_folder(given)) {
        bt_format(l->weights, sizeof l->weights, "%s", given);
        return BATON_OK;
    }
    baton_status status = bt_weights_locate(l->weights, given, err);
    if (status == BATON_OK && !l->weights[0])
        return bt_fail_input(err, "%s: has no " BT_WEIGHTS_FILE, given);
    return status;
}

baton_status bt_model_from_json(baton_model **out, const json_t *document, const char *source,
                                const char *prefix, const baton_model_options *options,
                                baton_error *err)
{
    loader l = {.document = json_deep_copy(document), .prefix = prefix ? prefix : ""};
    bt_format(l.path, sizeof l.path, "%s", source);
    bt_format(l.source, sizeof l.source, "%s", source);
    baton_status status = l.document ? read_options(&l.options, options, err) : bt_fail_memory(err);
    if (status == BATON_OK && l.options.weights)
        status = choose_given_weights(&l, err);
    return finish(out, &l, status, err);
}

static baton_status find_document(char out[PATH_MAX], const char *path, baton_error *err)
{
    char other[PATH_MAX];
    if (!bt_is_folder(path)) {
        bt_format(out, PATH_MAX, "%s", path);
        if (bt_ends_with(path, ".safetensors"))
            return bt_fail_input(err,
                                 "%s: holds only weights; give the model's folder or graph "
                                 "file, and this file as `weights`",
                                 path);
        if (!bt_path_exists(path) && !bt_ends_with(path, ".json"))
            return bt_fail_input(err, "%s: there is no such folder or file", path);
        return BATON_OK;
    }
    if (bt_path_exists(bt_path_join(out, path, BT_CONFIG_FILE)) ||
        bt_path_exists(bt_path_join(out, path, BT_GRAPH_FILE)))
        return BATON_OK;
    if (bt_path_exists(bt_path_join(other, path, BT_ADAPTER_CONFIG_FILE)))
        return bt_fail_input(
            err, "%s: is an adapter; give it as `adapter`, and its base as the model", path);
    if (bt_is_folder(bt_path_join(other, path, "model")))
        return bt_fail_input(err, "%s: is not a model; did you mean %s?", path, other);
    return bt_fail_input(err, "%s: has neither " BT_CONFIG_FILE " nor " BT_GRAPH_FILE, path);
}

static bool is_named(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, name) == 0;
}

/* A config.json stands for its folder. A graph names its weights itself, and a config may. */
static baton_status find_own_files(loader *l, baton_error *err)
{
    char copy[PATH_MAX];
    bt_format(copy, sizeof copy, "%s", l->path);
    bool is_folder = is_config(l->document) && is_named(l->path, BT_CONFIG_FILE);
    const char *folder = dirname(copy);
    const char *named =
        json_string_value(json_object_get(l->document, is_folder ? BT_WEIGHTS_KEY : "weights"));
    bt_format(l->source, sizeof l->source, "%s", is_folder ? folder : l->path);
    if (is_folder || (!is_config(l->document) && is_named(l->path, BT_GRAPH_FILE)))
        bt_format(l->folder, sizeof l->folder, "%s", folder);
    if (l->options.weights)
        return choose_given_weights(l, err);
    if (is_folder && !named)
        return bt_weights_locate(l->weights, folder, err);
    if (named && named[0] == '/')
        bt_format(l->weights, sizeof l->weights, "%.*s%s", (int)bt_copy_prefix(l->path), l->path,
                  named);
    else if (named)
        bt_path_join(l->weights, folder, named);
    return BATON_OK;
}

static baton_status take_text_part(loader *l, baton_error *err)
{
    json_t *whole = l->document;
    l->document = bt_text_part_config(whole);
    l->prefix = BT_TEXT_PART_PREFIX;
    l->is_text_part = true;
    json_decref(whole);
    return l->document ? BATON_OK : bt_fail_memory(err);
}

baton_status baton_model_load(baton_model **out, const char *path,
                              const baton_model_options *options, baton_error *err)
{
    loader l = {.prefix = "", .weights_are_exact = true};
    baton_status status = path && path[0] ? read_options(&l.options, options, err)
                                          : bt_fail_input(err, "no model was named");
    if (status == BATON_OK)
        status = find_document(l.path, path, err);
    if (status == BATON_OK)
        status = bt_json_load(&l.document, l.path, BT_GRAPH_MAX_BYTES, err);
    if (status == BATON_OK)
        status = find_own_files(&l, err);
    if (status == BATON_OK && bt_has_text_part(l.document))
        status = take_text_part(&l, err);
    return finish(out, &l, status, err);
}
