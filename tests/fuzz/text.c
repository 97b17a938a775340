/* Quantities with units, the text reader, and the JSON writer. */
#include "base/text.h"

#include <math.h>

#include "base/json.h"
#include "fuzz.h"

static bool read_quantities(const char *line)
{
    bool any = false;
    for (bt_quantity quantity = BT_BYTES; quantity <= BT_SECONDS; quantity++) {
        double value;
        if (!fuzz_accepts(bt_parse_quantity(&value, line, quantity, &fuzz_error)))
            continue;
        fuzz_require(isfinite(value) && value >= 0);
        fuzz_require(*bt_show_bytes(value).text && *bt_show_rate(value).text &&
                     *bt_show_seconds(value).text);
        any = true;
    }
    return any;
}

static bool rewrite_json(const char *text)
{
    json_t *first, *second;
    bt_buffer printed = {0};
    if (!fuzz_accepts(bt_json_parse(&first, text, strlen(text), "input", &fuzz_error)))
        return false;
    bt_json_print(&printed, first, 2);
    fuzz_require(bt_json_parse(&second, printed.data, printed.length, "printed", &fuzz_error) ==
                 BATON_OK);
    fuzz_require(json_equal(first, second));
    bt_buffer_free(&printed);
    json_decref(first);
    json_decref(second);
    return true;
}

bool fuzz_text(const uint8_t *data, size_t size)
{
    char *text;
    if (!fuzz_accepts(bt_text_read(&text, fuzz_file("text", data, size), 1 << 20, &fuzz_error)))
        return false;
    fuzz_require(!strchr(text, '\r'));
    bool accepted = rewrite_json(text);
    for (char *rest = text, *line; (line = bt_next_line(&rest));)
        accepted |= read_quantities(line);
    free(text);
    return accepted;
}
