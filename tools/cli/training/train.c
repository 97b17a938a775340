#include "baton/train.h"
#include "base/file.h"
#include "config_file.h"
#include "inference/data_flags.h"
#include "models/model_flags.h"
#include "training/job.h"
#include "training/progress.h"
#include "training/signals.h"

typedef struct {
    cli_model_arguments model;
    baton_data_options data;
    baton_train_options train;
    baton_optimizer_options optimizer;
    baton_team_options team;
    const char *config, *eval_data;
    cli_progress progress;
    bool dry_run, log_stats, json, speaks;
} arguments;

#define FIELD(name) offsetof(arguments, name)
#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const cli_flag run_flags[] = {
    {"--config", "FILE", CLI_CONFIG, FIELD(config),
     .help = "more flags, as YAML such as a run's config.yaml; the command line wins",
     .is_unsaved = true},
    {"--dry-run", NULL, CLI_SWITCH, FIELD(dry_run),
     .help = "only plan, and print each rank's memory and the run's time", .is_unsaved = true},
    {"--out", "DIR", CLI_TEXT, FIELD(train.out),
     .help = "the folder for the results (required, unless --dry-run)", .alias = "-o"},
    {"--global-batch", "N", CLI_COUNT, FIELD(train.global_batch),
     .help = "samples a step, over all ranks"},
    {"--steps", "N", CLI_COUNT, FIELD(train.steps), .help = "the total, also when resuming",
     .overrides = FLAGS("--epochs")},
    {"--epochs", "N", CLI_COUNT, FIELD(train.epochs),
     .help = "in place of --steps: so many passes over the data", .overrides = FLAGS("--steps")},
    {"--seed", "N", CLI_SEED, FIELD(train.seed),
     .help = "for first weights, sample order and dropout (default 0)"},
    {"--no-shuffle", NULL, CLI_SWITCH, FIELD(train.no_shuffle),
     .help = "take the samples in file order"},
    {"--dpo-beta", "X", CLI_NUMBER, FIELD(train.dpo_beta),
     .help = "with --dpo: the higher, the nearer the model stays to its start (default 0.1)"},
    {0},
};

static const cli_flag optimizer_flags[] = {
    {"--optimizer", "NAME", CLI_TEXT, FIELD(optimizer.name),
     .help = "sgd, adam or adamw (default)"},
    {"--lr", "X", CLI_NUMBER, FIELD(optimizer.learning_rate),
     .help = "the learning rate (default 0.001)"},
    {"--weight-decay", "X", CLI_NUMBER, FIELD(optimizer.weight_decay),
     .help = "on matrices only (default 0.01 for adamw, else 0)"},
    {"--clip", "X", CLI_NUMBER, FIELD(optimizer.clip),
     .help = "the largest global gradient norm (default: none)"},
    {"--momentum", "X", CLI_NUMBER, FIELD(optimizer.momentum), .help = "for sgd (default 0)"},
    {"--beta1", "X", CLI_NUMBER, FIELD(optimizer.beta1), .help = "for Adam (default 0.9)"},
    {"--beta2", "X", CLI_NUMBER, FIELD(optimizer.beta2), .help = "for Adam (default 0.999)"},
    {"--epsilon", "X", CLI_NUMBER, FIELD(optimizer.epsilon), .help = "for Adam (default 1e-8)"},
    {"--warmup", "N", CLI_INDEX, FIELD(optimizer.warmup_steps),
     .help = "steps over which the rate climbs (default 0)"},
    {"--lr-schedule", "NAME", CLI_TEXT, FIELD(optimizer.schedule),
     .help = "after the warm-up: constant (default), cosine or linear"},
    {"--min-lr", "X", CLI_NUMBER, FIELD(optimizer.min_learning_rate),
     .help = "where a decay ends (default 0)"},
    {"--lr-groups", "NAME=X,...", CLI_TEXT, FIELD(optimizer.rate_groups),
     .help = "multiples of the rate for parameter groups; lora_B=16 is LoRA+"},
    {0},
};

static const cli_flag plan_flags[] = {
    {"--plan", "FILE", CLI_TEXT, FIELD(train.plan), .help = "run this plan instead of finding one",
     .overrides = FLAGS("--micro-batch", "--stages", "--schedule", "--recompute")},
    {"--micro-batch", "N", CLI_COUNT, FIELD(train.micro_batch),
     .help = "samples a pass (default: the fastest)"},
    {"--stages", "N", CLI_COUNT, FIELD(train.stages), .help = "so many stages, on every rank",
     .overrides = FLAGS("--plan")},
    {"--schedule", "NAME", CLI_TEXT, FIELD(train.schedule),
     .help = "auto (default), gpipe, 1f1b, interleaved, zb or zbv", .overrides = FLAGS("--plan")},
    {"--recompute", "WHEN", CLI_TEXT, FIELD(train.recompute),
     .help = "auto (default: where memory is short), never or always",
     .overrides = FLAGS("--plan")},
    {"--replan", "WHEN", CLI_TEXT, FIELD(train.replan),
     .help = "auto (switch plans when that pays) or never (the default with --plan)"},
    {"--device-memory", "SIZE", CLI_BYTES, FIELD(train.memory_limit),
     .help = "the most that a rank may use (default: its share of what is free)"},
    {0},
};

static const cli_flag checkpoint_flags[] = {
    {"--checkpoint-every", "N", CLI_INDEX, FIELD(train.checkpoint_every),
     .help = "steps; 0 for none at all (default: as often as is cheap, and at the end)"},
    {"--keep-checkpoints", "K", CLI_COUNT, FIELD(train.keep_checkpoints),
     .help = "keep the newest K (default 2)"},
    {"--resume", NULL, CLI_SWITCH, FIELD(train.resume),
     .help = "go on from the newest whole checkpoint, if there is one", .is_unsaved = true},
    {"--allow-changes", NULL, CLI_SWITCH, FIELD(train.allow_changes),
     .help = "resume although settings that alter the result have changed", .is_unsaved = true},
    {"--max-time", "TIME", CLI_SECONDS, FIELD(train.max_seconds),
     .help = "save and exit after about this long, as in 3.5h"},
    {0},
};

static const cli_flag watching_flags[] = {
    {"--eval-data", "FILES", CLI_TEXT, FIELD(eval_data), .help = "samples for the validation loss"},
    {"--eval-every", "N", CLI_COUNT, FIELD(train.eval_every),
     .help = "steps between validations (default: a tenth of the run)"},
    {"--eval-samples", "N", CLI_COUNT, FIELD(train.eval_samples),
     .help = "validate on at most so many (default: all)"},
    {"--keep-best", NULL, CLI_SWITCH, FIELD(train.keep_best),
     .help = "keep the weights with the lowest validation loss in best/, and their checkpoint"},
    {"--early-stop", "N", CLI_INDEX, FIELD(train.early_stop),
     .help = "end after N validations in a row that do not improve; implies --keep-best"},
    {"--min-improvement", "X", CLI_NUMBER, FIELD(train.min_improvement),
     .help = "for --early-stop, the loss must fall by more than X (default 0)"},
    {"--log-every", "N", CLI_COUNT, FIELD(progress.every), .help = "steps between progress lines"},
    {"--log-stats", NULL, CLI_SWITCH, FIELD(log_stats),
     .help = "write each weight's and gradient's min, mean, max and norm to stats.jsonl"},
    {"--stats-every", "N", CLI_COUNT, FIELD(train.stats_every),
     .help = "the same, but only every N steps"},
    {"--trace", "STEPS", CLI_TEXT, FIELD(train.trace),
     .help = "the steps for trace.json, as 3,10-12 or all (default: the third)"},
    {"--json", NULL, CLI_SWITCH, FIELD(json),
     .help = "print the closing summary as JSON, or a dry run's plan"},
    {0},
};

static void print_line(void *context, const char *line)
{
    (void)context;
    fprintf(stderr, "%s\n", line);
}

/* The job's own team may need flags from that file, so this takes one of its own. A rank that is
 * left without the file says so when it reads its flags. */
static void share_config(const arguments *args)
{
    char copy[PATH_MAX];
    const char *path = args->config;
    int has_mpi, is_lacking = path && !bt_path_exists(path);
    MPI_Initialized(&has_mpi);
    if (has_mpi)
        MPI_Allreduce(MPI_IN_PLACE, &is_lacking, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (!is_lacking)
        return;
    baton_team *team;
    baton_team_options options;
    baton_error err;
    baton_team_options_init(&options, sizeof options);
    options.no_binding = true;
    options.log = print_line;
    if (baton_team_create(&team, has_mpi ? MPI_COMM_WORLD : MPI_COMM_NULL, &options, NULL) !=
        BATON_OK)
        return;
    bt_input_run run = {args->train.out ? args->train.out : "", args->train.resume};
    if (cli_share_file(&path, copy, "flags", bt_file_list_add_file, run, team, &err) != BATON_OK)
        bt_team_log(team, "warning: %s", err.message);
    else if (path == copy)
        cli_config_use_copy(copy);
    baton_team_free(team);
}

static int join(const cli_command *command, const void *memory)
{
    cli_catch_early_signals();
    int rank = cli_job_join(command, memory);
    share_config(memory ? memory : &(arguments){0});
    return rank;
}

static bool on_step(void *context, const baton_step *step)
{
    arguments *args = context;
    if (args->speaks)
        cli_progress_show(&args->progress, step);
    return cli_may_go_on(step);
}

static void set_defaults(void *memory)
{
    arguments *args = memory;
    baton_data_options_init(&args->data, sizeof args->data);
    baton_train_options_init(&args->train, sizeof args->train);
    baton_optimizer_options_init(&args->optimizer, sizeof args->optimizer);
    baton_team_options_init(&args->team, sizeof args->team);
}

/* The run does not depend on this file, so it goes on without. */
static void save_flags(const char *folder)
{
    char path[PATH_MAX];
    baton_error err;
    if (cli_save_flags(bt_path_join(path, folder, "config.yaml"), &err) != BATON_OK)
        fprintf(stderr, "warning: the flags were not saved: %s\n", err.message);
}

static baton_status forecast(const arguments *args, baton_team *team, const baton_model *model,
                             baton_error *err)
{
    char *text;
    baton_status status = baton_train_forecast(&text, team, model, &args->train, args->json, err);
    return status == BATON_OK ? cli_print_result(text, err) : status;
}

static baton_status train(arguments *args, baton_team *team, const baton_model *model,
                          baton_error *err)
{
    baton_data_options eval_data = args->data;
    eval_data.path = args->eval_data;
    args->speaks = baton_team_rank(team) == 0;
    args->train.data = &args->data;
    args->train.eval_data = args->eval_data ? &eval_data : NULL;
    args->train.optimizer = &args->optimizer;
    args->train.on_step = on_step;
    args->train.context = args;
    if (args->log_stats && !args->train.stats_every)
        args->train.stats_every = 1;
    if (args->dry_run)
        return forecast(args, team, model, err);

    baton_trainer *trainer;
    char *summary;
    baton_status status = baton_trainer_create(&trainer, team, model, &args->train, err);
    if (status == BATON_OK) {
        cli_catch_signals(args->speaks);
        if (args->speaks)
            save_flags(args->train.out);
        status = baton_trainer_run(trainer, err);
    }
    if (status == BATON_OK)
        status = baton_trainer_summary(&summary, trainer, args->json, err);
    if (status == BATON_OK)
        status = cli_print_result(summary, err);
    else if (args->progress.has_bar)
        fputc('\n', stderr);
    /* MPI may still write to the buffers of messages that were under way. */
    if (!baton_team_is_broken(team))
        baton_trainer_free(trainer);
    return status;
}

static baton_status run(void *memory, baton_error *err)
{
    arguments *args = memory;
    baton_team *team;
    baton_model *model = NULL;
    if (!args->train.out && !args->dry_run)
        return bt_fail_input(err, "--out is required; see 'baton train --help'");
    args->model.run = (bt_input_run){args->train.out, args->train.resume};
    baton_status status = cli_job_team(&team, &args->team, err);
    if (status == BATON_OK)
        status = cli_model_fetch(&args->model, team, err);
    if (status == BATON_OK)
        status = baton_team_agree(team, cli_model_load(&model, &args->model, err), err);
    if (status == BATON_OK)
        status = train(args, team, model, err);
    baton_model_free(model);
    return status;
}

const cli_command cli_command_train = {
    .name = "train",
    .summary = "Train or fine-tune a model, alone or under mpirun",
    .usage = "--model M --data D --out DIR --global-batch N --steps N [FLAGS]",
    .description =
        "With no plan it measures the ranks and the model, and plans by itself. SIGTERM, "
        "SIGINT or SIGUSR1 at any rank makes all of them finish the step, save and exit. "
        "Send Open MPI's mpirun only SIGUSR1: after the others it kills the ranks too soon.",
    .groups =
        (const cli_group[]){
            {"Run", run_flags, 0},
            {"Model", cli_model_flags, FIELD(model)},
            {"Arithmetic", cli_compute_flags, FIELD(model)},
            {"Data", cli_data_flags, FIELD(data)},
            {"Optimizer", optimizer_flags, 0},
            {"What trains", cli_lora_flags, FIELD(model)},
            {"Plan", plan_flags, 0},
            {"Ranks", cli_team_flags, FIELD(team)},
            {"Checkpoints", checkpoint_flags, 0},
            {"Watching", watching_flags, 0},
            {0},
        },
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
    .join = join,
    .leave = cli_job_leave,
};
