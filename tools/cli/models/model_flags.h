/* The flags that name a model, shared by every command that loads one. */
#ifndef CLI_MODELS_MODEL_FLAGS_H
#define CLI_MODELS_MODEL_FLAGS_H

#include <limits.h>

#include "baton/model.h"
#include "baton/team.h"
#include "cli.h"
#include "runtime/saving/inputs.h"

/* Starts zeroed. */
typedef struct {
    const char *path;
    baton_model_options options;
    baton_lora_options lora;
    bt_input_run run; /* for a training run */
    bool is_fetched;
    /* What names have turned into. */
    char model_folder[PATH_MAX], adapter_folder[PATH_MAX], weights_file[PATH_MAX];
} cli_model_arguments;

/* These groups fill one cli_model_arguments. */
extern const cli_flag cli_model_flags[];   /* --model, --weights, --seq-len, --adapter */
extern const cli_flag cli_compute_flags[]; /* for the commands that run the model */
extern const cli_flag cli_lora_flags[];    /* what trains: --lora-*, --freeze */

/* Collective. Where this host lacks `*path`, which may be NULL, gets a copy and names it in `room`.
 */
baton_status cli_share_file(const char **path, char room[PATH_MAX], const char *role,
                            bt_file_lister *list, bt_input_run run, baton_team *team,
                            baton_error *err);

/* Turns names on the hub into folders, and gives each host the files that it lacks. Collective,
 * unless `team` is NULL. */
baton_status cli_model_fetch(cli_model_arguments *arguments, baton_team *team, baton_error *err);

/* Fetches too, on its own, unless that is done. */
baton_status cli_model_load(baton_model **out, const cli_model_arguments *arguments,
                            baton_error *err);

#endif
