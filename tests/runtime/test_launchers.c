/* What launchers and batch systems put around a rank: variables and control groups. */
#include "base/common.h"
#include "base/file.h"
#include "runtime/jobs.h"

#define SHORT_RUN "$BATON " TRAIN " --steps 1 --micro-batch 1 --out run"

TestSuite(launchers, .init = write_inputs);

Test(launchers, one_that_mpi_does_not_understand_is_refused)
{
    const char *const cases[][2] = {
        {"PMI_SIZE=4 PMI_RANK=0", "PMI_SIZE is 4, but MPI finds only 1 rank"},
        {"SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS is 8"},
        {"SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=3 SLURM_PTY_PORT=1", "SLURM_STEP_NUM_TASKS is 8"},
        {"MV2_COMM_WORLD_SIZE=2", "MV2_COMM_WORLD_SIZE is 2"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++) {
        assert_failed(run_shell("%s " SHORT_RUN, cases[i][0]), 2, cases[i][1]);
        cr_assert_not(bt_path_exists(scratch_path("run")));
    }
}

Test(launchers, the_variables_of_an_outer_slurm_step_refuse_nothing)
{
    const char *const starts[] = {
        "SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=8",
        "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0 SLURM_PTY_PORT=1",
        MPIRUN " -n 2 env SLURM_STEP_NUM_TASKS=3",
    };
    for (int i = 0; i < BT_COUNT(starts); i++)
        assert_succeeded(run_shell("rm -rf run; %s " SHORT_RUN, starts[i]));
}

Test(launchers, messages_move_in_the_background_with_serialized_calls)
{
    command_result result =
        run_shell(MPIRUN " -n 2 env LD_PRELOAD='%s' $BATON probe --threads 1 -o cluster.json",
                  build_path("tests/runtime/libthread-level.so"));
    assert_succeeded(result);
    cr_assert_eq(count_of(result.err, "asks for serialized calls"), 2, "%s", result.err);
    cr_assert_eq(count_of(result.err, "a second thread polls"), 2, "%s", result.err);
}

/* Probes with two ranks on a machine of 16 cores. Each sees the folder `group` as its control
 * group, as a container does, in both versions' spelling. */
static const json_t *probe_in_group(const char *group)
{
    if (run_shell("unshare --mount mount --bind gpt /sys/fs/cgroup").status != 0)
        cr_skip_test("needs mount namespaces");
    scratch_text(
        "enter",
        test_format("mkdir -p %1$s/memory %1$s/cpu\n"
                    "echo 400000000 | tee %1$s/memory.max >%1$s/memory/memory.limit_in_bytes\n"
                    "echo 400000 100000 >%1$s/cpu.max\n"
                    "echo 400000 >%1$s/cpu/cpu.cfs_quota_us\n"
                    "echo 100000 >%1$s/cpu/cpu.cfs_period_us\n"
                    "mount --bind %1$s /sys/fs/cgroup\n"
                    "unset OMP_NUM_THREADS HWLOC_COMPONENTS\n"
                    "HWLOC_SYNTHETIC='core:16 pu:1' exec $BATON probe -o cluster.json",
                    group));
    assert_succeeded(run_shell(MPIRUN " -n 2 unshare --mount sh enter"));
    return json_object_get(parse_json(run_baton(0, "cluster --cluster cluster.json --json").out),
                           "devices");
}

Test(launchers, a_limit_is_divided_only_among_the_ranks_that_it_binds)
{
    const json_t *together = probe_in_group("job"), *apart = probe_in_group("task" OWN_RANK);
    for (int device = 1; device <= 2; device++) {
        cr_expect_eq(metric(together, device, "cores"), 2);
        cr_expect_eq(metric(apart, device, "cores"), 4);
        /* Both also count what the rank holds already, some tens of MB. */
        cr_expect_float_eq(metric(together, device, "memory"), 250e6, 50e6);
        cr_expect_float_eq(metric(apart, device, "memory"), 450e6, 50e6);
    }
}
