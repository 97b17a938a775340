/* A source's text, as base/text.h cleans it, in parts or line by line. */
#ifndef BT_DATA_LINES_H
#define BT_DATA_LINES_H

#include "base/text.h"
#include "data/loader.h"

enum { BT_MAX_LINE_BYTES = 64 << 20 };

typedef struct {
    const bt_source *source;
    bt_text_reader *reader;
    bt_buffer text; /* read, and not yet dropped */
    bool ended;
    size_t taken;      /* of `text`, by bt_lines_next */
    size_t unreleased; /* bytes read since the source's pages were last released */
    int64_t number;    /* of the line that bt_lines_next gave last, from 1 */
} bt_lines;

/* Call bt_lines_close, also after a failure. */
baton_status bt_lines_open(bt_lines *out, const bt_source *source, baton_error *err);
void bt_lines_close(bt_lines *lines);

/* Appends the next part to `text`. A zero byte is refused. */
baton_status bt_lines_read(bt_lines *lines, baton_error *err);
/* Drops the first `length` bytes of `text`. */
void bt_lines_drop(bt_lines *lines, size_t length);

/* The next line without its end, valid until the next call; NULL after the last. */
baton_status bt_lines_next(bt_lines *lines, char **line, baton_error *err);

#endif
