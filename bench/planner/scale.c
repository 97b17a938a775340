/* The search's own time and memory on 1,024 devices and a transformer of 256 nodes. */
#include <sys/resource.h>

#include "bench.h"

enum { NODES = 256, HOSTS = 128, DEVICES_PER_HOST = 8 };

/* Width 8,192 and 2,048 tokens in 16 bits on a device of 150 TFLOP/s: an embedding, 127 blocks of
 * attention and MLP, and a head. */
static baton_profile *make_transformer(void)
{
    const double width = 8192, tokens = 2048, vocabulary = 50304, rate = 150e12;
    baton_profile *profile;
    must(bt_profile_create(&profile, "transformer", &bench_error));
    profile->batch_sizes = bt_arena_copy(&profile->arena, &(int){1}, 1, sizeof(int));
    profile->batch_size_count = 1;
    for (int n = 0; n < NODES; n++) {
        bt_profile_node *node =
            bt_profile_add_node(profile, bt_arena_printf(&profile->arena, "node%d", n), "");
        if (!node)
            break;
        bool is_table = n == 0 || n == NODES - 1;
        double weights = width * (is_table ? vocabulary : n % 2 ? 4 * width : 8 * width);
        double seconds = n ? 2 * weights * tokens / rate : 1e-4, hidden = 2 * tokens * width;
        node->parameter_bytes = 2 * weights;
        node->costs[0] =
            (bt_node_cost){seconds, seconds, seconds, hidden, (n ? 8 : 0) * hidden, 4 * hidden, 0};
        if (n)
            bt_profile_add_input(profile, node, n - 1);
    }
    must(bt_profile_finish(profile, &bench_error));
    return profile;
}

bool bench_scale(const bench_settings *settings)
{
    static const struct {
        const char *name;
        int global_batch;
        double memory;
    } jobs[] = {
        {"b1024-80GB", 1024, 80e9}, {"b4096-unlimited", 4096, 0}, {"b16384-80GB", 16384, 80e9}};
    baton_profile *profile = make_transformer();
    double longest = 0;
    printf("%-16s %6s %8s %8s %8s %7s\n", "job", "stages", "step s", "speedup", "> bound",
           "wall s");
    for (int i = 0; i < BT_COUNT(jobs); i++) {
        if (!strstr(jobs[i].name, settings->filter))
            continue;
        baton_cluster *cluster =
            make_cluster(HOSTS, DEVICES_PER_HOST, 300e9, 25e9, 5e-6, jobs[i].memory);
        baton_plan_options options;
        baton_plan_options_init(&options, sizeof options);
        options.global_batch = jobs[i].global_batch;
        options.optimizer_scale = 8;
        baton_plan *plan;
        double start = bt_now();
        must(baton_plan_search(&plan, profile, cluster, &options, &bench_error));
        must(baton_plan_save(plan, "/dev/null", &bench_error));
        double wall = bt_now() - start;
        longest = bt_max(longest, wall);
        printf("%-16s %6d %8.3f %8.1f %7.1f%% %7.2f\n", jobs[i].name, plan->stage_count,
               plan->predicted.step_seconds, plan->predicted.speedup,
               100 * (plan->predicted.step_seconds / plan->predicted.lower_bound_seconds - 1),
               wall);
        baton_plan_free(plan);
        baton_cluster_free(cluster);
    }
    baton_profile_free(profile);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double peak = 1024.0 * (double)usage.ru_maxrss;
    putchar('\n');
    bool met = goal(longest < 10,
                    "the longest search, with writing the plan, takes %.2f s (under 10)", longest);
    return goal(peak < 1e9, "the process peaks at %.0f MB (under 1000)", peak / 1e6) && met;
}
