/* A map from byte strings to numbers. Unlike bt_names, it looks up a slice of a text in place. */
#ifndef BT_DATA_TOKENIZER_STRING_MAP_H
#define BT_DATA_TOKENIZER_STRING_MAP_H

#include "base/buffer.h"

/* Starts as {0}. */
typedef struct {
    struct bt_string_slot *slots;
    size_t count, capacity;
    bt_buffer keys;
} bt_string_map;

/* Copies the key, which must not be empty, and replaces its value. False if memory ran out. */
bool bt_string_map_put(bt_string_map *map, const char *key, size_t length, int32_t value);
/* The key's value, or -1. */
int32_t bt_string_map_find(const bt_string_map *map, const char *key, size_t length);
void bt_string_map_free(bt_string_map *map);

#endif
