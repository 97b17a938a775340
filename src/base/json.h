/* Reading JSON with messages that name the file and the place in it, and writing it. */
#ifndef BT_BASE_JSON_H
#define BT_BASE_JSON_H

#include <jansson.h>

#include "base/buffer.h"
#include "base/units.h"

/* Loads a file of at most `limit` bytes through bt_text_read. Duplicate keys are refused. */
baton_status bt_json_load(json_t **out, const char *path, size_t limit, baton_error *err);
/* Parses text that came from `path`. */
baton_status bt_json_parse(json_t **out, const char *text, size_t length, const char *path,
                           baton_error *err);

/* Appends `value` and a newline. Containers nested less than `expand_depth` deep get a line for
 * each item, unless they are arrays of scalars; 0 gives a single line. Reals are written with the
 * fewest digits that read back exactly. A NULL value marks the buffer as failed. */
void bt_json_print(bt_buffer *out, const json_t *value, int expand_depth);
/* Writes it to a file, atomically. */
baton_status bt_json_save(const char *path, const json_t *value, int expand_depth,
                          baton_error *err);

/* A real, or null where JSON has no spelling for the value. */
json_t *bt_json_real(double value);

/* A string, with '?' for each byte above 127 if the text is not UTF-8; null for NULL. */
json_t *bt_json_text(const char *text);
json_t *bt_json_texts(const char *const *texts, int count);
json_t *bt_json_ints(const int *numbers, int count);
/* These take over `item`. A failure, or a NULL item, frees the container and sets it to NULL, which
 * spreads to the root of the document, so that only the root needs a check. */
void bt_json_push(json_t **array, json_t *item);
void bt_json_put(json_t **object, const char *key, json_t *item);

/* One document being read. The first failure sticks, and later reads return their fallback, so a
 * run of reads needs one check of `status`. */
typedef struct {
    const char *file;
    baton_error *err;
    baton_status status;
} bt_json_reader;

/* A place in the document. `value` is NULL where the key is absent or null. */
typedef struct {
    bt_json_reader *reader;
    json_t *value;
    char place[120]; /* such as "stages[2].devices" */
} bt_json;

bt_json bt_json_root(bt_json_reader *reader, json_t *root);
/* A member that may be absent. */
bt_json bt_json_get(bt_json object, const char *key);
/* A member that must be there. */
bt_json bt_json_need(bt_json object, const char *key);
bt_json bt_json_at(bt_json array, int index);

/* Each returns `fallback` for an absent value, and fails on a wrong type or range. */
int bt_json_length(bt_json array); /* 0 if absent */
bool bt_json_bool(bt_json at, bool fallback);
int64_t bt_json_int(bt_json at, int64_t min, int64_t max, int64_t fallback);
double bt_json_number(bt_json at, double min, double max, double fallback);
/* A number, or a string with a unit. */
double bt_json_quantity(bt_json at, bt_quantity quantity, double fallback);
/* Borrowed from the document. */
const char *bt_json_string(bt_json at, const char *fallback);
/* The string's index in a NULL-terminated list. */
int bt_json_choice(bt_json at, const char *const *choices, int fallback);

/* Fails on a key that is not in the NULL-terminated list, and suggests the nearest. */
void bt_json_allow_keys(bt_json object, const char *const *keys);
/* Checks "format", and returns "version", which must be between 1 and `newest`. */
int bt_json_format(bt_json root, const char *format, int newest);

/* Fails with "<file>: <place>: <text>", unless the reader has failed already. */
void bt_json_fail(bt_json at, const char *format, ...) BT_PRINTF(2, 3);

#endif
