#include "base/file.h"
#include "base/text.h"
#include "support/support.h"

#define READ_BACK(bytes) read_text(scratch_bytes("file", bytes, sizeof(bytes) - 1))

Test(text, every_encoding_reads_the_same)
{
    const char *clean = "a\nb\xF0\x9F\x98\x80\n";
    cr_expect_str_eq(READ_BACK("\xEF\xBB\xBF"
                               "a\r\nb\xF0\x9F\x98\x80\r"),
                     clean);
    cr_expect_str_eq(READ_BACK("\xFF\xFE"
                               "a\0\r\0\n\0b\0\x3D\xD8\x00\xDE\n\0"),
                     clean);
    cr_expect_str_eq(READ_BACK("\xFE\xFF\0a\0\n\0b\xD8\x3D\xDE\x00\0\n"), clean);
    cr_expect_str_eq(READ_BACK("a\0b\0\n\0"), "ab\n");
}

Test(text, a_line_end_may_span_two_blocks)
{
    static char text[1 << 17];
    memset(text, 'x', sizeof text - 1);
    text[65535] = '\r';
    text[65536] = '\n';
    cr_expect_eq(strlen(read_text(scratch_text("file", text))), sizeof text - 2);
}

Test(text, names_what_is_not_text)
{
    char *text;
    const char *pointer = scratch_text("lfs", "version https://git-lfs.github.com/spec/v1\n");
    assert_refused(bt_text_read(&text, pointer, 100, &test_error), "Git LFS");
    assert_refused(bt_text_read(&text, scratch_bytes("zero", "abc\0e", 5), 9, &test_error), "zero");
    assert_refused(bt_text_read(&text, scratch_text("long", "abcdef"), 5, &test_error), "limit");
    assert_refused(bt_text_read(&text, scratch_path(""), 5, &test_error), "folder");
}

Test(file, a_failed_write_leaves_the_old_file)
{
    const char *path = scratch_text("kept/file", "old");
    bt_output output;
    assert_ok(bt_output_open(&output, path, &test_error));
    assert_ok(bt_output_write(&output, "new", 3, &test_error));
    cr_expect_eq(bt_output_close(&output, BATON_ESYSTEM, NULL), BATON_ESYSTEM);
    cr_expect_str_eq(read_text(path), "old");
    cr_expect_str_eq(run_shell("ls kept").out, "file\n");
}

Test(file, a_full_device_is_a_system_error)
{
    cr_expect_eq(bt_file_write("/dev/full", "x", 1, &test_error), BATON_ESYSTEM);
    assert_contains(test_error.message, "No space");
}
