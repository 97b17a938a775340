/* Numbers as spreadsheets write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5. */
#ifndef BT_DATA_FORMATS_CSV_NUMBERS_H
#define BT_DATA_FORMATS_CSV_NUMBERS_H

#include <stdbool.h>

/* Reads a whole cell, where `mark` is the decimal mark: '.' or ','. False if it is no number. */
bool bt_csv_number(double *out, const char *cell, char mark);

/* Whether it is a number under either mark. */
bool bt_csv_is_number(const char *cell);

typedef enum {
    BT_MARK_ANY,    /* 12, or no number at all */
    BT_MARK_POINT,  /* 1.5 */
    BT_MARK_COMMA,  /* 1,5 */
    BT_MARK_UNSURE, /* 1.234 and 1,234 */
} bt_csv_mark;

/* What a cell tells of its file's decimal mark. */
bt_csv_mark bt_csv_mark_of(const char *cell);

#endif
