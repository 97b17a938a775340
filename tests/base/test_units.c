#include "base/names.h"
#include "support/support.h"

static double parsed(const char *text, bt_quantity quantity)
{
    double value = -1;
    assert_ok(bt_parse_quantity(&value, text, quantity, &test_error));
    return value;
}

Test(units, sizes_rates_and_times)
{
    cr_expect_eq(parsed("16GB", BT_BYTES), 16e9);
    cr_expect_eq(parsed("16 GiB", BT_BYTES), 17179869184.0);
    cr_expect_eq(parsed("16gb", BT_BYTES), 16e9);
    cr_expect_eq(parsed("1e6", BT_BYTES), 1e6);
    cr_expect_eq(parsed("25Gb/s", BT_RATE), 3.125e9);
    cr_expect_eq(parsed("100mbit", BT_RATE), 12.5e6);
    cr_expect_eq(parsed("3.5GB/s", BT_RATE), 3.5e9);
    cr_expect_float_eq(parsed("50us", BT_SECONDS), 5e-5, 1e-18);
    cr_expect_eq(parsed("2h", BT_SECONDS), 7200);
}

Test(units, refuses_what_is_ambiguous_or_senseless)
{
    double value;
    assert_refused(bt_parse_quantity(&value, "10G", BT_RATE, &test_error), "bits");
    assert_refused(bt_parse_quantity(&value, "-1GB", BT_BYTES, &test_error), "'-1GB'");
    assert_refused(bt_parse_quantity(&value, "nan", BT_SECONDS, &test_error), "a time");
    assert_refused(bt_parse_quantity(&value, "1,5GB", BT_BYTES, &test_error), "a size");
}

Test(units, shows_three_digits)
{
    cr_expect_str_eq(bt_show_bytes(1610612736).text, "1.50 GiB");
    cr_expect_str_eq(bt_show_seconds(0.01234).text, "12.3 ms");
    cr_expect_str_eq(bt_show_seconds(245).text, "4 min 05 s");
}

Test(names, suggests_only_near_names)
{
    static const char *const choices[] = {"gpipe", "interleaved", NULL};
    int index;
    assert_refused(bt_choose(&index, "gppie", choices, "schedule", &test_error), "mean 'gpipe'");
    assert_refused(bt_choose(&index, "fastest", choices, "schedule", &test_error), "known: gpipe");
    cr_expect_null(strstr(test_error.message, "did you mean"));
}
