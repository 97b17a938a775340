#include <stdlib.h>

#include "report/inputs.h"
#include "report/timeline.h"

static bt_event pass(int device, bt_pass_kind kind, double start, double end)
{
    return (bt_event){.device = device, .pass = {.kind = kind}, .start = start, .end = end};
}

Test(timeline, draws_each_kind_in_its_place)
{
    bt_event events[] = {pass(0, BT_FORWARD, 0, 2),
                         pass(0, BT_BACKWARD, 4, 7),
                         {.kind = BT_EVENT_SYNC, .start = 6, .end = 9},
                         {.kind = BT_EVENT_UPDATE, .start = 9, .end = 10},
                         {.kind = BT_EVENT_MESSAGE, .device = 1, .start = 0, .end = 10}};
    bt_timeline timeline = {
        .step_seconds = 10, .events = events, .event_count = 5, .device_count = 2};
    char **strips = bt_timeline_strips(&timeline.arena, &timeline, 10);
    cr_assert_str_eq(strips[0], "FF..BBB==U");
    cr_assert_str_eq(strips[1], "..........");
    bt_timeline_free(&timeline);
}

Test(timeline, keeps_the_share_of_bubbles_narrower_than_a_cell)
{
    static bt_event events[1000];
    for (int i = 0; i < 1000; i++)
        events[i] = pass(0, BT_FORWARD, i, i + 0.75);
    bt_timeline timeline = {
        .step_seconds = 1000, .events = events, .event_count = 1000, .device_count = 1};
    cr_assert_eq(count_of(bt_timeline_strips(&timeline.arena, &timeline, 40)[0], "."), 10);
    bt_timeline_free(&timeline);
}

Test(timeline, a_million_events_on_1024_devices_take_under_3_mb)
{
    enum { DEVICES = 1024, EACH = 1000 };
    bt_timeline timeline = {.step_seconds = EACH, .device_count = DEVICES};
    timeline.events = BT_NEW(&timeline.arena, bt_event, DEVICES * EACH);
    timeline.devices = BT_NEW(&timeline.arena, bt_device_use, DEVICES);
    for (int d = 0; d < DEVICES; d++)
        for (int i = 0; i < EACH; i++)
            timeline.events[timeline.event_count++] = pass(d, BT_FORWARD, i, i + 0.5);
    json_t *packed = bt_timeline_to_json(&timeline);
    bt_buffer text = {0};
    bt_json_print(&text, packed, 0);
    cr_assert_eq(json_array_size(at_path(packed, "rows")), DEVICES);
    cr_assert_lt(text.length, 3000000);
    cr_assert_geq(count_of(text.data, "\"events\""), 60);
    bt_buffer_free(&text);
    json_decref(packed);
    bt_timeline_free(&timeline);
}

Test(timeline, the_plan_command_draws_it)
{
    write_transformer(2, NULL, false);
    const char *text = baton_output(
        "plan p.json --devices-per-host 2 --global-batch 4 --stages 2 --straight --schedule gpipe");
    assert_contains(text, "\n       0  FF");
    assert_contains(text, "\n       1  ..");
}
