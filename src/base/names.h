/* Looking names up, and guessing which one a mistyped name meant. */
#ifndef BT_BASE_NAMES_H
#define BT_BASE_NAMES_H

#include "base/error.h"

/* A map from names to indexes. Starts as {0}. */
typedef struct {
    struct json_t *table;
} bt_names;

/* Copies the name. False if memory ran out. */
bool bt_names_put(bt_names *names, const char *name, int index);
/* The name's index, or -1. */
int bt_names_find(const bt_names *names, const char *name);
void bt_names_free(bt_names *names);

/* Start with {.typed = name}, offer every valid name, and end the message with `text`: it is
 * "; did you mean 'x'?", or empty if nothing came close. */
typedef struct {
    const char *typed;
    int distance;
    char text[160];
} bt_hint;

void bt_hint_offer(bt_hint *hint, const char *candidate);
bt_hint bt_names_hint(const bt_names *names, const char *typed);

/* Finds `typed` in a NULL-terminated list. The failure reads "unknown <what> 'x'" and lists the
 * choices. */
baton_status bt_choose(int *out, const char *typed, const char *const *choices, const char *what,
                       baton_error *err);

#endif
