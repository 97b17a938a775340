#include "base/table.h"

#include "base/common.h"

enum { MAX_COLUMNS = 32, LINE_WIDTH = 100 };

/* In characters, for UTF-8. */
static int width_of(const char *text, size_t length)
{
    int width = 0;
    for (size_t i = 0; i < length; i++)
        width += (text[i] & 0xC0) != 0x80;
    return width;
}

static void append_printable(bt_buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        bool is_control = (unsigned char)text[i] < ' ' || text[i] == 0x7F;
        bt_buffer_append(out, is_control ? "?" : &text[i], 1);
    }
}

static void add_cell(bt_table *table, const char *text, size_t length)
{
    append_printable(&table->cells, text, length);
    bt_buffer_append(&table->cells, "", 1);
    table->cell_count++;
}

void bt_table_cell(bt_table *table, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    bt_vformat(text, sizeof text, format, args);
    va_end(args);
    add_cell(table, text, strlen(text));
}

void bt_table_row(bt_table *table, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    bt_vformat(text, sizeof text, format, args);
    va_end(args);
    for (const char *cell = text;; cell++) {
        size_t length = strcspn(cell, "\t");
        add_cell(table, cell, length);
        cell += length;
        if (!*cell)
            break;
    }
    bt_table_end_row(table);
}

void bt_table_end_row(bt_table *table)
{
    while (table->cell_count % (int)strlen(table->columns))
        add_cell(table, "", 0);
}

void bt_table_print(bt_table *table, bt_buffer *out)
{
    bt_table_end_row(table);
    int columns = (int)strlen(table->columns), widths[MAX_COLUMNS] = {0};
    out->failed |= table->cells.failed || columns > MAX_COLUMNS;
    int count = out->failed ? 0 : table->cell_count;
    const char *cell = table->cells.data;
    for (int i = 0; i < count; i++, cell += strlen(cell) + 1)
        widths[i % columns] = BT_MAX(widths[i % columns], width_of(cell, strlen(cell)));

    int blanks = 0; /* held back, so that no line ends in them */
    cell = table->cells.data;
    for (int i = 0; i < count; i++, cell += strlen(cell) + 1) {
        int column = i % columns, padding = widths[column] - width_of(cell, strlen(cell));
        bool right = table->columns[column] == '>';
        blanks += 2 + (right ? padding : 0);
        if (*cell) {
            bt_buffer_printf(out, "%*s%s", blanks, "", cell);
            blanks = 0;
        }
        blanks += right ? 0 : padding;
        if (column == columns - 1) {
            bt_buffer_puts(out, "\n");
            blanks = 0;
        }
    }
    bt_buffer_free(&table->cells);
    table->cell_count = 0;
}

void bt_print_wrapped(bt_buffer *out, const char *lead, const char *text)
{
    int indent = width_of(lead, strlen(lead)), used = indent;
    bt_buffer_puts(out, lead);
    while (*text) {
        size_t length = strcspn(text, " ");
        int width = width_of(text, length);
        if (used > indent && used + 1 + width > LINE_WIDTH) {
            bt_buffer_printf(out, "\n%*s", indent, "");
            used = indent;
        } else if (used > indent) {
            bt_buffer_puts(out, " ");
            used++;
        }
        append_printable(out, text, length);
        used += width;
        text += length + strspn(text + length, " ");
    }
    bt_buffer_puts(out, "\n");
}

void bt_print_notes(bt_buffer *out, const char *const *notes, int count)
{
    if (count)
        bt_buffer_puts(out, "\n");
    for (int i = 0; i < count; i++)
        bt_print_wrapped(out, "  - ", notes[i]);
}
