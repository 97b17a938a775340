/* The files that lie beside a model's weights: its tokenizer's, and the settings of generation. */
#ifndef BT_MODEL_FILES_COMPANIONS_H
#define BT_MODEL_FILES_COMPANIONS_H

#include "base/file_list.h"
#include "model/model.h"

#define BT_TOKENIZER_FILE "tokenizer.json"
#define BT_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define BT_CHAT_TEMPLATE_FILE "chat_template.jinja"
#define BT_TOOL_TEMPLATE_FILE "additional_chat_templates/tool_use.jinja"
#define BT_GENERATION_CONFIG_FILE "generation_config.json"

/* The name of a file which shows that the folder has a tokenizer, in whatever format; or NULL. */
const char *bt_find_tokenizer_file(const char *folder);

/* Adds those that the folder has. */
void bt_list_companions(bt_file_list *out, const char *folder);

/* Gives `folder` the tokenizer's files that `from` has, with `file` as its tokenizer.json, and
 * removes those of another tokenizer. Either may be NULL, for none. */
baton_status bt_copy_tokenizer(const char *folder, const char *from, const char *file,
                               baton_error *err);

/* The same for the model's own, if it has one. An adapter does without that of its base. */
baton_status bt_copy_own_tokenizer(const baton_model *model, const char *folder, baton_error *err);

baton_status bt_copy_generation_config(const baton_model *model, const char *folder,
                                       baton_error *err);

#endif
