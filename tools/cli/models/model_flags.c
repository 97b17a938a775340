#include "models/model_flags.h"

#include <string.h>

#include "api/fetch.h"
#include "base/file.h"
#include "base/scan.h"
#include "model/files/listing.h"
#include "models/downloads.h"

#define FIELD(name) .offset = offsetof(cli_model_arguments, name)

const cli_flag cli_model_flags[] = {
    {"--model", "M", CLI_TEXT, FIELD(path),
     .help = "a Hugging Face name or folder, or a layer-graph file (default: the adapter's base)"},
    {"--weights", "FILE", CLI_TEXT, FIELD(options.weights),
     .help = "safetensors weights in place of the model's own"},
    {"--seq-len", "T", CLI_COUNT, FIELD(options.sequence_length),
     .help = "the most tokens in a sample (default: the model's limit, at most 1024)"},
    {"--adapter", "DIR", CLI_TEXT, FIELD(options.adapter),
     .help = "a PEFT LoRA adapter to apply: its folder or Hugging Face name"},
    {0},
};

const cli_flag cli_compute_flags[] = {
    {"--precision", "NAME", CLI_TEXT, FIELD(options.precision),
     .help = "float32 (default), or mixed: products take 16-bit operands"},
    {"--frozen-weights", "NAME", CLI_TEXT, FIELD(options.frozen_weights),
     .help = "weights that do not train: stored (default, as in the file), float32, int8 or int4"},
    {0},
};

const cli_flag cli_lora_flags[] = {
    {"--lora-rank", "R", CLI_COUNT, FIELD(lora.rank),
     .help = "freeze the model and train a new LoRA adapter of this rank"},
    {"--lora-targets", "A,B", CLI_TEXT, FIELD(lora.targets),
     .help = "endings of the module names to adapt, or all-linear (default: as in PEFT)"},
    {"--lora-alpha", "X", CLI_NUMBER, FIELD(lora.alpha),
     .help = "the residual is scaled by X / R (default: R)"},
    {"--lora-rslora", NULL, CLI_SWITCH, FIELD(lora.rslora), .help = "scale by X / sqrt(R) instead"},
    {"--lora-dropout", "P", CLI_NUMBER, FIELD(lora.dropout),
     .help = "dropout on the residual's input (default 0)"},
    {"--lora-rows", "LIST", CLI_TEXT, FIELD(lora.rows),
     .help = "adapt only these rows of a table, such as 3,7,20-29"},
    {"--lora-modules-to-save", "A,B", CLI_TEXT, FIELD(lora.modules_to_save),
     .help = "also train these modules in full, and save them with the adapter"},
    {"--lora-ridge", "X", CLI_NUMBER, FIELD(options.lora_ridge),
     .help = "add X times each residual's squared norm to the loss"},
    {"--freeze", "A,B", CLI_TEXT, FIELD(options.freeze),
     .help = "do not train parameters that have one of these in their names"},
    {0},
};

/* Takes over `found`, and points `field` at a copy in `room`. */
static void keep(const char **field, char room[PATH_MAX], char *found)
{
    if (found) {
        bt_format(room, PATH_MAX, "%s", found);
        *field = room;
    }
    baton_string_free(found);
}

/* Where the adapter knows the commit of the model that is named, that commit is meant. */
static baton_status find_base(cli_model_arguments *arguments, bool must_be_here, baton_error *err)
{
    const char *named = arguments->path;
    char *base;
    if (!arguments->options.adapter)
        return named ? BATON_OK : bt_fail_input(err, "--model is required");
    baton_status status =
        bt_adapter_base(&base, arguments->options.adapter, must_be_here, named ? NULL : err);
    if (!named || (base && bt_starts_with(base, named) && base[strlen(named)] == '@'))
        keep(&arguments->path, arguments->model_folder, base);
    else
        baton_string_free(base);
    return named ? BATON_OK : status;
}

baton_status cli_share_file(const char **path, char room[PATH_MAX], const char *role,
                            bt_file_lister *list, bt_input_run run, baton_team *team,
                            baton_error *err)
{
    bt_arena arena = {0};
    const char *shared = *path;
    baton_status status = bt_input_share_path(&shared, role, list, run, team, &arena, err);
    if (shared != *path) {
        bt_format(room, PATH_MAX, "%s", shared);
        *path = room;
    }
    bt_arena_free(&arena);
    return status;
}

baton_status cli_model_fetch(cli_model_arguments *arguments, baton_team *team, baton_error *err)
{
    cli_downloads downloads = {.is_first_rank = !team || baton_team_rank(team) == 0};
    baton_hub_options options = cli_show_downloads(&downloads);
    options.skip_weights = arguments->options.weights != NULL;
    options.run = arguments->run.folder;
    options.resumes = arguments->run.resumes;
    const char **adapter = &arguments->options.adapter;
    char *found;
    baton_status status =
        baton_adapter_fetch(&found, team, *adapter ? *adapter : "", &options, err);
    if (*adapter)
        keep(adapter, arguments->adapter_folder, found);
    else
        baton_string_free(found);
    if (status != BATON_OK)
        return status;
    bool is_named = arguments->path != NULL;
    status = find_base(arguments, !team, err);
    if (team)
        status = baton_team_agree(team, status, err);
    if (status != BATON_OK)
        return status;
    status = baton_model_fetch(&found, team, arguments->path, &options, err);
    keep(&arguments->path, arguments->model_folder, found);
    arguments->is_fetched = true;
    if (status == BATON_OK && team)
        status = cli_share_file(&arguments->options.weights, arguments->weights_file, "weights",
                                bt_list_weights, arguments->run, team, err);
    if (status != BATON_OK || !team)
        return status;
    /* No host has the adapter's base, and this says so. */
    if (!is_named && !bt_path_exists(arguments->path)) {
        status = baton_adapter_base(&found, *adapter, err);
        baton_string_free(found);
    }
    return baton_team_agree(team, status, err);
}

baton_status cli_model_load(baton_model **out, const cli_model_arguments *given, baton_error *err)
{
    cli_model_arguments fetched = *given, *arguments = &fetched;
    *out = NULL;
    baton_status status = given->is_fetched ? BATON_OK : cli_model_fetch(arguments, NULL, err);
    if (status != BATON_OK)
        return status;

    baton_model_options options = arguments->options;
    baton_lora_options lora = arguments->lora;
    options.size = sizeof options;
    lora.size = sizeof lora;

    if (lora.rank)
        options.lora = &lora;
    else if (lora.targets || lora.rows || lora.modules_to_save || lora.rslora || lora.alpha > 0 ||
             lora.dropout > 0)
        return bt_fail_input(err, "the other --lora flags need --lora-rank");
    return baton_model_load(out, arguments->path, &options, err);
}
