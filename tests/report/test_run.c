#include "base/common.h"
#include "report/inputs.h"

static void write_folder(void)
{
    write_transformer(2, NULL, false);
    baton_output("cluster --devices-per-host 2 -o cluster.json");
    baton_output("plan p.json --cluster cluster.json --global-batch 4 -o plan.json");
    scratch_text("profile.json", read_text(scratch_path("p.json")));
}

#define STEP(step, loss, rest)                                                                     \
    "{\"step\": " #step ", \"loss\": " #loss ", \"step_seconds\": " #step rest "}\n"

Test(run, works_before_the_first_step)
{
    write_folder();
    assert_contains(baton_output("report --run . -o r.html"), "has not finished a step yet");
}

Test(run, reads_a_job_that_is_still_writing)
{
    write_folder();
    scratch_text("metrics.jsonl", STEP(1, 4.0, "") STEP(2, 3.0, ", \"eval_loss\": 3.5")
                                      STEP(3, 2.0, "") "{\"step\": 4, \"loss\": 1");
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(number_at(report, "run.steps"), 3);
    cr_assert_eq(number_at(report, "run.loss"), 2);
    cr_assert_eq(number_at(report, "run.eval_loss"), 3.5);
    cr_assert_eq(number_at(report, "run.step_seconds"), 2);
    assert_contains(baton_output("report --run . --csv"), "\n2,3,3.5,,,,2,\n");
}

Test(run, a_step_that_was_redone_counts_once)
{
    write_folder();
    scratch_text("metrics.jsonl", STEP(1, 4, "") STEP(2, 9, "") STEP(3, 9, "") STEP(2, 3, ""));
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(json_array_size(at_path(report, "metrics")), 2);
    cr_assert_eq(number_at(report, "metrics.1.loss"), 3);
}

Test(run, averages_a_long_run)
{
    write_folder();
    bt_buffer lines = {0};
    for (int step = 1; step <= 12000; step++)
        bt_buffer_printf(&lines, "{\"step\": %d, \"loss\": %d}\n", step, step);
    scratch_text("metrics.jsonl", lines.data);
    bt_buffer_free(&lines);
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(json_array_size(at_path(report, "metrics")), 4000);
    cr_assert_eq(number_at(report, "metrics.1.loss"), 5);
    cr_assert_eq(number_at(report, "run.loss"), 12000);
}

#define EVENT(category, name, rank, start, length, step)                                           \
    "{\"ph\": \"X\", \"cat\": \"" category "\", \"name\": \"" name "\", \"pid\": " #rank           \
    ", \"ts\": " #start ", \"dur\": " #length ", \"args\": {\"step\": " #step "}},"

Test(run, shows_the_traced_step_of_median_length)
{
    write_folder();
    /* clang-format off */
    scratch_text("trace.json", "{\"traceEvents\": ["
        EVENT("pass", "0F0", 0, 0, 900, 1)
        EVENT("pass", "0F0", 0, 1000, 100, 2)
        EVENT("wait", "wait", 1, 1000, 100, 2)
        EVENT("pass", "1B0", 1, 1100, 200, 2)
        EVENT("pass", "0F0", 0, 2000, 50, 3)
        "{\"ph\": \"M\", \"name\": \"process_name\", \"pid\": 0}]}");
    /* clang-format on */
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(number_at(report, "traced.step"), 2);
    cr_assert_float_eq(number_at(report, "traced.step_seconds"), 300e-6, 1e-12);
    cr_assert_float_eq(number_at(report, "traced.compute_seconds.1"), 200e-6, 1e-12);
}

Test(run, names_a_broken_line)
{
    write_folder();
    scratch_text("metrics.jsonl", STEP(1, 4, "") "garbage\n" STEP(2, 3, ""));
    command_result result = run_baton(0, "report --run .");
    cr_assert_eq(result.status, 2);
    assert_contains(result.err, "metrics.jsonl:2: not a line of JSON");
}

Test(run, shows_each_plan_and_what_its_switch_gained)
{
    write_folder();
    scratch_text("metrics.jsonl",
                 STEP(1, 4, "") STEP(2, 4, "") STEP(3, 4, "") STEP(4, 4, "") STEP(5, 4, ""));
    scratch_text(
        "plans.jsonl",
        "{\"step\": 1, \"plan\": 1, \"stages\": 1, \"ranks\": 2}\n"
        "{\"step\": 3, \"plan\": 2, \"stages\": 2, \"ranks\": 2, \"earlier_step_seconds\": 6,"
        " \"cause\": \"rank 1 (<b>) is slow\"}\n");
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(number_at(report, "plans.0.step_seconds"), 1);
    cr_assert_eq(number_at(report, "plans.1.step_seconds"), 4);
    cr_assert_eq(number_at(report, "plans.1.gain"), 1.5);
    const char *text = baton_output("report --run . -o r.html");
    assert_contains(text, "rank 1 (<b>) is slow");
    assert_contains(text, "1.50×");
    cr_assert_null(strstr(read_text(scratch_path("r.html")), "(<b>)"));
}

Test(run, prefers_the_corrected_figures)
{
    write_folder();
    baton_output("simulate p.json --devices-per-host 2 --device-speed 0.01 --plan plan.json -o "
                 "corrected.json");
    double planned =
        number_at(parse_json(read_text(scratch_path("plan.json"))), "predicted.step_seconds");
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_gt(number_at(report, "plan.step_seconds"), 10 * planned);
}

Test(run, reads_the_sample_of_a_log_of_plans)
{
    write_folder();
    scratch_text("plans.jsonl", read_text(source_path("tests/samples/plans-v1.jsonl")));
    json_t *report = parse_json(baton_output("report --run . --json"));
    cr_assert_eq(number_at(report, "plans.1.step"), 3);
    cr_assert_eq(number_at(report, "plans.1.moved_bytes"), 55853056);
}
