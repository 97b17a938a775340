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
