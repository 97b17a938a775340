/* Text for terminals: aligned columns and wrapped notes. Control characters become '?'. */
#ifndef BT_BASE_TABLE_H
#define BT_BASE_TABLE_H

#include "base/buffer.h"

/* Start with {.columns = "<>>"}: a character for each column, which aligns it left or right. */
typedef struct {
    const char *columns;
    bt_buffer cells; /* each ends with a NUL */
    int cell_count;
} bt_table;

/* Fills the next cell. A row ends by itself when it is full. */
void bt_table_cell(bt_table *table, const char *format, ...) BT_PRINTF(2, 3);
/* Fills the rest of a row from tab-separated text. */
void bt_table_row(bt_table *table, const char *format, ...) BT_PRINTF(2, 3);
void bt_table_end_row(bt_table *table);
/* Appends the table, indented, and frees it. */
void bt_table_print(bt_table *table, bt_buffer *out);

/* Appends a paragraph, wrapped to the width of a terminal. `lead` starts its first line, and the
 * others are indented as far. */
void bt_print_wrapped(bt_buffer *out, const char *lead, const char *text);
/* Appends a blank line and a list, if there are any notes. */
void bt_print_notes(bt_buffer *out, const char *const *notes, int count);

#endif
