#include <math.h>

#include "runtime/jobs.h"

TestSuite(scale, .init = write_inputs);

/* The stages of plan2.json, on two ranks each. */
static void write_two_pipelines(int global_batch)
{
    assert_succeeded(run_shell("sed 's/\\[1\\]/[2, 3]/; s/\\[0\\]/[0, 1]/; s/\"global_batch\": 4/"
                               "\"global_batch\": %d/' plan2.json > plan4.json",
                               global_batch));
}

/* The two programs have the checks. */
Test(scale, a_late_host_neither_holds_up_the_others_nor_is_flooded)
{
    command_result result =
        run_shell(MPIRUN " -n 13 '%s'", build_path("tests/scale/run-wide-sync"));
    assert_succeeded(result);
    assert_contains(result.out, "13 buckets agree");
}

Test(scale, a_callback_is_asked_for_every_sample_though_a_rank_keeps_only_its_own)
{
    write_two_pipelines(8);
    command_result result =
        run_shell(MPIRUN " -n 4 '%s' plan4.json", build_path("tests/scale/run-callback"));
    assert_succeeded(result);
    assert_contains(result.out, "3 losses agree");
}

Test(scale, a_trace_has_every_pass_of_ranks_with_hundreds)
{
    enum { RANKS = 4, GLOBAL_BATCH = 400 };
    int passes[RANKS] = {0};
    write_two_pipelines(GLOBAL_BATCH);
    assert_succeeded(run_baton(RANKS, "train --model gpt --data text.txt --threads 1 --steps 1 "
                                      "--plan plan4.json --out run"));
    const json_t *events = json_object_get(read_json("run/trace.json"), "traceEvents");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const char *category = json_string_value(json_object_get(event, "cat"));
        passes[json_integer_value(json_object_get(event, "pid"))] +=
            category && strcmp(category, "pass") == 0;
    }
    for (int rank = 0; rank < RANKS; rank++)
        cr_assert_eq(passes[rank], GLOBAL_BATCH, "rank %d has %d", rank, passes[rank]);
}

/* When the last such event began on a rank. */
static double last_start(const json_t *events, int rank, const char *key, const char *value)
{
    double last = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const char *own = json_string_value(json_object_get(event, key));
        if (json_integer_value(json_object_get(event, "pid")) == rank && own &&
            strcmp(own, value) == 0)
            last = fmax(last, json_number_value(json_object_get(event, "ts")));
    }
    cr_assert_gt(last, 0, "rank %d has no %s", rank, value);
    return last;
}

Test(scale, a_tied_table_takes_the_link_after_the_last_gradient_of_activations)
{
    /* Passes so long that the rank polls between them, and a table of several buckets. */
    scratch_text("gpt/config.json",
                 "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 256, "
                 "\"n_embd\": 256, \"n_layer\": 2, \"n_head\": 2}");
    command_result result =
        run_shell("'%s' --rate none \"$BATON\" " TRAIN " --steps 1 --plan plan2.json --out run",
                  source_path("tools/testbed"));
    if (result.status == 77)
        cr_skip_test("needs network namespaces");
    assert_succeeded(result);
    const json_t *events = json_object_get(read_json("run/trace.json"), "traceEvents");
    cr_assert_geq(last_start(events, 1, "name", "gradients"),
                  last_start(events, 1, "cat", "message"));
}
