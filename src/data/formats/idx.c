/* IDX, the format of MNIST: two zero bytes, a type, a rank, then big-endian sizes and values. */
#include "data/table.h"

enum { MAGIC_BYTES = 4, SIZE_BYTES = 4 };

static int stored_type(unsigned char code)
{
    switch (code) {
    case 0x08:
        return BT_STORED_U8;
    case 0x09:
        return BT_STORED_I8;
    case 0x0B:
        return BT_STORED_I16;
    case 0x0C:
        return BT_STORED_I32;
    case 0x0D:
        return BT_STORED_F32;
    case 0x0E:
        return BT_STORED_F64;
    default:
        return -1;
    }
}

static bool has_magic(const bt_mapping *file)
{
    const unsigned char *bytes = file->data;
    return file->size >= MAGIC_BYTES && !bytes[0] && !bytes[1] && stored_type(bytes[2]) >= 0 &&
           bytes[3] >= 1 && bytes[3] <= BT_MAX_STORED_RANK;
}

static baton_status parse_idx(bt_array *out, const bt_source *source, baton_error *err)
{
    const unsigned char *bytes = source->bytes.data;
    if (!has_magic(&source->bytes))
        return bt_fail_input(err, "%s: is not an IDX file", source->path);
    size_t header = MAGIC_BYTES + (size_t)bytes[3] * SIZE_BYTES;
    if (source->bytes.size < header)
        return bt_fail_input(err, "%s: is cut short inside its header", source->path);
    *out = (bt_array){.tensor = {.type = (bt_stored_type)stored_type(bytes[2]), .rank = bytes[3]},
                      .big_endian = true};
    for (size_t at = MAGIC_BYTES; at < header; at++) {
        int64_t *size = &out->tensor.dims[(at - MAGIC_BYTES) / SIZE_BYTES];
        *size = *size << 8 | bytes[at];
    }
    return bt_array_place(out, source, header, err);
}

static baton_status open_idx(bt_loader *loader, baton_error *err)
{
    return bt_open_array_files(loader, parse_idx, err);
}

const bt_data_format bt_idx_format = {
    .name = "idx",
    .extensions = (const char *const[]){".idx", "-ubyte", NULL},
    .has_magic = has_magic,
    .open = open_idx,
};
