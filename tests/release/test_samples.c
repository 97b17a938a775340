/* tests/samples/ keeps a file of each version of each format, named KIND-vN. Other tests check what
 * they hold; this one, that none is forgotten. */
#include <glob.h>

#include "base/common.h"
#include "base/scan.h"
#include "baton/plan.h"
#include "baton/profile.h"
#include "model/safetensors.h"
#include "runtime/saving/inventory.h"
#include "support/support.h"

/* Runs a script with the sample in $sample and the checkout in $root. */
static void run_script(const char *sample, const char *script)
{
    command_result result = run_shell("set -e; PATH='%s':$PATH sample='%s' root='%s'; %s",
                                      build_path(""), sample, source_path(""), script);
    cr_expect_eq(result.status, 0, "%s does not open: %s", sample, result.err);
}

static void open_profile(const char *sample)
{
    baton_profile *profile;
    assert_ok(baton_profile_load(&profile, sample, 0, &test_error));
    baton_profile_free(profile);
}

static void open_plan(const char *sample)
{
    baton_plan *plan;
    assert_ok(baton_plan_load(&plan, sample, &test_error));
    baton_plan_free(plan);
}

static void open_inventory(const char *sample)
{
    bt_arena arena = {0};
    bt_inventory inventory;
    const char *text = read_text(sample);
    assert_ok(bt_inventory_parse(&inventory, text, strlen(text), sample, &arena, &test_error));
    cr_expect_str_eq(inventory.files.items[0].path, "caf\u00e9/a.npy");
    cr_expect_str_eq(inventory.files.items[0].input, "images");
    bt_arena_free(&arena);
}

static void open_predictions(const char *sample)
{
    bt_safetensors *file;
    assert_ok(bt_safetensors_open(&file, sample, &test_error));
    cr_expect_str_eq(bt_safetensors_metadata(file, "format"), "baton-predictions");
    bt_safetensors_close(file);
}

/* Its reader is the PyTorch bridge, which trains from it in the second suite. */
static void open_torch_export(const char *sample)
{
    cr_expect_str_eq(json_string_value(json_object_get(parse_json(read_text(sample)), "format")),
                     "baton-torch");
    assert_contains(read_text(source_path("tests/oracle/test_bridge.py")), basename(sample));
}

static const struct {
    const char *kind;
    void (*open)(const char *sample);
    const char *script;
} kinds[] = {
    {"adapter", .script = "baton inspect --model \"$root/tests/fixtures/transformers/gpt2/model\" "
                          "--adapter \"$sample\""},
    {"bundle", .script = "baton verify \"$sample\""},
    {"calibration", .script =
                        "baton simulate --model gpt2 --seq-len 64 --device h100 --layout dp=8 "
                        "--global-batch 8 --micro-batch 1 --calibration \"$sample\""},
    {"cases", .script = "baton bundle --model \"$root/examples/bundle/codec.json\" "
                        "--cases \"$sample\" -o bundle.safetensors"},
    {"checkpoint", .script = "rm -rf copy; cp -r \"$sample\" copy; cd copy; "
                             "baton train --model graph.json --data data.csv --global-batch 2 "
                             "--threads 1 --steps 6 --out run --resume 2>&1 | tee log >&2; "
                             "grep -q 'resuming after' log; test -d run/model"},
    {"cluster", .script = "baton cluster --cluster \"$sample\""},
    /* An entry that does not open would be made again. */
    {"data-cache",
     .script = "mkdir -p lm; echo '{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_embd\": 8, "
               "\"n_head\": 1, \"n_layer\": 1, \"n_positions\": 2}' >lm/config.json; "
               "printf xyz >text; export BATON_CACHE=$PWD/entries; "
               "baton eval --model lm --data text; cp \"$sample\" entries/data-*.cache; "
               "baton eval --model lm --data text; cmp \"$sample\" entries/data-*.cache >&2"},
    {"graph", .script = "baton inspect --model \"$sample\""},
    {"inventory", .open = open_inventory},
    {"plan", .open = open_plan},
    {"plans", .script = "mkdir logged; cd logged; cp \"$sample\" plans.jsonl; "
                        "cp \"$root/tests/samples/profile-v1.json\" profile.json; "
                        "baton cluster --devices-per-host 2 -o cluster.json; "
                        "baton plan profile.json --cluster cluster.json --global-batch 8 "
                        "-o plan.json; baton report --run . --json | grep -q moved_bytes"},
    {"predictions", .open = open_predictions},
    {"profile", .open = open_profile},
    {"torch", .open = open_torch_export},
};

Test(samples, every_file_opens)
{
    glob_t found;
    cr_assert_eq(glob(source_path("tests/samples/*"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *sample = found.gl_pathv[i];
        int k = 0;
        while (k < BT_COUNT(kinds) &&
               !bt_starts_with(basename(sample), test_format("%s-v", kinds[k].kind)))
            k++;
        if (k == BT_COUNT(kinds))
            cr_expect_fail("nothing opens %s: add its kind to " __FILE__, sample);
        else if (kinds[k].open)
            kinds[k].open(sample);
        else
            run_script(sample, kinds[k].script);
    }
    globfree(&found);
}
