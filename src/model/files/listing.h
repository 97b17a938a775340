/* Which files loading a model reads, so that they can be copied. Each call adds none if `path` is
 * not of its kind. A file that is faulty is listed as far as it can be: loading says what is wrong.
 */
#ifndef BT_MODEL_FILES_LISTING_H
#define BT_MODEL_FILES_LISTING_H

#include "base/file_list.h"

void bt_list_model(bt_file_list *out, const char *path);
void bt_list_model_without_weights(bt_file_list *out, const char *path);
/* A file, an index of shards, or a folder with either. */
void bt_list_weights(bt_file_list *out, const char *path);
void bt_list_adapter(bt_file_list *out, const char *path);
/* A tokenizer.json or its folder. */
void bt_list_tokenizer(bt_file_list *out, const char *path);

#endif
