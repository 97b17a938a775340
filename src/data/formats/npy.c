/* NumPy's .npy: a magic string, a version, and a Python dictionary that describes the array. */
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"
#include "data/table.h"

enum { MAGIC_BYTES = 6, LENGTH_AT = 8, MAX_HEADER = 10000 /* NumPy's own limit */ };

static bool has_magic(const bt_mapping *file)
{
    return file->size >= MAGIC_BYTES && memcmp(file->data, "\x93NUMPY", MAGIC_BYTES) == 0;
}

/* The text after "'key':", or an empty one. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool read_type(bt_array *array, const char *text)
{
    static const char *const codes[] = {
        [BT_STORED_F32] = "f4", [BT_STORED_F16] = "f2", [BT_STORED_F64] = "f8",
        [BT_STORED_I64] = "i8", [BT_STORED_I32] = "i4", [BT_STORED_I16] = "i2",
        [BT_STORED_I8] = "i1",  [BT_STORED_U64] = "u8", [BT_STORED_U32] = "u4",
        [BT_STORED_U16] = "u2", [BT_STORED_U8] = "u1",  [BT_STORED_BOOL] = "b1",
    };
    if (strnlen(text, 5) < 5 || text[4] != text[0] || !strchr("<>|=", text[1]))
        return false;
    array->big_endian = text[1] == '>';
    for (int type = 0; type < BT_COUNT(codes); type++) {
        array->tensor.type = (bt_stored_type)type;
        if (codes[type] && bt_starts_with(text + 2, codes[type]))
            return true;
    }
    return false;
}

static bool read_shape(bt_stored_tensor *tensor, const char *text)
{
    if (*text++ != '(')
        return false;
    for (char *end; *text != ')'; text = end + strspn(end, "L, ")) {
        if (tensor->rank == BT_MAX_STORED_RANK || *text < '0' || *text > '9')
            return false;
        tensor->dims[tensor->rank++] = strtoll(text, &end, 10);
    }
    return true;
}

/* With one dimension above 1, both orders are the same. */
static bool order_matters(const bt_stored_tensor *tensor)
{
    int long_dims = 0;
    for (int i = 0; i < tensor->rank; i++)
        long_dims += tensor->dims[i] > 1;
    return long_dims > 1;
}

static baton_status read_header(bt_array *out, const char *header, const char *path,
                                baton_error *err)
{
    *out = (bt_array){0};
    const char *type = value_of(header, "descr");
    if (!read_type(out, type))
        return bt_fail_input(err,
                             "%s: its type, %.*s, is not a plain number; convert it with astype",
                             path, (int)BT_MIN(strcspn(type, ",\n"), 20), type);
    if (!read_shape(&out->tensor, value_of(header, "shape")))
        return bt_fail_input(err, "%s: its shape is damaged, or has more than %d dimensions", path,
                             BT_MAX_STORED_RANK);
    if (order_matters(&out->tensor) && !bt_starts_with(value_of(header, "fortran_order"), "False"))
        return bt_fail_input(err, "%s: is in Fortran order; save numpy.ascontiguousarray of it",
                             path);
    return BATON_OK;
}

static baton_status parse_npy(bt_array *out, const bt_source *source, baton_error *err)
{
    const bt_mapping *file = &source->bytes;
    if (!has_magic(file))
        return bt_fail_input(err, "%s: is not a .npy file", source->path);
    size_t start = file->size > MAGIC_BYTES && file->data[MAGIC_BYTES] == 1 ? 10 : 12, length = 0;
    for (size_t at = start; file->size >= start && at > LENGTH_AT; at--)
        length = length << 8 | file->data[at - 1];
    if (length > MAX_HEADER || start + length > file->size)
        return bt_fail_input(err, "%s: its header is cut short or damaged", source->path);
    char header[MAX_HEADER + 1];
    memcpy(header, file->data + start, length);
    header[length] = '\0';
    baton_status status = read_header(out, header, source->path, err);
    return status == BATON_OK ? bt_array_place(out, source, start + length, err) : status;
}

static baton_status open_npy(bt_loader *loader, baton_error *err)
{
    return bt_open_array_files(loader, parse_npy, err);
}

const bt_data_format bt_npy_format = {
    .name = "npy",
    .extensions = (const char *const[]){".npy", NULL},
    .has_magic = has_magic,
    .open = open_npy,
};
