/* Lists of files. */
#ifndef BT_BASE_FILE_LIST_H
#define BT_BASE_FILE_LIST_H

#include "base/memory.h"

typedef struct {
    const char *path;
    /* Of a data set's file: the model's input that it was named for, or NULL, and whether a folder
     * or a pattern took it in. */
    const char *input;
    bool matched;
} bt_listed_file;

/* Starts with only the arena set. If memory runs out, the arena says so. */
typedef struct {
    bt_arena *arena;
    bt_listed_file *items;
    int count;
} bt_file_list;

/* Copies the path. NULL if memory ran out. */
bt_listed_file *bt_file_list_add(bt_file_list *list, const char *path);

/* These add it only if there is such a regular file. */
void bt_file_list_add_file(bt_file_list *list, const char *path);
void bt_file_list_offer(bt_file_list *list, const char *folder, const char *name);

/* Adds the regular file at `path`, or all those below it in the order of their names' bytes. Links
 * to folders are followed only at `path` itself. */
void bt_file_list_add_tree(bt_file_list *list, const char *path);

#endif
