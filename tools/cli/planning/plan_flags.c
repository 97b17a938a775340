#include "planning/plan_flags.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "baton/report.h"

#define FIELD(name) offsetof(baton_plan_options, name)

const cli_flag cli_cost_flags[] = {
    {"--optimizer-scale", "X", CLI_NUMBER, FIELD(optimizer_scale),
     .help = "weights, gradients and optimizer state as a multiple of the weights (default: the "
             "profile's, or 4 for Adam)"},
    {"--optimizer-time", "TIME", CLI_SECONDS, FIELD(optimizer_seconds),
     .help = "add this to each step for the optimizer's update"},
    {"--activation-per-sample", "SIZE", CLI_BYTES, FIELD(activation_per_sample),
     .help = "the whole model's saved activations for one sample, in place of the profile's"},
    {0},
};

const cli_flag cli_search_flags[] = {
    {"--micro-batch", "N", CLI_COUNT, FIELD(micro_batch),
     .help = "samples in a micro-batch (default: the best that divides the global batch)"},
    {"--min-micro-batch", "N", CLI_COUNT, FIELD(min_micro_batch),
     .help = "the smallest micro-batch to consider"},
    {"--stages", "N", CLI_COUNT, FIELD(stages), .help = "exactly this many stages"},
    {"--schedule", "NAME", CLI_TEXT, FIELD(schedule),
     .help = "auto (default), gpipe, 1f1b, interleaved, zb or zbv"},
    {"--straight", NULL, CLI_SWITCH, FIELD(straight), .help = "no replicas: one device a stage"},
    {"--pipeline-only", NULL, CLI_SWITCH, FIELD(pipeline_only),
     .help = "no device runs the whole model"},
    {"--all-devices", NULL, CLI_SWITCH, FIELD(use_all_devices),
     .help = "leave no device idle, even where that is faster"},
    {"--cuts", "A,B", CLI_TEXT, FIELD(cuts), .help = "begin a stage at each of these nodes"},
    {"--recompute", "RULE", CLI_TEXT, FIELD(recompute),
     .help = "auto (default: in stages where it helps to fit), never or always"},
    {"--target", "NAME", CLI_TEXT, FIELD(target),
     .help = "search only what torch, megatron, deepspeed or pipedream can run"},
    {0},
};

static int terminal_width(void)
{
    struct winsize size = {0};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 100;
}

baton_status cli_print_plan(const baton_plan *plan, const struct baton_profile *profile,
                            const struct baton_cluster *cluster, baton_plan_view view,
                            baton_error *err)
{
    char *text;
    baton_status status = baton_plan_describe(&text, plan, profile, cluster, view, err);
    if (status == BATON_OK)
        status = cli_print_result(text, err);
    if (status != BATON_OK || view != BATON_PLAN_FULL)
        return status;
    putchar('\n');
    status = baton_plan_draw(&text, plan, profile, cluster, terminal_width(), err);
    return status == BATON_OK ? cli_print_result(text, err) : status;
}
