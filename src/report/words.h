/* Phrases that reports and exports share. */
#ifndef BT_REPORT_WORDS_H
#define BT_REPORT_WORDS_H

#include "base/buffer.h"

static inline const char *bt_plural(int count)
{
    return count == 1 ? "" : "s";
}

/* "0-3, 8, 10". A long list ends with how many more there are. */
void bt_print_ranges(bt_buffer *out, const int *numbers, int count);

/* A schedule's name as people write it: "1F1B" for "1f1b". */
const char *bt_schedule_title(const char *name);

#endif
