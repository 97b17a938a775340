/* Cases and bundles that must be refused. */
#include "api/calls.h"
#include "base/file.h"
#include "baton/bundle.h"

static void assert_case_refused(const char *one_case, const char *message)
{
    const char *graph =
        scratch_graph("'inputs': [{'name': 'ids', 'dtype': 'int32', 'shape': [3], 'ragged': true}],"
                      "'layers': [{'name': 'table', 'type': 'embedding', 'rows': 5, 'width': 1}]");
    baton_bundle_options options;
    baton_bundle_options_init(&options, sizeof options);
    options.threads = 1;
    options.cases = scratch_json(
        "cases.json",
        test_format("{'format': 'baton-cases', 'version': 1, 'cases': [%s]}", one_case));
    baton_model *model;
    assert_ok(baton_model_load(&model, graph, NULL, &test_error));
    assert_refused(baton_bundle_create(model, scratch_path("b"), &options, &test_error), message);
    assert_contains(test_error.message, "cases.json");
    cr_assert_not(bt_path_exists(scratch_path("b")));
    baton_model_free(model);
}

Test(bundle_inputs, bad_cases_name_their_place_and_cause)
{
    const char *cases[][2] = {
        {"", "has no cases"},
        {"{}", "has no tensors"},
        {"{'method': 'froward', 'inputs': {'ids': [1]}}", "'forward'"},
        {"{'input': {'ids': [1]}}", "'inputs'"},
        {"{'inputs': {'id': [1]}}", "has no input 'id'"},
        {"{'inputs': {'ids': [[1, 2], [3]]}}", "inputs.ids[1]: expected an array of 2"},
        {"{'inputs': {'ids': [1, null]}}", "ids[1]: expected a number"},
        {"{'inputs': {'ids': []}}", "has shape [0]"},
        {"{'inputs': {'ids': [1, 2, 3, 4]}}", "has shape [4], but the model's is int32 [<=3]"},
        {"{'inputs': {'ids': [1, 2.5]}}", "element 1 is not a whole number"},
        {"{'inputs': {'ids': [1, 5]}}", "case 0: element 1 of input 'ids' is 5"},
        {"{'inputs': {'ids': [[1], [2]]}, 'lengths': [1, 2]}", "sample 1 has length 2"},
        {"{'inputs': {'ids': [[1], [2]]}, 'outputs': {'table': [[1]]}}", "has 1 sample"},
        {"{'inputs': {'ids': [1, 2]}, 'outputs': {'table': [[1]]}}", "has 1 positions"},
        {"{'inputs': {'ids': [1]}, 'loss': 0}", "has no loss"},
        {"{'inputs': {'ids': [1]}, 'gradients': {'table.wieght': 0}}", "mean 'table.weight'"},
        {"{'outputs': {'table': [[1]]}}", "input 'ids' is missing"},
        {"{'lengths': [1]}", "input 'ids' is missing"},
        {"{'name': 'a', 'inputs': {'ids': [1]}}, {'name': 'a', 'inputs': {'ids': [1]}}", "earlier"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++)
        assert_case_refused(cases[i][0], cases[i][1]);
}

static void assert_edit_refused(const char *edit, const char *message)
{
    baton_bundle *bundle;
    cr_assert_eq(
        run_shell("LC_ALL=C %s <'%s' >b", edit, source_path("examples/bundle/codec.safetensors"))
            .status,
        0);
    assert_refused(baton_bundle_load(&bundle, scratch_path("b"), &test_error), message);
    cr_assert_null(bundle);
}

Test(bundle_inputs, damaged_bundles_are_refused)
{
    assert_edit_refused("head -c -9", scratch_path("b"));
    assert_edit_refused("sed 's/baton-bundle/baton-bungle/'", "no bundle");
    assert_edit_refused("sed 's/\"version\":\"1\"/\"version\":\"2\"/'", "is version 2");
    assert_edit_refused("sed 's/multiply/multiplx/'", "unknown layer type");
    assert_edit_refused("sed 's|cases/decode/3/o|cases/decodx/3/o|'", "'decode'");
    assert_edit_refused("sed 's|cases/decode/3/outputs|weights/decode/outputs|'",
                        "case 3: expects no output");
    assert_edit_refused("sed 's|decode/3/outputs|decode/3/outputz|'", "'outputs'");
}

Test(bundle_inputs, a_bundle_does_not_replace_the_weights)
{
    const char *weights = source_path("examples/xor/weights.safetensors");
    run_shell("cp '%s' w.safetensors", weights);
    command_result result =
        run_baton(0, "bundle --model '%s' --weights w.safetensors -o ./w.safetensors",
                  source_path("examples/xor/model.json"));
    cr_assert_eq(result.status, 2);
    cr_assert_eq(run_shell("cmp '%s' w.safetensors", weights).status, 0);
}
