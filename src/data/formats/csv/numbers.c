#include "data/formats/csv/numbers.h"

#include <string.h>

#include "base/text.h"

enum { MAX_NUMBER = 400 }; /* the largest double, written out, has 309 digits */

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

/* The bytes of a thousands separator at `text`, if exactly three digits follow it. */
static size_t group_separator(const char *text, char mark)
{
    size_t width = *text == (mark == '.' ? ',' : '.') || *text == '\'' ? 1
                   : bt_starts_with(text, "\xE2\x80\xAF") || bt_starts_with(text, "\xE2\x80\x99")
                       ? 3
                       : strspn(text, " ");
    return width && count_digits(text + width) == 3 ? width : 0;
}

/* Copies the digits before the mark without their separators, and returns the rest of the text. */
static const char *copy_whole_part(char **to, const char *text, char mark)
{
    size_t digits = count_digits(text);
    bool may_be_grouped = digits >= 1 && digits <= 3 && *text != '0';
    for (size_t width = 0; digits; digits = width ? 3 : 0) {
        *to = mempcpy(*to, text, digits);
        text += digits;
        width = may_be_grouped && *text ? group_separator(text, mark) : 0;
        text += width;
    }
    return text;
}

bool bt_csv_number(double *out, const char *cell, char mark)
{
    char plain[MAX_NUMBER + 1], *to = plain, *end;
    if (strnlen(cell, MAX_NUMBER) == MAX_NUMBER)
        return false;
    if (bt_starts_with(cell, "\xE2\x88\x92")) { /* the typographic minus */
        *to++ = '-';
        cell += 3;
    } else if (*cell == '-' || *cell == '+') {
        *to++ = *cell++;
    }
    cell = copy_whole_part(&to, cell, mark);
    if (*cell == mark) {
        size_t digits = count_digits(++cell);
        *to++ = '.';
        to = mempcpy(to, cell, digits);
        cell += digits;
    }
    if (*cell && *cell != 'e' && *cell != 'E')
        return false;
    memcpy(to, cell, strlen(cell) + 1);
    *out = bt_strtod(plain, &end);
    return end != plain && !*end;
}

bool bt_csv_is_number(const char *cell)
{
    double value;
    return bt_csv_number(&value, cell, '.') || bt_csv_number(&value, cell, ',');
}

bt_csv_mark bt_csv_mark_of(const char *cell)
{
    double value;
    if (!strpbrk(cell, ".,"))
        return BT_MARK_ANY;
    bool point = bt_csv_number(&value, cell, '.'), comma = bt_csv_number(&value, cell, ',');
    return point && comma ? BT_MARK_UNSURE
           : point        ? BT_MARK_POINT
           : comma        ? BT_MARK_COMMA
                          : BT_MARK_ANY;
}
