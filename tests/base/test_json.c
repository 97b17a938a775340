#include "support/support.h"

Test(json, the_first_failure_names_its_place)
{
    bt_json_reader reader = {.file = "f.json", .err = &test_error};
    bt_json root = bt_json_root(&reader, parse_json("{\"a\": [{\"b\": 2.0}, {\"b\": \"x\"}]}"));
    bt_json list = bt_json_need(root, "a");
    cr_expect_eq(bt_json_int(bt_json_get(bt_json_at(list, 0), "b"), 0, 9, -1), 2);
    cr_expect_eq(bt_json_int(bt_json_get(bt_json_at(list, 1), "b"), 0, 9, -1), -1);
    bt_json_need(root, "absent");
    assert_refused(reader.status, "f.json: a[1].b: expected a whole number, found a string");
}

Test(json, a_mistyped_key_gets_a_hint)
{
    static const char *const keys[] = {"global_batch", NULL};
    bt_json_reader reader = {.file = "f.json", .err = &test_error};
    bt_json_allow_keys(bt_json_root(&reader, parse_json("{\"global-bacth\": 1}")), keys);
    assert_refused(reader.status, "did you mean 'global_batch'");
}

Test(json, printing_round_trips)
{
    json_t *value = parse_json("{\"a\\n\": [0.1, 3.0, 0.30000000000000004, 7], \"b\": [{}, null]}");
    bt_buffer text = {0};
    bt_json_print(&text, value, 2);
    assert_contains(text.data, "[0.1, 3.0, 0.30000000000000004, 7]");
    cr_expect(json_equal(parse_json(text.data), value));
    bt_buffer_free(&text);
}
