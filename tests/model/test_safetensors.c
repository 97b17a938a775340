#include <math.h>

#include "model/fixtures.h"

static const char *raw_file(const char *header, const void *data, size_t size)
{
    bt_buffer bytes = {0};
    uint64_t length = strlen(header);
    bt_buffer_append(&bytes, &length, sizeof length);
    bt_buffer_puts(&bytes, header);
    bt_buffer_append(&bytes, data, size);
    const char *path = scratch_bytes("raw.safetensors", bytes.data, bytes.length);
    bt_buffer_free(&bytes);
    return path;
}

static baton_status try_open(const char *path)
{
    bt_safetensors *file;
    baton_status status = bt_safetensors_open(&file, path, &test_error);
    bt_safetensors_close(file);
    return status;
}

static const char *entry(const char *dtype, const char *shape, const char *offsets)
{
    return test_format("{\"t\": {\"dtype\": \"%s\", \"shape\": %s, \"data_offsets\": %s}}", dtype,
                       shape, offsets);
}

Test(safetensors, what_is_written_in_pieces_reads_back)
{
    const bt_stored_tensor tensors[] = {
        {"matrix", BT_STORED_F32, 2, {2, 3}, .count = 6},
        {"empty", BT_STORED_F32, 1, {0}, .count = 0},
        {"scalar", BT_STORED_BF16, 0, .count = 1},
    };
    const float numbers[] = {1, 2, 3, 4, 5, 6, -0.5f};
    bt_safetensors_writer writer;
    assert_ok(bt_safetensors_begin(&writer, scratch_path("w"), tensors, 3,
                                   parse_json("{\"key\": \"value\"}"), &test_error));
    assert_ok(bt_safetensors_append(&writer, numbers, 4, &test_error));
    cr_assert_not(bt_path_exists(scratch_path("w")));
    assert_ok(bt_safetensors_append(&writer, numbers + 4, 3, &test_error));
    assert_ok(bt_safetensors_end(&writer, BATON_OK, &test_error));

    const bt_safetensors *file = open_tensors(scratch_path("w"));
    cr_assert_str_eq(bt_safetensors_metadata(file, "key"), "value");
    cr_assert_arr_eq(read_tensor(file, "matrix").data, numbers, 6 * sizeof(float));
    cr_assert_eq(read_tensor(file, "empty").count, 0);
    cr_assert_eq(read_tensor(file, "scalar").data[0], -0.5f);
}

Test(safetensors, an_unfinished_file_is_not_kept)
{
    const bt_stored_tensor tensor = {"t", BT_STORED_F32, 1, {2}, .count = 2};
    bt_safetensors_writer writer;
    assert_ok(bt_safetensors_begin(&writer, scratch_path("w"), &tensor, 1, NULL, &test_error));
    assert_ok(bt_safetensors_append(&writer, &(float){1}, 1, &test_error));
    assert_refused(bt_safetensors_end(&writer, BATON_OK, &test_error), "too few values");
    cr_assert_not(bt_path_exists(scratch_path("w")));
}

static float decode(uint16_t bits, bt_stored_type type)
{
    float value;
    bt_stored_decode(&value, BT_FLOAT32, &bits, type, 1);
    return value;
}

static uint16_t encode(float value, bt_stored_type type)
{
    uint16_t bits;
    bt_stored_round(&bits, type, &value, 1);
    return bits;
}

Test(safetensors, every_16_bit_value_decodes_by_its_definition_and_rounds_to_even)
{
    for (bt_stored_type type = BT_STORED_F16; type <= BT_STORED_BF16; type++) {
        int fraction_bits = type == BT_STORED_F16 ? 10 : 7, bias = type == BT_STORED_F16 ? 15 : 127;
        int infinity = (2 * bias + 1) << fraction_bits, wrong = 0;
        for (int bits = 0; bits < infinity; bits++) {
            int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
            double step = ldexp(1, BT_MAX(exponent, 1) - bias - fraction_bits);
            float value = (float)(step * (fraction + (exponent ? 1 << fraction_bits : 0)));
            float middle = (float)(value + step / 2);
            wrong += decode(bits, type) != value || decode(bits | 0x8000, type) != -value;
            wrong += encode(value, type) != bits || encode(-value, type) != (bits | 0x8000);
            wrong += encode(nextafterf(middle, 0), type) != bits;
            wrong += encode(middle, type) != bits + bits % 2;
            wrong += encode(nextafterf(middle, INFINITY), type) != bits + 1;
        }
        cr_assert_eq(wrong, 0, "%s", bt_stored_type_names[type]);
        cr_assert(isinf(decode(infinity, type)) && isnan(decode(encode(NAN, type), type)));
    }
}

Test(safetensors, an_integer_too_large_for_int32_is_named)
{
    const int64_t numbers[] = {-100, 7, INT64_C(1) << 31};
    const bt_safetensors *file =
        open_tensors(raw_file(entry("I64", "[3]", "[0, 24]"), numbers, sizeof numbers));
    int32_t got[3];
    assert_ok(bt_safetensors_read(file, file->tensors, 0, 2, BT_INT32, got, &test_error));
    cr_assert(got[0] == -100 && got[1] == 7);
    assert_refused(bt_safetensors_read(file, file->tensors, 1, 2, BT_INT32, got, &test_error),
                   "t: element 2 is not a 32-bit whole number");
}

Test(safetensors, sizes_in_the_header_are_not_trusted)
{
    const char data[16] = {0};
    const char *const cases[][2] = {
        {entry("F32", "[8]", "[0, 32]"), "truncated"},
        {entry("F32", "[3]", "[0, 16]"), "span 16 bytes, but the shape needs 12"},
        {entry("F32", "[4611686018427387904, 4]", "[0, 0]"), "too many elements"},
        {entry("F32", "[0, 4611686018427387904, 4]", "[0, 0]"), "too many elements"},
        {entry("F32", "[-1]", "[0, 4]"), "t.shape[0]"},
        {entry("F32", "[1]", "[-4, 0]"), "t.data_offsets[0]"},
        {entry("F32", "[1, 1, 1, 1, 1, 1, 1, 1, 1]", "[0, 4]"), "9 dimensions"},
        {entry("F8_E4M3", "[4]", "[0, 4]"), "F8_E4M3"},
        {"{\"a\": {\"dtype\": \"F32\", \"shape\": [2], \"data_offsets\": [0, 8]},"
         " \"b\": {\"dtype\": \"F32\", \"shape\": [2], \"data_offsets\": [4, 12]}}",
         "'a' and 'b' overlap"},
        {"{\"t\": 1}", "expected an object"},
        {"{\"t\": ", "not valid JSON"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++)
        assert_refused(try_open(raw_file(cases[i][0], data, sizeof data)), cases[i][1]);
}

Test(safetensors, other_files_are_named_for_what_they_are)
{
    assert_refused(try_open(scratch_text("a", "")), "truncated");
    assert_refused(try_open(scratch_text("a", "\377\377\377\377\377\377\377\177{}")), "truncated");
    assert_refused(try_open(scratch_text("a", "PK\3\4 and so on")), "PyTorch pickle");
    assert_refused(try_open(scratch_text("a", "GGUF and so on")), "GGUF");
    assert_refused(try_open(scratch_text("a", "version https://git-lfs.github.com/spec/v1\noid")),
                   "Git LFS pointer");
    assert_refused(try_open(scratch_path("")), "folder");
}
