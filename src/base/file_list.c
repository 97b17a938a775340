#include "base/file_list.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

bt_listed_file *bt_file_list_add(bt_file_list *list, const char *path)
{
    const char *copy = bt_arena_strdup(list->arena, path);
    bt_listed_file *file = copy ? BT_PUSH(list->arena, list->items, list->count) : NULL;
    if (file)
        file->path = copy;
    return file;
}

void bt_file_list_add_file(bt_file_list *list, const char *path)
{
    if (bt_file_size(path) >= 0)
        bt_file_list_add(list, path);
}

void bt_file_list_offer(bt_file_list *list, const char *folder, const char *name)
{
    char path[PATH_MAX];
    bt_file_list_add_file(list, bt_path_join(path, folder, name));
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

void bt_file_list_add_tree(bt_file_list *list, const char *path)
{
    struct dirent **entries = NULL;
    bt_file_list_add_file(list, path);
    for (int count = scandir(path, &entries, NULL, by_name), i = 0; i < count; i++) {
        char inside[PATH_MAX];
        struct stat info;
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            lstat(bt_path_join(inside, path, name), &info) == 0 &&
            !(S_ISLNK(info.st_mode) && bt_is_folder(inside)))
            bt_file_list_add_tree(list, inside);
        free(entries[i]);
    }
    free(entries);
}
