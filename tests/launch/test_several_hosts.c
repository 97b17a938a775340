/* `baton launch` on the test bed. ./soak does the same at random, and for longer. */
#include "launch/launches.h"

#define START "mpirun=mpirun; start --host-timeout 1.5s --max-failures 99 "

TestSuite(several_hosts, .init = write_inputs);

/* The inputs are on the first host alone. */
static command_result run_apart(const char *script)
{
    assert_succeeded(run_shell("mkdir host0; cp -r gpt text.txt plan2.json host0"));
    return run_script_on_hosts("--hosts 3 --apart --disk 20m", script);
}

Test(several_hosts, hosts_are_dropped_and_taken_back)
{
    command_result result =
        run_apart("printf 'host0 slots=1\\nhost1:1\\n' >hosts\n" START "-n 3 -- " ENDLESS
                  " --stages 2 --json\n"
                  "await_training '2 hosts'; echo host2 >>hosts\n"
                  "await_training '3 hosts'; testbed --kill 0\n"
                  "await_training '2 hosts: host1, host2'; testbed --restore 0\n"
                  "await_training '3 hosts'; testbed --cut 1\n"
                  "await_training '2 hosts: host0, host2'\n"
                  "while [ \"$(testbed --pids 1)\" ]; do sleep 0.02; done\n"
                  "stop; await_no_process");
    assert_succeeded(result);
    assert_contains(result.err, "the result is in run on host0");
    parse_json(result.out);
    assert_undisturbed("host0/run");
}

Test(several_hosts, a_full_disk_is_its_hosts_fault)
{
    command_result result =
        run_apart("cp $TESTBED_HOSTFILE hosts\n" START "-- " ENDLESS "\n"
                  "await_training '3 hosts'; testbed --fill 1\n"
                  "await 'dropping host1: .*No space left'\n"
                  "await_training '2 hosts: host0, host2'; testbed --restore 1\n"
                  "await 'host1 has room again' 'starts on 3 hosts'; stop");
    assert_succeeded(result);
    assert_undisturbed("host0/run");
}

/* The frozen rank still holds the lock on the folder. */
Test(several_hosts, a_shared_folder_is_taken_from_a_frozen_host_and_a_plan_is_given_up)
{
    command_result result = run_script_on_hosts(
        "--hosts 2", "cp $TESTBED_HOSTFILE hosts\n" START "-- " ENDLESS " --plan plan2.json\n"
                     "await_training '2 hosts'; testbed --freeze 0\n"
                     "await_training '1 host: host1'; stop\n"
                     "testbed --restore 0; await_no_process");
    assert_succeeded(result);
    assert_contains(result.err, "the result is in run on host1");
    assert_undisturbed("run");
}

/* The first job's rank on host1 hangs before it has become baton. */
Test(several_hosts, a_host_whose_rank_never_starts_is_dropped)
{
    scratch_text("gate", "#!/bin/sh\n"
                         "[ $(hostname) != host1 ] || ! mkdir hung || kill -STOP $$\n"
                         "exec \"$@\"\n");
    scratch_text("gated", "#!/bin/bash\n"
                          "words=()\n"
                          "for word; do\n"
                          "    [[ $word != \"$BATON\" || $* != *' train '* ]] || words+=(./gate)\n"
                          "    words+=(\"$word\")\n"
                          "done\n"
                          "exec mpirun \"${words[@]}\"\n");
    command_result result = run_script_on_hosts(
        "--hosts 3", "chmod +x gate gated; cp $TESTBED_HOSTFILE hosts\n"
                     "mpirun=./gated; start --host-timeout 1s -- " ENDLESS "\n"
                     "await 'dropping host1: the ranks have not all met within 6'\n"
                     "await_training '2 hosts: host0, host2'; stop");
    assert_succeeded(result);
    assert_undisturbed("run");
}

Test(several_hosts, too_few_hosts_are_waited_for)
{
    command_result result = run_script_on_hosts(
        "--hosts 2", "printf 'localhost:1\\nhost1:1\\n' >hosts; testbed --kill 1\n" START
                     "--min-hosts 2 -- " STEADY " --steps 2 --out run\n"
                     "await 'host1 does not answer: .*No route' 'waiting for hosts: 1 of the 2'\n"
                     "[ ! -e run ]; testbed --restore 1; wait $launch");
    assert_succeeded(result);
    assert_contains(result.err, "2 ranks on 2 hosts");
}
