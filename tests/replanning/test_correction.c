#include <stdlib.h>

#include "planner/price.h"
#include "replanning/made_up_run.h"
#include "runtime/measure/cache.h"

static void run_steps(made_up_run *run, int count)
{
    for (int i = 0; i < count; i++)
        run_step(run);
}

static double speed_of(const made_up_run *run, int rank)
{
    return bt_corrected_cluster(run->correction)->devices[rank].speed;
}

/* Corrected over true, for the best true plan of so many stages, which has not run. */
static double error_for(const made_up_run *run, int stages)
{
    baton_plan *plan;
    bt_forecast forecast;
    baton_plan_options search = bt_run_search_options(run->run_plan.setting.options);
    search.stages = stages;
    assert_ok(baton_plan_search(&plan, run->true_profile, run->true_cluster, &search, &test_error));
    freed_at_exit(plan, baton_plan_free);
    assert_ok(bt_plan_forecast(&forecast, plan, bt_corrected_profile(run->correction),
                               bt_corrected_cluster(run->correction), NULL, NULL, &test_error));
    return forecast.seconds / true_step(run, plan);
}

Test(correction, a_wrong_node_is_not_taken_for_a_slow_rank)
{
    made_up_run *run = start_run(2, 2);
    cr_assert_lt(error_for(run, 1), 0.9);
    run_steps(run, 10);
    cr_assert_float_eq(speed_of(run, 1) / speed_of(run, 0), 1, 0.02);
    cr_assert_float_eq(error_for(run, 1), 1, 0.02);
    cr_assert_float_eq(bt_corrected_step(run->correction) / true_step(run, run->run_plan.plan), 1,
                       0.005);
}

Test(correction, a_slow_rank_is_not_taken_for_a_wrong_node)
{
    made_up_run *run = start_run(1, 2);
    run_steps(run, 6);
    run->true_cluster->devices[1].speed = 0.5;
    run_steps(run, 2);
    cr_assert_float_eq(speed_of(run, 1), 1, 0.01, "two odd steps moved it");
    run_step(run);
    cr_assert_float_eq(speed_of(run, 0), 1, 0.01);
    cr_assert_float_eq(speed_of(run, 1), 0.5, 0.01);
    cr_assert_float_eq(error_for(run, 1), 1, 0.01);
}

/* The prediction after steps at these speeds, over a step at speed 1. */
static double predicted_after(const double *speeds, int count)
{
    made_up_run *run = start_run(1, 1);
    double usual = true_step(run, run->run_plan.plan);
    run_steps(run, 6);
    for (int i = 0; i < count; i++) {
        for (int rank = 0; rank < RANKS; rank++)
            run->true_cluster->devices[rank].speed = speeds[i];
        run_step(run);
    }
    return bt_corrected_step(run->correction) / usual;
}

Test(correction, the_step_follows_spells_at_once)
{
    const double speeds[] = {0.8, 0.8, 0.8, 0.8, 0.8, 1};
    double predicted = predicted_after(speeds, BT_COUNT(speeds));
    cr_assert_float_eq(predicted, 1, 0.01);
}

Test(correction, the_step_passes_over_scatter)
{
    const double speeds[] = {0.8, 1, 1, 1, 1, 0.8};
    double predicted = predicted_after(speeds, BT_COUNT(speeds));
    cr_assert_float_eq(predicted, 1, 0.01);
}

Test(correction, long_samples_do_not_make_a_rank_slow)
{
    made_up_run *run = start_run(1, 1);
    run->lengths[1] = 1.8;
    run_steps(run, 6);
    cr_assert_float_eq(speed_of(run, 1) / speed_of(run, 0), 1, 0.01);
}

Test(correction, a_slow_link_is_not_taken_for_slow_layers)
{
    made_up_run *run = start_run(1, 2);
    cr_assert_not(bt_has_neighbour(run->correction));
    run->true_cluster->hosts[1].port.bandwidth = 2e6;
    run_steps(run, 3);
    cr_assert(bt_has_neighbour(run->correction));
    cr_assert_float_eq(bt_corrected_cluster(run->correction)->hosts[1].port.bandwidth, 2e6, 2e4);
    cr_assert_float_eq(error_for(run, 1), 1, 0.02);
}

Test(correction, the_cache_predicts_the_median_step_at_the_first_speeds)
{
    made_up_run *run = start_run(1, 1);
    run->true_cluster->devices[0].speed = 0.9;
    run->true_cluster->hosts[0].port.bandwidth = 2e6;
    run_steps(run, 6);
    double seconds = true_step(run, run->run_plan.plan);
    assert_ok(bt_correction_settle(run->correction, seconds, &test_error));
    setenv("BATON_CACHE", scratch_path("cache"), 1);
    baton_cluster *probed = run->run_plan.cluster;
    bt_remember_correction(1, bt_corrected_profile(run->correction),
                           bt_corrected_cluster(run->correction), probed);
    cr_assert_null(bt_recall_correction(2, probed));
    baton_profile *profile = freed_at_exit(bt_recall_correction(1, probed), baton_profile_free);
    assert_ok(baton_plan_price(run->run_plan.plan, profile, probed, NULL, &test_error));
    cr_assert_float_eq(baton_plan_step_seconds(run->run_plan.plan) / seconds, 1, 0.005);
}
