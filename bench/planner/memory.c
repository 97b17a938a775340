/* XLNet on devices of 16 GB, where memory decides what can run. */
#include "bench.h"

static const double device_bytes = 16e9, xlnet24_sample_bytes = 3942774528;

static bool plan_fits(bench_case *problem, const char *name, const char *constraint)
{
    baton_plan *plan;
    problem->options.straight = strcmp(constraint, "straight") == 0;
    problem->options.stages = strcmp(constraint, "two stages") == 0 ? 2 : 0;
    double start = bt_now(), peak = 0;
    printf("%-20s %-11s", name, constraint);
    if (baton_plan_search(&plan, problem->profile, problem->cluster, &problem->options,
                          &bench_error) != BATON_OK) {
        puts(bench_error.message);
        return false;
    }
    int recomputing = 0;
    for (int s = 0; s < plan->stage_count; s++)
        recomputing += plan->stages[s].recompute;
    for (int d = 0; d < plan->program_count; d++)
        peak = bt_max(peak, baton_plan_peak_memory(plan, d));
    printf(" %6d %9d %8.4f %7.2f %8.2f %7.3f\n", plan->stage_count, recomputing,
           plan->predicted.step_seconds, plan->predicted.speedup, peak / 1e9, bt_now() - start);
    baton_plan_free(plan);
    return peak <= device_bytes;
}

bool bench_memory(const bench_settings *settings)
{
    static const char *const constraints[] = {"free", "straight", "two stages"};
    static const struct {
        const char *name;
        double activations;
    } wanted[] = {{"xlnet-24.2x8.b16", 1},
                  {"xlnet-24.2x8.b128", 1},
                  {"xlnet-24.2x8.b256", 1},
                  {"xlnet-36.2x2.b16", 1.5},
                  {"xlnet-36.2x1.b4", 1.5}};
    json_t *cases = load_json(settings->folder, "cases.json");
    int fitting = 0, tried = 0;
    printf("%-20s %-11s %6s %9s %8s %7s %8s %7s\n", "case", "held to", "stages", "recompute",
           "step s", "speedup", "peak GB", "wall s");
    for (int w = 0; w < BT_COUNT(wanted); w++)
        for (size_t i = 0; i < json_array_size(cases); i++) {
            const json_t *description = json_array_get(cases, i);
            if (strcmp(text_at(description, "name"), wanted[w].name) != 0 ||
                !strstr(wanted[w].name, settings->filter))
                continue;
            bench_case problem = open_case(settings->folder, description, device_bytes);
            problem.options.optimizer_scale = 3;
            problem.options.activation_per_sample = wanted[w].activations * xlnet24_sample_bytes;
            for (int c = 0; c < BT_COUNT(constraints); c++, tried++)
                fitting += plan_fits(&problem, wanted[w].name, constraints[c]);
            close_case(&problem);
        }
    json_decref(cases);
    putchar('\n');
    return goal(tried && fitting == tried, "%d of %d get a plan that fits", fitting, tried);
}
