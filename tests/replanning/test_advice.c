#include <unistd.h>

#include "base/common.h"
#include "base/random.h"
#include "replanning/made_up_run.h"
#include "runtime/planning/evidence.h"

enum { LONG_RUN = 100000, SEARCH_PAUSE_MICROSECONDS = 2000 };

static made_up_run *run;
static bt_advisor *advisor;
static char cause[300];

static void start(double head_error, int stages)
{
    run = start_run(head_error, stages);
    advisor = freed_at_exit(bt_advisor_create(&run->run_plan, run->correction), bt_advisor_free);
}

/* Returns whether it switched. The pause is for the search's thread. */
static bool step(int64_t steps_left)
{
    bt_proposal proposal;
    run_step(run);
    usleep(SEARCH_PAUSE_MICROSECONDS);
    if (!bt_advise(&proposal, advisor, 1, steps_left))
        return false;
    bt_describe_cause(cause, sizeof cause, advisor);
    BT_SWAP(run->run_plan, proposal.next);
    assert_ok(bt_correction_follow(run->correction, run->run_plan.plan, &test_error));
    bt_proposal_free(&proposal);
    bt_advisor_start_over(advisor, true);
    return true;
}

static bool switches_within(int steps)
{
    while (steps-- > 0)
        if (step(LONG_RUN))
            return true;
    return false;
}

Test(advice, goes_around_a_slow_rank_and_back)
{
    start(1, 0);
    baton_plan *first = freed_at_exit(bt_plan_copy(run->run_plan.plan), baton_plan_free);
    cr_assert_not(switches_within(10));
    run->true_cluster->devices[1].speed = 0.5;
    cr_assert(switches_within(LONG_RUN));
    assert_contains(cause, "rank 1 (host1) has become 2.0 times slower");
    cr_assert_gt(true_step(run, first) / true_step(run, run->run_plan.plan), 1.4);
    cr_assert_eq(run->run_plan.plan->micro_batch, first->micro_batch);
    cr_assert_not(switches_within(50));

    run->true_cluster->devices[1].speed = 1;
    cr_assert(switches_within(10));
    assert_contains(cause, "rank 1 (host1) has become 2.0 times faster");
    cr_assert_eq(true_step(run, run->run_plan.plan), true_step(run, first));
}

Test(advice, a_rank_that_was_left_idle_gets_work_again)
{
    start(1, 0);
    cr_assert_not(switches_within(10));
    run->true_cluster->devices[0].speed = 0.001;
    cr_assert(switches_within(LONG_RUN));
    cr_assert_eq(run->run_plan.plan->programs[0].pass_count, 0);
    run->true_cluster->devices[0].speed = 1;
    cr_assert(switches_within(10));
    cr_assert_gt(run->run_plan.plan->programs[0].pass_count, 0);
}

Test(advice, mends_a_cut_that_a_wrong_profile_chose)
{
    start(3, 2);
    double before = true_step(run, run->run_plan.plan);
    cr_assert(switches_within(LONG_RUN));
    cr_assert_eq(run->run_plan.plan->stage_count, 2, "the user's limit holds");
    cr_assert_gt(before / true_step(run, run->run_plan.plan), 1.1);
}

/* Each step varies by a tenth, and every 40 steps a rank is 1.8 times slower for up to 20. */
static bool switches_in_spells(uint64_t steps, bool loses_its_core)
{
    start(1, 0);
    for (uint64_t i = 0; i < steps; i++) {
        for (uint64_t rank = 0; rank < RANKS; rank++) {
            bool is_slow = rank == i / 40 % RANKS && i % 40 >= 39 - bt_random(7, i / 40) % 20;
            run->true_cluster->devices[rank].speed =
                (0.95 + 0.1 * bt_random_unit(rank, i)) / (is_slow ? 1.8 : 1);
            run->off_core[rank] = is_slow && loses_its_core ? 1 - 1 / 1.8 : 0;
        }
        if (step(LONG_RUN))
            return true;
    }
    return false;
}

Test(advice, noise_causes_no_switch)
{
    cr_assert_not(switches_in_spells(600, false));
}

Test(advice, a_neighbour_that_comes_as_briefly_does)
{
    cr_assert(switches_in_spells(LONG_RUN, true));
}

Test(advice, stays_where_the_steps_left_do_not_repay_the_move)
{
    bt_evidence evidence = {0};
    bt_evidence_add(&evidence, (bt_comparison){10, 3, 2, .is_explained = true});
    cr_assert(bt_evidence_is_firm(&evidence));
    cr_assert(bt_move_pays(&evidence, 10, 21));
    cr_assert_not(bt_move_pays(&evidence, 10, 19));
    cr_assert_not(bt_move_pays(&evidence, 11, LONG_RUN), "it has not lost that much yet");
    bt_evidence_add(&evidence, (bt_comparison){1, 3, 2.9, .is_explained = true});
    cr_assert_not(bt_evidence_is_firm(&evidence), "a break starts the count anew");
}
