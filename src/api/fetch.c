/* Which of a repository's files a model or an adapter needs, and fetching them as a team. */
#include "api/fetch.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/scan.h"
#include "hub/repository.h"
#include "model/architectures/architecture.h"
#include "model/files/listing.h"
#include "model/graph/graph.h"
#include "model/lora/adapter.h"
#include "model/weights/read.h"
#include "runtime/saving/inputs.h"

typedef struct {
    const char *config_file;
    baton_status (*fetch_rest)(bt_repository *repository, baton_error *err);
    const char *other_config_file, *mistake; /* of the other kind */
    bt_file_lister *list, *list_without_weights;
} repository_kind;

static baton_status load_json(json_t **out, bt_repository *repository, const char *file,
                              baton_error *err)
{
    char path[PATH_MAX];
    return bt_json_load(out, bt_path_join(path, repository->snapshot, file), BT_GRAPH_MAX_BYTES,
                        err);
}

/* With those that only transformers reads, so that a saved model is whole. */
static baton_status fetch_companions(bt_repository *repository, baton_error *err)
{
    static const char *const files[] = {
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "chat_template.jinja",
        "chat_template.json",
        "tokenizer.model",
        "vocab.json",
        "merges.txt",
        "additional_chat_templates/tool_use.jinja",
    };
    baton_status status = BATON_OK;
    bool found;
    for (int i = 0; i < BT_COUNT(files) && status == BATON_OK; i++)
        status = bt_repository_fetch(&found, repository, files[i], err);
    return status;
}

static baton_status fetch_shards(bt_repository *repository, const char *index_file,
                                 baton_error *err)
{
    json_t *index, *shard;
    const char *tensor;
    baton_status status = load_json(&index, repository, index_file, err);
    json_object_foreach(json_object_get(index, "weight_map"), tensor, shard)
    {
        if (status == BATON_OK && json_is_string(shard))
            status = bt_repository_fetch(NULL, repository, json_string_value(shard), err);
    }
    json_decref(index);
    return status;
}

static baton_status refuse_weights(bt_repository *repository, const char *wanted,
                                   const char *pickle, baton_error *err)
{
    char index[NAME_MAX + 1];
    bt_format(index, sizeof index, "%s.index.json", pickle);
    if (!bt_repository_has(repository, pickle) && !bt_repository_has(repository, index))
        return bt_repository_fail_missing(repository, wanted, err);
    return bt_fail_input(err, "its weights are a PyTorch pickle, and baton reads only safetensors; "
                              "load it in Python and call save_pretrained");
}

/* `named` is the config's own name for the file or index, or NULL. */
static baton_status fetch_weights(bt_repository *repository, const char *named, baton_error *err)
{
    bool found;
    const char *file = named ? named : BT_WEIGHTS_FILE;
    baton_status status = bt_repository_fetch(&found, repository, file, err);
    if (status == BATON_OK && !found && !named)
        status = bt_repository_fetch(&found, repository, file = BT_WEIGHTS_FILE ".index.json", err);
    if (status != BATON_OK)
        return status;
    if (!found)
        return refuse_weights(repository, named ? named : BT_WEIGHTS_FILE, "pytorch_model.bin",
                              err);
    return bt_ends_with(file, ".json") ? fetch_shards(repository, file, err) : BATON_OK;
}

/* What cannot be trained is refused before its gigabytes are downloaded. The weights come last, so
 * a snapshot that has them is whole. */
static baton_status fetch_model(bt_repository *repository, baton_error *err)
{
    json_t *config = NULL;
    bt_described_model described = {0};
    baton_status status = load_json(&config, repository, BT_CONFIG_FILE, err);
    json_t *trained = bt_has_text_part(config) ? bt_text_part_config(config) : json_incref(config);
    if (status == BATON_OK)
        status = trained ? bt_architecture_describe(&described, trained, BT_CONFIG_FILE, 0, err)
                         : bt_fail_memory(err);
    json_decref(trained);
    if (status == BATON_OK)
        status = fetch_companions(repository, err);
    if (status == BATON_OK && !repository->options.skip_weights)
        status = fetch_weights(
            repository, json_string_value(json_object_get(config, "transformers_weights")), err);
    json_decref(described.graph);
    json_decref(config);
    return status;
}

static baton_status fetch_adapter(bt_repository *repository, baton_error *err)
{
    bool found = false;
    baton_status status = fetch_companions(repository, err);
    if (status == BATON_OK)
        status = bt_repository_fetch(&found, repository, BT_ADAPTER_WEIGHTS_FILE, err);
    return status != BATON_OK || found
               ? status
               : refuse_weights(repository, BT_ADAPTER_WEIGHTS_FILE, "adapter_model.bin", err);
}

static baton_status download_alone(char **out, const bt_hub_name *name, const repository_kind *kind,
                                   const baton_hub_options *options, baton_error *err)
{
    bt_repository repository;
    baton_status status = bt_repository_open(&repository, name, kind->config_file, options, err);
    if (repository.lacks_first_file && bt_repository_has(&repository, kind->other_config_file))
        status = bt_fail_input(err, "%s", bt_with_options(kind->mistake).text);
    if (status == BATON_OK)
        status = kind->fetch_rest(&repository, err);
    return bt_repository_close(out, &repository, status, err);
}

/* Rank 0 goes first, and then the rest of its host. So a shared cache is filled by one rank, and a
 * branch that moves cannot split the team. Other hosts get no folder. */
static baton_status download(char **out, baton_team *team, const bt_hub_name *name,
                             const repository_kind *kind, const baton_hub_options *options,
                             baton_error *err)
{
    bt_hub_name found = *name;
    baton_status status =
        team->rank == 0 ? download_alone(out, name, kind, options, err) : BATON_OK;
    if (team->rank == 0 && status == BATON_OK)
        bt_hub_name_of_snapshot(&found, *out);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, &found, sizeof found, 0, err);
    if (status != BATON_OK)
        return status;
    if (team->rank > 0 && team->members[team->rank].host == 0)
        status = download_alone(out, &found, kind, options, err);
    return baton_team_agree(team, status, err);
}

/* What any host has under that name is not taken for a name on the hub. */
static baton_status fetch_as_team(char **out, baton_team *team, const char *given,
                                  const repository_kind *kind, const baton_hub_options *options,
                                  baton_error *err)
{
    struct {
        bool is_meant;
        bt_hub_name name;
    } hub = {0};
    char *snapshot = NULL;
    bt_arena arena = {0};
    bt_file_lister *list = options->skip_weights ? kind->list_without_weights : kind->list;
    bt_input input = {kind->config_file,
                      given,
                      {options->run, options->resumes},
                      given,
                      .files = {.arena = &arena}};
    if (given[0])
        list(&input.files, given);
    baton_status status = bt_input_share(&input, team, err);
    hub.is_meant = team->rank == 0 && !input.is_found && bt_hub_name_is_meant(&hub.name, given);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, &hub, sizeof hub, 0, err);
    if (status == BATON_OK && hub.is_meant)
        status = download(&snapshot, team, &hub.name, kind, options, err);
    if (status == BATON_OK && snapshot)
        list(&input.files, input.path = snapshot);
    if (status == BATON_OK && hub.is_meant)
        status = bt_input_share(&input, team, err);
    if (status == BATON_OK && !(*out = strdup(input.path)))
        status = bt_fail_memory(err);
    free(snapshot);
    bt_arena_free(&arena);
    return baton_team_agree(team, status, err);
}

static baton_status fetch(char **out, baton_team *team, const char *given,
                          const repository_kind *kind, const baton_hub_options *options,
                          baton_error *err)
{
    bt_hub_name name;
    baton_hub_options own;
    baton_hub_options_init(&own, sizeof own);
    if (options)
        bt_options_copy(&own, options);
    *out = NULL;
    given = given ? given : "";
    baton_status status = BATON_OK;
    if (team)
        status = fetch_as_team(out, team, given, kind, &own, err);
    else if (bt_hub_name_is_meant(&name, given))
        status = download_alone(out, &name, kind, &own, err);
    else if (!(*out = strdup(given)))
        status = bt_fail_memory(err);
    if (status != BATON_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

baton_status baton_model_fetch(char **out, baton_team *team, const char *model,
                               const baton_hub_options *options, baton_error *err)
{
    static const repository_kind kind = {
        BT_CONFIG_FILE,         fetch_model,
        BT_ADAPTER_CONFIG_FILE, "is an adapter; give it as `adapter`",
        bt_list_model,          bt_list_model_without_weights};
    return fetch(out, team, model, &kind, options, err);
}

baton_status baton_adapter_fetch(char **out, baton_team *team, const char *adapter,
                                 const baton_hub_options *options, baton_error *err)
{
    static const repository_kind kind = {BT_ADAPTER_CONFIG_FILE, fetch_adapter,
                                         BT_CONFIG_FILE,         "is a whole model, not an adapter",
                                         bt_list_adapter,        bt_list_adapter};
    return fetch(out, team, adapter, &kind, options, err);
}

baton_status bt_adapter_base(char **out, const char *folder, bool must_be_here, baton_error *err)
{
    char path[PATH_MAX];
    json_t *config;
    bt_hub_name name;
    *out = NULL;
    bt_path_join(path, folder, BT_ADAPTER_CONFIG_FILE);
    bt_json_reader reader = {path, err, bt_json_load(&config, path, BT_GRAPH_MAX_BYTES, err)};
    bt_json root = bt_json_root(&reader, config);
    bt_json place = bt_json_get(root, "base_model_name_or_path");
    const char *base = bt_json_string(place, "");
    const char *revision = bt_json_string(bt_json_get(root, "revision"), "");
    bool is_name = bt_hub_name_is_meant(&name, base);
    /* A snapshot in the cache of another machine. */
    if (!is_name && !bt_path_exists(base) && bt_hub_name_of_snapshot(&name, base)) {
        is_name = true;
        base = name.repository;
        revision = name.revision;
    }
    if (must_be_here && !is_name && !bt_path_exists(base))
        bt_json_fail(
            place, "'%.400s' is no folder here and no name on the hub; name the base model", base);
    bt_buffer text = {0};
    bt_buffer_puts(&text, base);
    if (is_name && revision[0])
        bt_buffer_printf(&text, "@%s", revision);
    baton_status status =
        reader.status == BATON_OK ? bt_buffer_take(&text, out, err) : reader.status;
    bt_buffer_free(&text);
    json_decref(config);
    return status;
}

baton_status baton_adapter_base(char **out, const char *folder, baton_error *err)
{
    return bt_adapter_base(out, folder, true, err);
}
