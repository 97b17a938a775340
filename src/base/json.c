#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"
#include "base/names.h"
#include "base/text.h"

baton_status bt_json_parse(json_t **out, const char *text, size_t length, const char *path,
                           baton_error *err)
{
    json_error_t syntax;
    locale_t previous = uselocale(bt_c_locale());
    *out = json_loadb(text, length, JSON_REJECT_DUPLICATES, &syntax);
    /* transformers writes "no limit" as an integer of 31 digits. */
    if (!*out && json_error_code(&syntax) == json_error_numeric_overflow)
        *out = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &syntax);
    uselocale(previous);
    if (*out)
        return BATON_OK;
    if (json_error_code(&syntax) == json_error_out_of_memory)
        return bt_fail_memory(err);
    return bt_fail_input(err, "%s:%d:%d: not valid JSON: %s", path, syntax.line, syntax.column,
                         syntax.text);
}

baton_status bt_json_load(json_t **out, const char *path, size_t limit, baton_error *err)
{
    char *text;
    *out = NULL;
    baton_status status = bt_text_read(&text, path, limit, err);
    if (status == BATON_OK)
        status = bt_json_parse(out, text, strlen(text), path, err);
    free(text);
    return status;
}

json_t *bt_json_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *bt_json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    char *plain = string || !text ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *at = plain; *at; at++)
        if ((unsigned char)*at > 127)
            *at = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

json_t *bt_json_texts(const char *const *texts, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        bt_json_push(&array, bt_json_text(texts[i]));
    return array;
}

json_t *bt_json_ints(const int *numbers, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        bt_json_push(&array, json_integer(numbers[i]));
    return array;
}

void bt_json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

void bt_json_put(json_t **object, const char *key, json_t *item)
{
    if (json_object_set_new(*object, key, item) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

static void print_real(bt_buffer *out, double value)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        bt_format(text, sizeof text, "%.*g", digits, value);
        if (bt_strtod(text, NULL) == value)
            break;
    }
    bt_buffer_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static int append_dumped(const char *text, size_t length, void *out)
{
    bt_buffer_append(out, text, length);
    return 0;
}

static void print_scalar(bt_buffer *out, const json_t *value)
{
    if (json_is_real(value))
        print_real(out, json_real_value(value));
    else if (json_dump_callback(value, append_dumped, out, JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

static bool is_container(const json_t *value)
{
    return json_is_array(value) || json_is_object(value);
}

static void print_value(bt_buffer *out, const json_t *value, int depth, int expand_depth)
{
    if (!is_container(value)) {
        print_scalar(out, value);
        return;
    }
    bool is_object = json_is_object(value);
    size_t count = is_object ? json_object_size(value) : json_array_size(value);
    bool expand =
        count && depth < expand_depth && (is_object || is_container(json_array_get(value, 0)));
    void *member = json_object_iter((json_t *)value);

    bt_buffer_puts(out, is_object ? "{" : "[");
    for (size_t i = 0; i < count; i++) {
        if (i)
            bt_buffer_puts(out, expand ? "," : ", ");
        if (expand)
            bt_buffer_printf(out, "\n%*s", 2 * (depth + 1), "");
        if (!is_object) {
            print_value(out, json_array_get(value, i), depth + 1, expand_depth);
            continue;
        }
        json_t *key = json_string(json_object_iter_key(member));
        print_scalar(out, key);
        json_decref(key);
        bt_buffer_puts(out, ": ");
        print_value(out, json_object_iter_value(member), depth + 1, expand_depth);
        member = json_object_iter_next((json_t *)value, member);
    }
    if (expand)
        bt_buffer_printf(out, "\n%*s", 2 * depth, "");
    bt_buffer_puts(out, is_object ? "}" : "]");
}

void bt_json_print(bt_buffer *out, const json_t *value, int expand_depth)
{
    print_value(out, value, 0, expand_depth);
    bt_buffer_puts(out, "\n");
}

baton_status bt_json_save(const char *path, const json_t *value, int expand_depth, baton_error *err)
{
    bt_buffer text = {0};
    bt_json_print(&text, value, expand_depth);
    baton_status status =
        text.failed ? bt_fail_memory(err) : bt_file_write(path, text.data, text.length, err);
    bt_buffer_free(&text);
    return status;
}

void bt_json_fail(bt_json at, const char *format, ...)
{
    bt_json_reader *reader = at.reader;
    if (reader->status != BATON_OK)
        return;
    char cause[sizeof reader->err->message];
    va_list args;
    va_start(args, format);
    bt_vformat(cause, sizeof cause, format, args);
    va_end(args);
    reader->status = bt_fail_input(reader->err, "%s: %s%s%s", reader->file, at.place,
                                   at.place[0] ? ": " : "", cause);
}

/* Whether there is a value to read. One of the wrong type fails. */
static bool has(bt_json at, bool right_type, const char *expected)
{
    static const char *const found[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number",  [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    if (at.value && !right_type)
        bt_json_fail(at, "expected %s, found %s", expected, found[json_typeof(at.value)]);
    return at.value && at.reader->status == BATON_OK;
}

bt_json bt_json_root(bt_json_reader *reader, json_t *root)
{
    return (bt_json){.reader = reader, .value = root};
}

bt_json bt_json_get(bt_json object, const char *key)
{
    bt_json member = {.reader = object.reader};
    bt_format(member.place, sizeof member.place, "%s%s%s", object.place, object.place[0] ? "." : "",
              key);
    if (has(object, json_is_object(object.value), "an object"))
        member.value = json_object_get(object.value, key);
    if (json_is_null(member.value))
        member.value = NULL;
    return member;
}

bt_json bt_json_need(bt_json object, const char *key)
{
    bt_json member = bt_json_get(object, key);
    if (!member.value)
        bt_json_fail(object, "\"%s\" is missing", key);
    return member;
}

bt_json bt_json_at(bt_json array, int index)
{
    bt_json item = {.reader = array.reader};
    bt_format(item.place, sizeof item.place, "%s[%d]", array.place, index);
    if (has(array, json_is_array(array.value), "an array"))
        item.value = json_array_get(array.value, (size_t)index);
    return item;
}

int bt_json_length(bt_json array)
{
    if (!has(array, json_is_array(array.value), "an array"))
        return 0;
    return (int)BT_MIN(json_array_size(array.value), (size_t)INT_MAX);
}

bool bt_json_bool(bt_json at, bool fallback)
{
    return has(at, json_is_boolean(at.value), "true or false") ? json_is_true(at.value) : fallback;
}

int64_t bt_json_int(bt_json at, int64_t min, int64_t max, int64_t fallback)
{
    if (!has(at, json_is_number(at.value), "a whole number"))
        return fallback;
    double number = json_number_value(at.value);
    if (json_is_integer(at.value) || (number == floor(number) && fabs(number) < 0x1p62)) {
        int64_t value = json_is_integer(at.value) ? json_integer_value(at.value) : (int64_t)number;
        if (value >= min && value <= max)
            return value;
    }
    bt_json_fail(at, "%.15g is not a whole number from %" PRId64 " to %" PRId64, number, min, max);
    return fallback;
}

double bt_json_number(bt_json at, double min, double max, double fallback)
{
    if (!has(at, json_is_number(at.value), "a number"))
        return fallback;
    double value = json_number_value(at.value);
    if (value >= min && value <= max)
        return value;
    bt_json_fail(at, "%g is %s %g", value, value < min ? "below" : "above",
                 value < min ? min : max);
    return fallback;
}

double bt_json_quantity(bt_json at, bt_quantity quantity, double fallback)
{
    if (!json_is_string(at.value))
        return bt_json_number(at, 0, INFINITY, fallback);
    baton_error cause;
    double value = fallback;
    if (bt_parse_quantity(&value, json_string_value(at.value), quantity, &cause) != BATON_OK)
        bt_json_fail(at, "%s", cause.message);
    return value;
}

const char *bt_json_string(bt_json at, const char *fallback)
{
    return has(at, json_is_string(at.value), "a string") ? json_string_value(at.value) : fallback;
}

int bt_json_choice(bt_json at, const char *const *choices, int fallback)
{
    baton_error cause;
    int index = fallback;
    const char *text = bt_json_string(at, NULL);
    if (text && bt_choose(&index, text, choices, "value", &cause) != BATON_OK)
        bt_json_fail(at, "%s", cause.message);
    return index;
}

void bt_json_allow_keys(bt_json object, const char *const *keys)
{
    if (!has(object, json_is_object(object.value), "an object"))
        return;
    for (void *at = json_object_iter(object.value); at;
         at = json_object_iter_next(object.value, at)) {
        const char *key = json_object_iter_key(at);
        int index = 0;
        while (keys[index] && strcmp(keys[index], key) != 0)
            index++;
        baton_error cause;
        if (!keys[index] && bt_choose(&index, key, keys, "key", &cause) != BATON_OK) {
            bt_json_fail(object, "%s", cause.message);
            return;
        }
    }
}

int bt_json_format(bt_json root, const char *format, int newest)
{
    const char *found = bt_json_string(bt_json_get(root, "format"), NULL);
    if (!found)
        bt_json_fail(root, "\"format\" is missing; expected \"%s\"", format);
    else if (strcmp(found, format) != 0)
        bt_json_fail(root, "is a \"%.100s\" file; expected \"%s\"", found, format);
    int version = (int)bt_json_int(bt_json_need(root, "version"), 1, INT_MAX, 1);
    if (version > newest)
        bt_json_fail(root, "is version %d of its format; this baton reads up to version %d",
                     version, newest);
    return version;
}
