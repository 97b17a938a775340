/* The description of an input's files that hosts pass around, and where a host keeps those files.
 * Nothing here is collective. */
#ifndef BT_RUNTIME_SAVING_INVENTORY_H
#define BT_RUNTIME_SAVING_INVENTORY_H

#include "base/buffer.h"
#include "base/file.h"
#include "base/file_list.h"

/* Paths are as on the host that had the originals. */
typedef struct {
    const char *path, *working_folder;
    bt_file_list files;
    int64_t *sizes;
    uint64_t version; /* changes when any of the files does */
    int64_t taken_at; /* seconds since 1970 */
} bt_inventory;

/* Borrows its arguments, and allocates in the list's arena. */
baton_status bt_inventory_take(bt_inventory *out, const char *path, const bt_file_list *files,
                               baton_error *err);

void bt_inventory_print(bt_buffer *out, const bt_inventory *inventory);
baton_status bt_inventory_parse(bt_inventory *out, const char *text, size_t length,
                                const char *source, bt_arena *arena, baton_error *err);

typedef struct {
    enum {
        BT_PLACE_AS_NAMED,
        BT_PLACE_HUB_CACHE, /* the same snapshot in this host's */
        BT_PLACE_COPY,
    } kind;
    char root[PATH_MAX]; /* empty for a copy where there is no cache */
    int whole_files;     /* how many of the first ones are there */
} bt_inventory_place;

/* Where this host has the files, or should get them. */
void bt_inventory_locate(bt_inventory_place *out, const bt_inventory *inventory);

/* Writes to `out`, and returns, what one of the inventory's paths is in that place. */
const char *bt_inventory_path(char out[PATH_MAX], const bt_inventory *inventory,
                              const bt_inventory_place *place, const char *path);

#endif
