/* The flags of `baton train`, as each job of a launch needs them. */
#ifndef CLI_LAUNCH_TRAIN_FLAGS_H
#define CLI_LAUNCH_TRAIN_FLAGS_H

#include "launch/mpirun.h"

typedef struct {
    cli_given_flag given[CLI_MAX_FLAGS]; /* those of a config file too */
    int count;
    const char *out;
    bool resumes, is_dry, has_checkpoints, has_layout;
    int stages;
    double max_seconds;
    int plan_global_batch, plan_micro_batch; /* of --plan; 0 without */
} cli_train_flags;

/* Checks `words`, which begin with "train", as that command would. */
baton_status cli_train_flags_read(cli_train_flags *out, const cli_words *words, baton_error *err);

/* What becomes of --plan, --stages and --schedule. */
typedef enum {
    CLI_LAYOUT_AS_GIVEN,
    CLI_LAYOUT_FITTED, /* to another number of ranks */
    CLI_LAYOUT_FREE,
} cli_layout;

typedef struct {
    cli_layout layout;
    int ranks;
    bool resumes;
    double max_seconds; /* 0 for no limit */
} cli_train_start;

void cli_train_flags_write(cli_mpi_job *job, const cli_train_flags *flags,
                           const cli_train_start *start);

#endif
