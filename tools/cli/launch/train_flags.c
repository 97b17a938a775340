#include "launch/train_flags.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/file.h"
#include "baton/plan.h"

extern const cli_command cli_command_train;

static bool is(const cli_given_flag *given, const char *name)
{
    return strcmp(given->flag->name, name) == 0;
}

static const cli_given_flag *find(const cli_train_flags *flags, const char *name)
{
    for (int i = 0; i < flags->count; i++)
        if (is(&flags->given[i], name))
            return &flags->given[i];
    return NULL;
}

#define VALUE(flags, name, type, fallback)                                                         \
    (find(flags, name) ? *(type const *)find(flags, name)->field : (fallback))

/* A job on other hosts goes without the plan, but must keep its batch. */
static baton_status read_plan(cli_train_flags *flags, const char *path, baton_error *err)
{
    baton_plan *plan;
    if (!bt_path_exists(path) && find(flags, "--global-batch"))
        return BATON_OK; /* it may be on the first host alone */
    baton_status status = baton_plan_load(&plan, path, err);
    if (status == BATON_OK) {
        flags->plan_global_batch = baton_plan_global_batch(plan);
        flags->plan_micro_batch = baton_plan_micro_batch(plan);
    }
    baton_plan_free(plan);
    return status;
}

static baton_status take_values(cli_train_flags *flags, baton_error *err)
{
    const char *plan = VALUE(flags, "--plan", const char *, NULL);
    flags->is_dry = VALUE(flags, "--dry-run", bool, false);
    flags->out = VALUE(flags, "--out", const char *, flags->is_dry ? "." : NULL);
    flags->resumes = VALUE(flags, "--resume", bool, false);
    flags->has_checkpoints = VALUE(flags, "--checkpoint-every", int, -1) != 0;
    flags->stages = VALUE(flags, "--stages", int, 0);
    flags->max_seconds = VALUE(flags, "--max-time", double, 0);
    flags->has_layout = plan || flags->stages || find(flags, "--schedule");
    if (!flags->out)
        return bt_fail_input(err, "--out is required; see 'baton train --help'");
    return plan ? read_plan(flags, plan, err) : BATON_OK;
}

baton_status cli_train_flags_read(cli_train_flags *out, const cli_words *words, baton_error *err)
{
    *out = (cli_train_flags){0};
    if (strcmp(words->words[0], cli_command_train.name) != 0)
        return bt_fail_input(err, "only train can follow --, not '%s'", words->words[0]);
    void *arguments = calloc(1, cli_command_train.arguments_size);
    if (!arguments)
        return bt_fail_memory(err);
    baton_status status =
        cli_parse(&cli_command_train, arguments, words->count - 1, (char **)words->words + 1, err);
    if (status == BATON_OK) {
        out->count = cli_list_flags(out->given);
        status = take_values(out, err);
    }
    for (int i = 0; i < out->count; i++)
        out->given[i].field = NULL;
    free(arguments);
    return status;
}

static bool is_set_anew(const cli_given_flag *given, cli_layout layout)
{
    return given->flag->kind == CLI_CONFIG || is(given, "--resume") || is(given, "--max-time") ||
           (layout != CLI_LAYOUT_AS_GIVEN && (is(given, "--plan") || is(given, "--stages"))) ||
           (layout == CLI_LAYOUT_FREE && is(given, "--schedule"));
}

/* A value that begins with dashes would be read as a flag, and a colon by mpirun. */
static void write_flag(cli_mpi_job *job, const cli_given_flag *given)
{
    const char *name = given->flag->name, *text = given->text;
    bool is_switch = given->flag->kind == CLI_SWITCH;
    if (is_switch ? strcmp(text, "true") != 0 : !*text || strchr("-:", *text)) {
        cli_mpi_job_add_word(job, "%s=%s", name, text);
        return;
    }
    cli_mpi_job_add_word(job, "%s", name);
    if (!is_switch)
        cli_mpi_job_add_word(job, "%s", text);
}

static void write_count(cli_mpi_job *job, const char *name, int count)
{
    if (!count)
        return;
    cli_mpi_job_add_word(job, "%s", name);
    cli_mpi_job_add_word(job, "%d", count);
}

void cli_train_flags_write(cli_mpi_job *job, const cli_train_flags *flags,
                           const cli_train_start *start)
{
    cli_mpi_job_add_word(job, "%s", cli_command_train.name);
    for (int i = 0; i < flags->count; i++)
        if (!is_set_anew(&flags->given[i], start->layout))
            write_flag(job, &flags->given[i]);
    if (start->layout != CLI_LAYOUT_AS_GIVEN && !find(flags, "--global-batch"))
        write_count(job, "--global-batch", flags->plan_global_batch);
    if (start->layout == CLI_LAYOUT_FITTED && !find(flags, "--micro-batch"))
        write_count(job, "--micro-batch", flags->plan_micro_batch);
    if (start->layout == CLI_LAYOUT_FITTED)
        write_count(job, "--stages", BT_MIN(flags->stages, start->ranks));
    if (start->max_seconds)
        cli_mpi_job_add_word(job, "--max-time=%.3fs", start->max_seconds);
    if (start->resumes)
        cli_mpi_job_add_word(job, "--resume");
}
