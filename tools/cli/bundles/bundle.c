#include "baton/bundle.h"

#include <sys/stat.h>

#include "base/json.h"
#include "models/model_flags.h"

typedef struct {
    cli_model_arguments model;
    const char *out;
    baton_bundle_options options;
    bool json;
} arguments;

#define FIELD(name) .offset = offsetof(arguments, name)

static const cli_flag case_flags[] = {
    {"--cases", "FILE", CLI_TEXT, FIELD(options.cases),
     .help = "cases as JSON or safetensors, in place of random ones; those that expect nothing get "
             "this build's results"},
    {"--methods", "A,B", CLI_TEXT, FIELD(options.methods),
     .help = "draw cases for these methods only"},
    {"--count", "N", CLI_COUNT, FIELD(options.count),
     .help = "random cases for each method (default 3)"},
    {"--samples", "N", CLI_COUNT, FIELD(options.samples),
     .help = "samples in each random case (default 4)"},
    {"--gradient-cases", "N", CLI_INDEX, FIELD(options.gradient_cases),
     .help = "how many cases of a method keep gradients, each as large as the weights (default 1)"},
    {"--seed", "N", CLI_SEED, FIELD(options.seed),
     .help = "for random cases, and for weights that no file holds (default 0)"},
    {0},
};

static const cli_flag output_flags[] = {
    {"--output", "FILE", CLI_TEXT, FIELD(out), .help = "the bundle, a safetensors file",
     .required = true, .alias = "-o"},
    {"--threads", "N", CLI_COUNT, FIELD(options.threads), .help = "(default: one for each core)"},
    {"--json", NULL, CLI_SWITCH, FIELD(json), .help = "print JSON"},
    {0},
};

static const cli_group groups[] = {
    {"Model", cli_model_flags, offsetof(arguments, model)},
    {"What trains", cli_lora_flags, offsetof(arguments, model)},
    {"Cases", case_flags, 0},
    {"Output", output_flags, 0},
    {0},
};

static void set_defaults(void *data)
{
    arguments *args = data;
    baton_bundle_options_init(&args->options, sizeof args->options);
}

static baton_status print_summary(const arguments *args, int cases, baton_error *err)
{
    struct stat file = {0};
    stat(args->out, &file);
    bt_buffer text = {0};
    if (args->json) {
        json_t *summary = json_pack("{s:o, s:i, s:I}", "bundle", bt_json_text(args->out), "cases",
                                    cases, "bytes", (json_int_t)file.st_size);
        bt_json_print(&text, summary, 1);
        json_decref(summary);
    } else {
        bt_buffer_printf(&text, "%s: %d case%s, %s\n", args->out, cases, cases == 1 ? "" : "s",
                         bt_show_bytes((double)file.st_size).text);
    }
    char *result;
    baton_status status = bt_buffer_take(&text, &result, err);
    return status == BATON_OK ? cli_print_result(result, err) : status;
}

static baton_status run(void *data, baton_error *err)
{
    const arguments *args = data;
    baton_model *model;
    baton_bundle *bundle = NULL;
    baton_status status = cli_model_load(&model, &args->model, err);
    if (status == BATON_OK)
        status = baton_bundle_create(model, args->out, &args->options, err);
    if (status == BATON_OK)
        status = baton_bundle_load(&bundle, args->out, err);
    if (status == BATON_OK)
        status = print_summary(args, baton_bundle_case_count(bundle), err);
    baton_bundle_free(bundle);
    baton_model_free(model);
    return status;
}

const cli_command cli_command_bundle = {
    .name = "bundle",
    .summary = "Put a model, its weights and test cases in one file",
    .usage = "--model M [--cases FILE] -o BUNDLE.safetensors",
    .description = "Writes a model, its weights, and cases with their expected outputs, loss and "
                   "gradients to one file, for 'baton verify'. Run it without mpirun: one process "
                   "is the reference.",
    .groups = groups,
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
};
