#include "model/files/companions.h"

#include <unistd.h>

enum { TELLING_FILES = 6 }; /* the first ones; the others may also belong to a model without one */

static const char *const tokenizer_files[] = {
    BT_TOKENIZER_FILE,
    "tokenizer.model",
    "tekken.json",
    "vocab.json",
    "vocab.txt",
    BT_TOKENIZER_CONFIG_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    BT_CHAT_TEMPLATE_FILE,
    BT_TOOL_TEMPLATE_FILE,
    "chat_template.json",
};

const char *bt_find_tokenizer_file(const char *folder)
{
    char path[PATH_MAX];
    for (int i = 0; i < TELLING_FILES; i++)
        if (bt_path_exists(bt_path_join(path, folder, tokenizer_files[i])))
            return tokenizer_files[i];
    return NULL;
}

void bt_list_companions(bt_file_list *out, const char *folder)
{
    for (int i = 0; i < BT_COUNT(tokenizer_files); i++)
        bt_file_list_offer(out, folder, tokenizer_files[i]);
    bt_file_list_offer(out, folder, BT_GENERATION_CONFIG_FILE);
}

/* A file that cannot be read is left out, as it must not cost the weights. */
static baton_status copy_file(const char *to, const char *from, baton_error *err)
{
    bt_mapping file;
    if (bt_file_map(&file, from, NULL) != BATON_OK)
        return BATON_OK;
    baton_status status = bt_make_parent(to, err);
    if (status == BATON_OK)
        status = bt_file_write(to, file.data, file.size, err);
    bt_file_unmap(&file);
    return status;
}

baton_status bt_copy_tokenizer(const char *folder, const char *from, const char *file,
                               baton_error *err)
{
    baton_status status = BATON_OK;
    for (int i = 0; i < BT_COUNT(tokenizer_files) && status == BATON_OK; i++) {
        char joined[PATH_MAX], target[PATH_MAX];
        const char *source = i == 0 ? file
                             : from ? bt_path_join(joined, from, tokenizer_files[i])
                                    : NULL;
        bt_path_join(target, folder, tokenizer_files[i]);
        if (source && bt_path_exists(source))
            status = copy_file(target, source, err);
        else if (bt_path_exists(target) && unlink(target) != 0)
            status = bt_fail_errno(err, BATON_ESYSTEM, target, "remove");
    }
    return status;
}

baton_status bt_copy_own_tokenizer(const baton_model *model, const char *folder, baton_error *err)
{
    char file[PATH_MAX];
    const char *from = model->tokenizer_folder;
    if (!from || !bt_find_tokenizer_file(from) ||
        (model->is_adapted && strcmp(from, model->source) == 0))
        return BATON_OK;
    return bt_copy_tokenizer(folder, from, bt_path_join(file, from, BT_TOKENIZER_FILE), err);
}

baton_status bt_copy_generation_config(const baton_model *model, const char *folder,
                                       baton_error *err)
{
    char source[PATH_MAX], target[PATH_MAX];
    return copy_file(bt_path_join(target, folder, BT_GENERATION_CONFIG_FILE),
                     bt_path_join(source, model->source, BT_GENERATION_CONFIG_FILE), err);
}
