/* `baton launch` on localhost alone. */
#include "base/common.h"
#include "launch/launches.h"

TestSuite(one_host, .init = write_inputs);

static command_result launch(const char *arguments)
{
    return run_script(test_format("start %s; wait $launch", arguments));
}

Test(one_host, a_quiet_run_is_that_of_mpirun_and_its_folder_is_then_refused)
{
    scratch_text("flags.yaml", "steps: 3\nplan: plan2.json\nout: 'my run; $x'\njson: true\n");
    command_result result = launch("-- " STEADY " --config flags.yaml");
    assert_succeeded(result);
    cr_assert_eq(json_integer_value(json_object_get(parse_json(result.out), "step")), 3);
    assert_contains(result.err, "2 ranks on 1 host");
    assert_contains(result.err, "the result is in my run; $x on localhost");
    assert_undisturbed("my run; $x");

    result = launch("-n 1 -- " STEADY " --steps 3 --out 'my run; $x'");
    assert_failed(result, 2, "holds an earlier run; add --resume");
    cr_assert_eq(count_of(result.err, "starts on"), 1, "%s", result.err);
}

Test(one_host, what_would_recur_is_not_tried_again)
{
    const struct {
        const char *arguments, *message;
        int status, jobs;
    } cases[] = {
        {"", "-- train ... is required", 2, 0},
        {"-- plan", "only train can follow --", 2, 0},
        {"-- " STEADY " --step 3", "did you mean '--steps'?", 2, 0},
        {"-- " STEADY, "--out is required", 2, 0},
        {"-H localhost -- " ENDLESS, "-H: launch chooses the hosts itself", 2, 0},
        {"-np all -- " ENDLESS, "-np: 'all' is not a number of ranks", 2, 0},
        {"--hostfile none -- " ENDLESS, "none: cannot", 2, 0},
        {"--mpirun ./none -- " ENDLESS, "./none: cannot run", 2, 0},
        {"--no-such-flag -- " ENDLESS, "cannot start baton with these flags", 2, 0},
        {"-- " ENDLESS " --data none.txt", "none.txt", 2, 1},
        {"-n 1 -- " ENDLESS " --lr 1e30", "not finite", 1, 1},
    };
    for (int i = 0; i < BT_COUNT(cases); i++) {
        command_result result = launch(cases[i].arguments);
        assert_failed(result, cases[i].status, cases[i].message);
        cr_assert_eq(count_of(result.err, "starts on"), cases[i].jobs, "%s", result.err);
    }
}

Test(one_host, a_run_outlives_its_ranks_and_its_mpirun)
{
    command_result result = run_script(
        "start --host-timeout 1s --max-failures 99 -- " ENDLESS " --plan plan2.json --json\n"
        "await_training; kill -KILL $(ranks | head -1)\n"
        "await_training; kill -STOP $(ranks | tail -1)\n"
        "await_training; kill -TERM $(ranks | tail -1)\n"
        "await_training; kill -KILL $(processes '(run|exec) .*baton train')\n"
        "await_training; stop INT; await_no_process");
    assert_succeeded(result);
    cr_assert_str_eq(json_string_value(json_object_get(parse_json(result.out), "stopped_by")),
                     "request");
    assert_undisturbed("run");
}

Test(one_host, nothing_outlives_a_killed_launch_but_other_jobs)
{
    assert_succeeded(run_script("mkdir tmp; export TMPDIR=$PWD/tmp\n"
                                "start -n 1 -- " ENDLESS "-other; other=$launch; await_training\n"
                                "start -n 1 -- " ENDLESS "-own; await 'starts on'\n"
                                "until [ -s run-own/metrics.jsonl ]; do sleep 0.02; done\n"
                                "kill -STOP $(ranks run-own); kill -KILL $launch\n"
                                "while [ \"$(ranks run-own)\" ]; do sleep 0.02; done\n"
                                "launch=$other; stop USR1; await_no_process\n"
                                "[ $(grep -c 'starts on' log) = 2 ]; rmdir tmp"));
}

/* The script stands in for mpirun, and does `body` for a job. */
static void write_mpirun(const char *body)
{
    scratch_text("mpirun", test_format("#!/bin/bash\n"
                                       "[[ $* == *' train '* ]] || exec " MPIRUN " \"$@\"\n%s\n",
                                       body));
    assert_succeeded(run_shell("chmod +x mpirun"));
}

Test(one_host, an_mpirun_that_lingers_is_ended)
{
    write_mpirun(MPIRUN " \"$@\"; trap '' TERM; sleep 1000");
    command_result result = run_script("start --mpirun ./mpirun --host-timeout 1s -n 1 -- " STEADY
                                       " --steps 2 --out run\n"
                                       "wait $launch; [ -z \"$(processes 'sleep 1000')\" ]");
    assert_succeeded(result);
    assert_contains(result.err, "ending mpirun, which lingers");
    assert_contains(result.out, "Finished step 2.");
}

Test(one_host, failures_without_progress_are_tried_ever_later_and_then_given_up)
{
    assert_succeeded(run_shell("mkdir run; ln -s /dev/full run/metrics.jsonl"));
    command_result result =
        launch("--host-timeout 4s --max-failures 3 -n 1 -- " ENDLESS " --resume");
    assert_failed(result, 1, "giving up after 3 failures with no new checkpoint");
    assert_contains(result.err, "the next job starts in 400 ms");
    assert_contains(strstr(result.err, "giving up"), "No space left");
}

Test(one_host, the_time_limit_is_for_all_jobs_together)
{
    write_mpirun("echo \"$*\" | grep -o 'max-time=[0-9.]*' | cut -d= -f2 >>limits\n"
                 "exec " MPIRUN " \"$@\"");
    command_result result = run_script("start --mpirun ./mpirun -n 1 -- " ENDLESS " --max-time 1h\n"
                                       "await_training; kill -KILL $(ranks); await_training; stop\n"
                                       "awk 'NR == 1 { first = $1 } END { exit !(3000 < $1 && $1 < "
                                       "first && first < 3600) }' limits");
    assert_succeeded(result);
}
