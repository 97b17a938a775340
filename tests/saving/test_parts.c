/* What saving decides without other ranks. */
#include "base/common.h"
#include "model/files/listing.h"
#include "runtime/jobs.h"
#include "runtime/saving/inventory.h"
#include "runtime/train/saver.h"

Test(period, follows_whatever_costs_most)
{
    cr_assert_float_eq(bt_checkpoint_period(0.001, 0.01, 1e6), 10, 1e-9, "an adapter");
    cr_assert_float_eq(bt_checkpoint_period(2, 2, 1e6), 200, 1e-9, "a stall");
    cr_assert_float_eq(bt_checkpoint_period(0.1, 90, 1e6), 900, 1e-9, "a slow disk or link");
    cr_assert_float_eq(bt_checkpoint_period(1, 3, 1.5e9), 300, 1e-9, "wear");
    cr_assert_float_eq(bt_checkpoint_period(1, 3, 1e11), 600, 1e-9, "wear alone has a limit");
}

static const char *list(bt_arena *arena, void (*lister)(bt_file_list *, const char *),
                        const char *name)
{
    bt_file_list files = {.arena = arena};
    const char *names = "";
    lister(&files, scratch_path(name));
    for (int i = 0; i < files.count; i++)
        names = test_format("%s %s", names, files.items[i].path + strlen(scratch_path("")));
    return names;
}

Test(listing, has_what_loading_reads_and_no_more)
{
    bt_arena arena = {0};
    assert_succeeded(run_shell(
        "mkdir -p lm/onnx graphs; cd lm; touch a.safetensors b.safetensors pytorch_model.bin "
        "onnx/model.onnx tokenizer.json; echo {} >config.json; echo '{\"weight_map\": {\"x\": "
        "\"a.safetensors\", \"y\": \"b.safetensors\", \"z\": \"a.safetensors\"}}' "
        ">model.safetensors.index.json; "
        "echo '{\"layers\": [], \"weights\": \"../lm/b.safetensors\"}' >../graphs/net.json"));
    cr_expect_str_eq(list(&arena, bt_list_model, "lm"),
                     " lm/config.json lm/tokenizer.json lm/model.safetensors.index.json"
                     " lm/a.safetensors lm/b.safetensors");
    cr_expect_str_eq(list(&arena, bt_list_model_without_weights, "lm/config.json"),
                     " lm/config.json lm/tokenizer.json");
    cr_expect_str_eq(list(&arena, bt_list_model, "graphs/net.json"),
                     " graphs/net.json graphs/../lm/b.safetensors");
    cr_expect_str_eq(list(&arena, bt_list_tokenizer, "lm/tokenizer.json"),
                     " lm/tokenizer.json lm/config.json");
    cr_expect_str_empty(list(&arena, bt_list_model, "graphs"));
    cr_expect_str_empty(list(&arena, bt_list_adapter, "lm"));
    bt_arena_free(&arena);
}

Test(inventory, keeps_any_name_and_every_copy_below_its_folder)
{
    const char *const cases[][2] = {{"../../../x", "/root/x"},
                                    {"/a/./b//../c", "/root/a/c"},
                                    {"100%41 \xe9\n\"", "/root/w/100%41 \xe9\n\""}};
    for (int i = 0; i < BT_COUNT(cases); i++) {
        char path[PATH_MAX];
        bt_arena arena = {0};
        bt_buffer text = {0};
        bt_inventory read;
        bt_inventory_print(&text, &(bt_inventory){.path = cases[i][0], .working_folder = "/w"});
        assert_ok(bt_inventory_parse(&read, text.data, text.length, "note", &arena, &test_error));
        bt_inventory_place place = {.kind = BT_PLACE_COPY, .root = "/root"};
        cr_expect_str_eq(bt_inventory_path(path, &read, &place, read.path), cases[i][1]);
        bt_buffer_free(&text);
        bt_arena_free(&arena);
    }
}

#define ALONE TRAIN " --micro-batch 1 --out run --resume"

TestSuite(lock, .init = write_inputs);

/* The holder stands for a rank that hangs, and later writes to its log. */
Test(lock, yields_only_to_a_later_job_of_the_same_launch)
{
    assert_succeeded(run_shell("BATON_LAUNCH_ID=one $BATON " ALONE " --steps 2"));
    const char *script = "exec 8<run/.lock 9>>run/metrics.jsonl; flock 8; "
                         "BATON_LAUNCH_ID=%s $BATON " ALONE " --steps 4 8<&- && echo late >&9";
    assert_failed(run_shell(script, "two"), 2, "another job is running");
    assert_succeeded(run_shell(script, "one"));
    cr_assert_eq(json_array_size(read_metrics("run")), 4);
}
