/* Checkpoints on hosts that share no folder. */
#include "saving/hosts.h"

#define RUN SMALL_RUN " --stages 1 --checkpoint-every 2 --resume --out run"

TestSuite(copies, .init = write_first_host);

static void assert_like_one_process(const char *run, int steps)
{
    assert_succeeded(run_baton(0, SMALL_RUN " --steps %d --out whole%d", steps, steps));
    assert_same_run(run, test_format("whole%d", steps), ROUNDING);
}

static void assert_parts_are_on_two(const char *hosts, int step, int parts)
{
    for (int part = 0; part < parts; part++)
        cr_assert_eq(count_files(test_format("host[%s]/run/checkpoints/step-%08d/rank-%05d.*",
                                             hosts, step, part)),
                     2, "part %d", part);
}

Test(copies, hosts_are_lost_one_after_another)
{
    command_result result = run_on("0123", RUN " --steps 4");
    assert_succeeded(result);
    assert_contains(result.err, "checkpoint of step 2 is finished");
    assert_parts_are_on_two("0123", 4, 4);

    /* It has no step to take, so only the resume can have made the copies. */
    assert_succeeded(run_on("123", RUN " --steps 4"));
    assert_parts_are_on_two("123", 4, 4);

    result = run_on("32", RUN " --steps 6");
    assert_contains(result.err, "resuming after step 4");
    result = run_on("2", RUN " --steps 8");
    assert_contains(result.err, "resuming after step 6");
    assert_like_one_process("host2/run", 8);
}

/* Its parts take several chunks each, and differ in size. Adam shows any bit that is wrong. */
Test(copies, a_fresh_host_takes_the_place_of_rank_0)
{
    const char *flags = TRAIN " --micro-batch 1 --resume --checkpoint-every 1 --stats-every 1";
    assert_succeeded(run_shell("sed -i 's/: 32,/: 192,/' gpt/config.json host0/gpt/config.json"));
    assert_succeeded(run_on("012", "%s --stages 3 --steps 2 --out run", flags));
    command_result dry = run_on("312", "%s --stages 3 --steps 4 --out run --dry-run", flags);
    assert_contains(dry.out, "Steps: 2 of");
    cr_assert_eq(count_files("host3/run"), 0);
    assert_succeeded(run_on("312", "%s --stages 3 --steps 4 --out run", flags));
    assert_succeeded(run_baton(0, "%s --steps 4 --out whole", flags));
    assert_same_run("host3/run", "whole", 0);
    assert_succeeded(run_shell("cmp host3/run/metrics.jsonl host2/run/metrics.jsonl && "
                               "cmp host3/run/stats.jsonl host1/run/stats.jsonl"));
}

Test(copies, a_stale_host_returns_with_another_attempt_at_the_same_step)
{
    assert_succeeded(run_on("012", RUN " --steps 4 --keep-checkpoints 9"));
    /* Host 0 alone had renamed step 4 when it was lost, and the others came there again. */
    assert_succeeded(run_shell("rm -r host[12]/run/checkpoints/step-00000004"));
    assert_succeeded(run_on("12", RUN " --steps 4"));
    assert_succeeded(run_shell("echo stale >host0/run/metrics.jsonl; "
                               "echo '{\"stale\": 1}' >host0/run/summary.json"));
    command_result result = run_on("012", RUN " --steps 4");
    assert_succeeded(result);
    cr_assert_eq(count_of(result.err, "warning: passing"), 0, "%s", result.err);
    assert_like_one_process("host0/run", 4);
    cr_assert_null(json_object_get(read_json("host0/run/summary.json"), "stale"));
    cr_assert_eq(count_files("host1/run/model host1/run/summary.json"), 0);
    assert_succeeded(run_shell("cmp host[01]/run/checkpoints/step-00000004/checkpoint.json"));
    cr_assert_eq(count_files("host0/run/checkpoints/step-00000004/rank-*"), 0);
}

Test(copies, what_is_left_of_a_save_or_of_a_copy_is_used)
{
    assert_succeeded(run_on("012", RUN " --steps 4"));
    assert_succeeded(run_shell("cp -r host0 host0.was; cp -r host1 host1.was"));

    /* A kill came when only host 0 had renamed it, and a disk has changed a byte. */
    assert_succeeded(
        run_shell("for h in 1 2; do (cd host$h/run/checkpoints; mkdir unfinished; "
                  "mv step-00000004 unfinished/4); done; printf x | dd conv=notrunc bs=1 "
                  "seek=9000 of=host0/run/checkpoints/step-00000004/rank-00000.safetensors"));
    command_result result = run_on("012", RUN " --steps 4");
    assert_contains(result.err, "resuming after step 4");
    assert_contains(result.err, "damaged copy");
    assert_succeeded(run_shell("diff -r host0.was/run/checkpoints host0/run/checkpoints && "
                               "diff -r host1.was/run/checkpoints host1/run/checkpoints"));

    /* Two hosts are away. */
    assert_failed(run_on("1", RUN " --steps 6"), 2, "bring back a host");
    assert_succeeded(run_shell("diff -r host1.was/run host1/run"));
}

Test(copies, a_folder_of_another_run_is_left_alone)
{
    assert_succeeded(run_shell("cd host1; $BATON " RUN " --steps 8 --seed 5 --model ../gpt "
                               "--data ../text.txt; cp -r run ../other"));
    assert_failed(run_on("01", SMALL_RUN " --steps 2 --out run"), 2,
                  "(host1): run: holds an earlier run");
    assert_succeeded(run_shell("cd host0; $BATON " RUN " --steps 2"));
    assert_failed(run_on("01", RUN " --steps 9 --allow-changes"), 1,
                  "(host1): run/checkpoints: is of another run than the one on host0");
    assert_failed(run_beside_hosts("", "flock host1/run/.lock sh -c 'touch locked; sleep 99' & "
                                       "until [ -e locked ]; do sleep 0.01; done; "
                                       "on 01 " RUN " --steps 9"),
                  1, "(host1): run: another job is running");
    assert_succeeded(run_shell("diff -r other host1/run"));
}

Test(copies, a_full_disk_is_named_and_costs_no_checkpoint)
{
    command_result result = run_beside_hosts(
        "--disk 8m", test_format("on 012 " RUN " --steps 2 || exit 9\n"
                                 "testbed --fill 1; truncate -s -150K host1/.filler\n"
                                 "on 012 " RUN
                                 " --steps 4 2>log; echo $?; ls host?/run/checkpoints | grep step\n"
                                 "on 02 " RUN " --steps 4"));
    assert_succeeded(result);
    assert_contains(result.out, "1\nstep-00000002\nstep-00000002\nstep-00000002\n");
    const char *log = read_text(scratch_path("log"));
    assert_contains(log, "(host1): run/checkpoints/unfinished/4/rank-0000");
    assert_contains(log, "No space left");
    cr_assert_eq(count_of(log, "is finished"), 0);
    assert_like_one_process("host0/run", 4);
}

Test(copies, hosts_that_share_a_folder_count_as_one)
{
    command_result result =
        run_beside_hosts("", "both=$(mktemp -d); ln -s $both host0/run; ln -s $both host2/run\n"
                             "on 0112 " RUN " --steps 2; rm -r $both\n"
                             "on 13 " RUN " --steps 4");
    assert_contains(result.err, "run is 2 folders");
    assert_contains(result.err, "resuming after step 2");
    assert_like_one_process("host1/run", 4);
}

/* The rate is so high that the best comes early. */
Test(copies, the_best_weights_and_the_reference_outlive_rank_0)
{
    const char *flags = "train --model trl/model --data trl/texts.jsonl --eval-data other.jsonl "
                        "--dpo --threads 1 --global-batch 4 --micro-batch 1 --lr 0.002 --keep-best "
                        "--eval-every 1 --keep-checkpoints 1 --resume --out run --steps 4";
    /* It validates on the opposite preferences. */
    assert_succeeded(run_shell("cd host0; cp -r '%s' trl; sed 's/\"chosen\"/\"was\"/; "
                               "s/\"rejected\"/\"chosen\"/; s/\"was\"/\"rejected\"/' "
                               "trl/texts.jsonl >other.jsonl",
                               source_path("tests/fixtures/preferences")));
    assert_succeeded(run_on("012", "%s", flags));
    int best =
        (int)json_number_value(json_object_get(read_json("host0/run/summary.json"), "best_step"));
    cr_assert(best > 0 && best < 4, "%d", best);
    cr_assert_eq(count_files("host?/run/best"), 2);
    command_result result = run_on("321", "%s", flags);
    assert_succeeded(result);
    cr_assert_eq(count_of(result.err, "reference: scoring"), 0, "%s", result.err);
    assert_succeeded(run_shell("diff -r host[03]/run/best && diff -r host[02]/run/best && "
                               "cmp host[03]/run/reference.json && test ! -e host1/run/best"));
    assert_parts_are_on_two("123", best, 3);
}
