/* Runs that switch plans, against one process. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/file.h"
#include "runtime/jobs.h"

#define RESTLESS MPIRUN " -n %d \"$RESTLESS\" "

static void set_up(void)
{
    write_inputs();
    setenv("RESTLESS", build_path("tests/replanning/baton-restless"), 1);
}

TestSuite(switches, .init = set_up);

static double last_plan(const char *run)
{
    const json_t *metrics = read_metrics(run);
    return metric(metrics, (int)json_array_size(metrics), "plan");
}

Test(switches, without_replicas_give_one_process_s_bits)
{
    const char *flags = TRAIN " --micro-batch 1 --steps 30 --clip 1 --eval-data text.txt "
                              "--checkpoint-every 4";
    assert_succeeded(run_baton(0, "%s --out one", flags));
    command_result result = run_shell(
        "RESTLESS_STRAIGHT=1 " RESTLESS "%s --out many --plan plan2.json --replan auto", 2, flags);
    assert_succeeded(result);
    assert_same_run("many", "one", 0);
    const json_t *metrics = read_metrics("many");
    for (int step = 1; step <= 30; step++) {
        cr_assert_eq((int)metric(metrics, step, "plan"), (step + 2) / 3);
        cr_assert_gt(metric(metrics, step, "predicted_step_seconds"), 0);
    }
    cr_assert_eq(metric(metrics, 30, "eval_loss"), metric(read_metrics("one"), 30, "eval_loss"));
    assert_contains(result.err, "plan 10: in place after");
    assert_succeeded(run_shell("\"$BATON\" report --run many | grep -q 'under plan 10'"));
    assert_succeeded(run_shell("test -f many/plan-9.json && test $(wc -l <many/plans.jsonl) = 10"));
}

/* SGD, since Adam blows the rounding of a gradient near zero up to a whole step. */
Test(switches, with_replicas_agree_to_rounding)
{
    const char *flags =
        TRAIN " --micro-batch 1 --steps 40 --optimizer sgd --lr 0.01 --momentum 0.9";
    assert_succeeded(run_baton(0, "%s --out one", flags));
    assert_succeeded(run_shell("RESTLESS_STEPS=2 " RESTLESS "%s --out many", 4, flags));
    cr_assert_eq(last_plan("many"), 20);
    assert_same_run("many", "one", 1e-4);
}

Test(switches, move_frozen_weights_in_their_own_form)
{
    scratch_text("gpt/config.json",
                 "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": "
                 "16, \"n_embd\": 128, \"n_layer\": 2, \"n_head\": 2}");
    const char *flags = TRAIN " --micro-batch 1 --steps 12 --lora-rank 2 --frozen-weights int4 "
                              "--precision mixed";
    assert_contains(run_baton(0, "%s --out one", flags).err, "frozen weights: int4");
    assert_succeeded(run_shell(
        "RESTLESS_STRAIGHT=1 " RESTLESS "%s --out many --plan plan2.json --replan auto", 2, flags));
    cr_assert_eq(last_plan("many"), 4);
    assert_succeeded(run_shell("cmp one/adapter/adapter_model.safetensors "
                               "many/adapter/adapter_model.safetensors"));
}

Test(switches, stay_within_the_memory_limit)
{
    need_memory_limits();
    /* 50 MB of weights, and four times that in training. */
    scratch_text("gpt/config.json",
                 "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": "
                 "16, \"n_embd\": 256, \"n_layer\": 16, \"n_head\": 2}");
    assert_succeeded(run_shell("RESTLESS_STEPS=2 " RESTLESS TRAIN
                               " --micro-batch 1 --steps 12 --device-memory 170MB --out run "
                               "--checkpoint-every 0",
                               2));
    cr_assert_geq(last_plan("run"), 4);
    struct rusage largest_process;
    getrusage(RUSAGE_CHILDREN, &largest_process);
    cr_assert_gt(1024.0 * (double)largest_process.ru_maxrss, 100e6);
    cr_assert_leq(1024.0 * (double)largest_process.ru_maxrss, 170e6);
}

Test(switches, are_off_with_a_plan_file_or_with_never)
{
    assert_succeeded(run_shell(RESTLESS TRAIN " --steps 7 --plan plan2.json --out given", 2));
    cr_assert_eq(last_plan("given"), 1);
    assert_succeeded(run_shell(RESTLESS TRAIN " --steps 7 --replan never --out never", 2));
    cr_assert_eq(last_plan("never"), 1);
    assert_failed(run_baton(0, TRAIN " --steps 1 --replan often --out bad"), 2, "'often'");
}

Test(switches, a_resumed_run_counts_its_plans_on)
{
    const char *flags = TRAIN " --out run --resume";
    assert_succeeded(run_baton(2, "%s --steps 2 --plan plan2.json", flags));
    assert_succeeded(run_baton(2, "%s --steps 4 --plan plan2.json", flags));
    cr_assert_eq(last_plan("run"), 1);
    assert_succeeded(run_baton(0, "%s --steps 6", flags));
    cr_assert_eq(metric(read_metrics("run"), 5, "plan"), 2);
    cr_assert(bt_path_exists(scratch_path("run/plan-1.json")));
}

static double predicted_by(const json_t *plan)
{
    return json_number_value(json_object_get(json_object_get(plan, "predicted"), "step_seconds"));
}

Test(switches, the_first_prediction_is_the_plan_s_and_the_next_run_has_that_plan)
{
    const char *flags = TRAIN " --steps 9 --micro-batch 2";
    assert_succeeded(run_baton(0, "%s --out run", flags));
    const json_t *again = parse_json(run_baton(0, "%s --dry-run --json", flags).out);
    const json_t *first = read_json("run/plan.json");
    cr_assert(json_equal(json_object_get(again, "programs"), json_object_get(first, "programs")));
    cr_assert_float_eq(
        metric(read_metrics("run"), 1, "predicted_step_seconds") / predicted_by(first), 1, 1e-5);
}
