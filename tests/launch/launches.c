#include "launch/launches.h"

static const char *write_script(const char *script)
{
    scratch_text("script", test_format("root='%s'\n. \"$root/tests/launch/script.sh\"\n%s",
                                       source_path("."), script));
    return "bash script";
}

command_result run_script(const char *script)
{
    return run_shell("%s", write_script(script));
}

command_result run_script_on_hosts(const char *testbed_flags, const char *script)
{
    command_result result = run_shell("'%s' --no-mpirun %s %s", source_path("tools/testbed"),
                                      testbed_flags, write_script(script));
    if (result.status == 77)
        cr_skip_test("needs network namespaces");
    return result;
}

void assert_undisturbed(const char *run)
{
    assert_succeeded(run_baton(0, STEADY " --micro-batch 1 --steps %zu --out whole",
                               json_array_size(read_metrics(run))));
    assert_same_run(run, "whole", 1e-4);
}
