/* Predictions beside the step times of real GPU runs. Nothing is fitted. */
#include "base/file.h"
#include "bench.h"

bool bench_measured(const bench_settings *settings)
{
    char folder[PATH_MAX];
    json_t *cases = load_json(bt_path_join(folder, settings->folder, "measured"), "cases.json");
    double total = 0;
    int count = 0;
    printf("%-40s %11s %10s %8s\n", "run", "predicted s", "measured s", "error");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *run = json_array_get(cases, i);
        if (!strstr(text_at(run, "name"), settings->filter))
            continue;
        bench_case problem = open_case(folder, run, 0);
        baton_plan *plan =
            plan_of_stages(&problem, json_object_get(run, "stages"), text_at(run, "schedule"));
        must(baton_plan_price(plan, problem.profile, problem.cluster, &problem.options,
                              &bench_error));
        double measured = number_at(run, "measured_step_s"),
               error = plan->predicted.step_seconds / measured - 1;
        printf("%-40s %11.3f %10.3f %+7.1f%%\n", text_at(run, "name"), plan->predicted.step_seconds,
               measured, 100 * error);
        total += fabs(error);
        count++;
        baton_plan_free(plan);
        close_case(&problem);
    }
    json_decref(cases);
    putchar('\n');
    return goal(total / count <= 0.12, "the mean error is %.1f%% (at most 12%%)",
                100 * total / count);
}
