/* Making and verifying bundles in one process. */
#include "api/calls.h"
#include "kernels/set.h"

/* fixtures/make_layers.py has a case for each layer, with outputs and gradients from PyTorch. */
Test(bundle, every_layer_matches_pytorch_with_every_kernel_set)
{
    for (const bt_kernel_set *const *set = bt_kernel_sets; *set; set++) {
        if (!(*set)->is_supported())
            continue;
        command_result result =
            run_shell("BATON_KERNELS=%s '%s' verify '%s' --rtol 1e-5 --atol 1e-5", (*set)->name,
                      build_path("baton"), source_path("tests/api/fixtures/layers.safetensors"));
        cr_assert_eq(result.status, 0, "%s: %s", (*set)->name, result.err);
    }
}

Test(bundle, the_first_format_versions_open)
{
    command_result result =
        run_baton(0, "verify '%s'", source_path("tests/samples/bundle-v1.safetensors"));
    cr_assert_eq(result.status, 0, "%s", result.err);
    result = run_baton(0, "bundle --model '%s' --cases '%s' -o b.safetensors",
                       source_path("examples/bundle/codec.json"),
                       source_path("tests/samples/cases-v1.json"));
    assert_contains(result.out, "3 cases");
    cr_assert_eq(run_baton(0, "verify b.safetensors").status, 0);
}

Test(bundle, a_seed_gives_one_bundle)
{
    const char *model = source_path("tests/fixtures/transformers/llama/model");
    for (int i = 0; i < 3; i++)
        cr_assert_eq(run_baton(0, "bundle --model '%s' --seed %d -o %d", model, i / 2, i).status,
                     0);
    cr_assert_eq(run_shell("cmp 0 1 && ! cmp 0 2").status, 0);
    assert_contains(run_baton(0, "verify 2 --rtol 0 --atol 0").out, "OK: 9 of 9 cases");
}

Test(bundle, holds_an_adapter)
{
    const char *folder = source_path("tests/fixtures/transformers/gpt2");
    command_result result = run_baton(
        0, "bundle --model '%s/model' --adapter '%s/adapter' --methods train -o b", folder, folder);
    cr_assert_eq(result.status, 0, "%s", result.err);
    cr_assert_eq(run_shell("grep -aq 'gradients/[a-z0-9_.]*lora_B' b").status, 0);
    assert_contains(run_baton(0, "verify b").out, "OK: 3 of 3 cases");
}

/* y = 2 x. The first case is right, and the second as given. */
static command_result verify_expecting(const char *expected, const char *flags)
{
    scratch_graph("'inputs': [{'name': 'x', 'shape': [2]}],"
                  "'layers': [{'name': 'w', 'type': 'constant', 'value': 2, 'trainable': true},"
                  "{'name': 't', 'type': 'constant', 'shape': [2]},"
                  "{'name': 'y', 'type': 'multiply', 'inputs': ['x', 'w']},"
                  "{'name': 'loss', 'type': 'mean_squared_error', 'inputs': ['y', 't']}]");
    scratch_json("cases.json",
                 test_format("{'format': 'baton-cases', 'version': 1, 'cases': ["
                             "{'inputs': {'x': [1, 1]}, 'outputs': {'y': [2, 2]}},"
                             "{'name': 'big', 'inputs': {'x': [[1, 0], [500, 0]]}, %s}]}",
                             expected));
    command_result made = run_baton(0, "bundle --model graph.json --cases cases.json -o b");
    cr_assert_eq(made.status, 0, "%s", made.err);
    return run_baton(0, "verify b %s", flags);
}

Test(bundle, the_furthest_value_is_judged_against_its_tolerance)
{
    const char *off = "'outputs': {'y': [[2.01, 0], [1001, 0]]}";
    command_result result = verify_expecting(off, "");
    cr_assert_eq(result.status, 1);
    assert_contains(result.err, "1 of 2 cases fail; furthest off: method 'forward', case big, "
                                "output 'y', element [0, 0]: expected 2.00999999, got 2 ");
    assert_contains(verify_expecting(off, "--atol 0.1").err, "element [1, 0]: expected 1001");
    cr_assert_eq(verify_expecting(off, "--rtol 0.01").status, 0);

    json_t *report = parse_json(verify_expecting(off, "--json").out);
    json_t *method = json_array_get(json_object_get(report, "methods"), 0);
    cr_assert(json_is_false(json_object_get(report, "passed")));
    cr_assert_eq(json_integer_value(json_object_get(method, "mismatches")), 2);
}

Test(bundle, losses_and_gradients_are_compared)
{
    cr_assert_eq(verify_expecting("'loss': 250001, 'gradients': {'w': 250001}", "").status, 0);
    assert_contains(verify_expecting("'loss': 1", "").err,
                    "case big, loss: expected 1, got 250001");
    assert_contains(verify_expecting("'gradients': {'w': 1}", "").err, "gradient of 'w'");
    assert_contains(verify_expecting("'loss': 1e300", "--rtol 1").err, "expected inf");
}

Test(bundle, integers_are_exact_whatever_the_tolerance)
{
    scratch_json("cases.json",
                 "{'format': 'baton-cases', 'version': 1, 'cases': [{'method': 'decode',"
                 "'inputs': {'x': [[4097, 0], [0, 0]], 'q': [[4097, 0], [0, 0]]},"
                 "'outputs': {'decoded': [[16785412, 4], [4, 4]]}}]}");
    run_baton(0, "bundle --model '%s' --cases cases.json -o b",
              source_path("examples/bundle/codec.json"));
    command_result result = run_baton(0, "verify b --rtol 1 --atol 100");
    cr_assert_eq(result.status, 1);
    assert_contains(result.err, "expected 16785412, got 16785413");
}
