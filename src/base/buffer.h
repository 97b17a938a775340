/* Building text. Numbers are written as in the C locale, whatever the program's locale is. */
#ifndef BT_BASE_BUFFER_H
#define BT_BASE_BUFFER_H

#include <locale.h>
#include <stdarg.h>

#include "base/error.h"

/* Starts as {0}. A failed allocation sets `failed` and turns later appends into no-ops. */
typedef struct {
    char *data; /* NUL-terminated once anything was appended */
    size_t length, capacity;
    bool failed;
} bt_buffer;

void bt_buffer_append(bt_buffer *buffer, const void *bytes, size_t length);
void bt_buffer_puts(bt_buffer *buffer, const char *text);
void bt_buffer_printf(bt_buffer *buffer, const char *format, ...) BT_PRINTF(2, 3);

/* Hands the text over, for baton_string_free, and leaves the buffer empty. */
baton_status bt_buffer_take(bt_buffer *buffer, char **out, baton_error *err);
void bt_buffer_free(bt_buffer *buffer);

/* snprintf in the C locale. Returns the length of the whole text. */
size_t bt_format(char *out, size_t size, const char *format, ...) BT_PRINTF(3, 4);
size_t bt_vformat(char *out, size_t size, const char *format, va_list args) BT_PRINTF(3, 0);

locale_t bt_c_locale(void);

#endif
