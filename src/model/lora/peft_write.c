/* Writing a PEFT folder. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "hub/name.h"
#include "model/lora/peft.h"
#include "model/lora/targets.h"
#include "model/weights/write.h"

static json_t *describe_rows(const json_t *rows)
{
    bt_buffer text = {0};
    for (size_t i = 0; i < json_array_size(rows); i++)
        bt_buffer_printf(&text, "%s%" PRId64, i ? "," : "", bt_row_at(rows, i));
    json_t *string = text.failed ? NULL : json_string(text.data);
    bt_buffer_free(&text);
    return string;
}

static baton_status write_weights(const baton_model *model, bt_lora_matrices *list,
                                  const char *path, bt_param_source *source, void *context,
                                  baton_error *err)
{
    bt_arena *arena = &list->arena;
    bt_saved_param *saved =
        BT_NEW(arena, bt_saved_param, 3 * (size_t)list->count + (size_t)model->param_count);
    json_t *metadata = json_object();
    int count = 0;
    for (int i = 0; i < list->count && saved; i++) {
        const bt_lora_matrix *p = &list->items[i];
        if (p->repeats || bt_is_saved_whole(model->adapter_config, p->module))
            continue;
        /* A base weight that came with the adapter stays with it. */
        const char *base = bt_peft_base_key(arena, p);
        if (base && model->adapter_file && bt_safetensors_find(model->adapter_file, base))
            saved[count++] = (bt_saved_param){base, .param = p->weight};
        if (!p->rank || !bt_ends_with(model->params[p->a].name, BT_LORA_A))
            continue;
        saved[count++] = (bt_saved_param){bt_peft_key(arena, p, 'A'), p->a, p->rows, p->in};
        saved[count++] = (bt_saved_param){bt_peft_key(arena, p, 'B'), .param = p->b};
        if (p->rows)
            arena->failed |=
                json_object_set_new(metadata, BT_PEFT_ROWS_KEY, describe_rows(p->rows));
    }
    for (int p = 0; p < model->param_count && saved; p++)
        if (bt_is_saved_whole(model->adapter_config, model->params[p].name))
            saved[count++] =
                (bt_saved_param){bt_peft_saved_key(arena, &model->params[p]), .param = p};
    baton_status status =
        arena->failed ? bt_fail_memory(err)
                      : bt_save_params(model, path, saved, count, metadata, source, context, err);
    json_decref(metadata);
    return status;
}

static baton_status write_config(const baton_model *model, const char *path, baton_error *err)
{
    char base[PATH_MAX];
    json_t *config = json_copy(model->adapter_config);
    const char *source = realpath(model->source, base) ? base : model->source;
    source += bt_copy_prefix(source);
    bt_hub_name name;
    bool is_of_hub = bt_hub_name_of_snapshot(&name, source);
    /* JSON has no spelling for a path that is not UTF-8. */
    json_t *base_name = json_string(is_of_hub ? name.repository : source);
    json_t *facts =
        json_pack("{s:s?, s:o?, s:s?, s:b}", "task_type", model->architecture ? "CAUSAL_LM" : NULL,
                  "base_model_name_or_path", base_name, "revision",
                  is_of_hub ? name.revision : NULL, "inference_mode", true);
    baton_status status = json_object_update_new(config, facts) == 0
                              ? bt_json_save(path, config, 1, err)
                              : bt_fail_memory(err);
    json_decref(config);
    return status;
}

baton_status bt_adapter_save(const baton_model *model, const char *folder, bt_param_source *source,
                             void *context, baton_error *err)
{
    char path[PATH_MAX];
    bt_lora_matrices list;
    baton_status status = bt_lora_matrices_list(&list, model, err);
    if (status == BATON_OK)
        status = write_weights(model, &list, bt_path_join(path, folder, BT_ADAPTER_WEIGHTS_FILE),
                               source, context, err);
    if (status == BATON_OK)
        status = write_config(model, bt_path_join(path, folder, BT_ADAPTER_CONFIG_FILE), err);
    bt_arena_free(&list.arena);
    return status;
}
