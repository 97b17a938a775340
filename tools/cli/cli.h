/* What a command of the `baton` program is made of. Commands use the public API and src/base. */
#ifndef CLI_H
#define CLI_H

#include <stdio.h>

#include "base/error.h"

typedef enum {
    CLI_SWITCH,  /* bool; set by the flag alone, or by =true and =false */
    CLI_COUNT,   /* int, at least 1 */
    CLI_INDEX,   /* int, at least 0 */
    CLI_SEED,    /* uint64_t */
    CLI_NUMBER,  /* double, finite and at least 0 */
    CLI_AMOUNT,  /* double, such as 15T, above 0 */
    CLI_BYTES,   /* double, with a unit, above 0 */
    CLI_RATE,    /* double, with a unit, above 0 */
    CLI_SECONDS, /* double, with a unit */
    CLI_TEXT,    /* const char *, pointing into argv */
    CLI_CONFIG,  /* as CLI_TEXT; the file that it names holds more flags */
    CLI_WORDS,   /* cli_words: a positional argument that may be given many times */
    CLI_OTHERS,  /* cli_words: all that is no flag of the command, for another program */
    CLI_REST,    /* cli_words: all that follows "--" */
} cli_kind;

enum { CLI_MAX_WORDS = 256, CLI_MAX_FLAGS = 128 };
typedef struct {
    const char *words[CLI_MAX_WORDS];
    int count;
} cli_words;

typedef struct {
    const char *name;  /* "--global-batch", or "PROFILE" for a positional argument */
    const char *value; /* the placeholder in the help, such as "N" */
    cli_kind kind;
    size_t offset; /* of the field, in the group's struct */
    const char *help;
    bool required;
    const char *alias; /* "-o" */
    /* On the command line, it also sets aside these flags of a config file. Ends with NULL. */
    const char *const *overrides;
    bool is_unsaved; /* by cli_save_flags: it belongs to one start, not to the run */
} cli_flag;

/* Flags that fill one struct, which lies at `offset` in the command's arguments. */
typedef struct {
    const char *title;
    const cli_flag *flags; /* ends with {0} */
    size_t offset;
} cli_group;

typedef struct cli_command {
    const char *name;
    const char *summary;     /* one line, for the list of commands; NULL leaves it out */
    const char *usage;       /* what follows "baton NAME" */
    const char *description; /* may be NULL */
    const cli_group *groups; /* ends with {0} */
    size_t arguments_size;
    void (*set_defaults)(void *arguments); /* may be NULL; the struct starts zeroed */
    baton_status (*run)(void *arguments, baton_error *err);
    /* Set on commands that run under mpirun: `join` comes once the flags are read, well or not, and
     * returns the rank. `arguments` may be NULL. `leave` comes last. Only rank 0 prints help and
     * errors; under `baton launch`, which prints them itself, `join` returns -1. */
    int (*join)(const struct cli_command *command, const void *arguments);
    void (*leave)(baton_status status, const baton_error *err);
} cli_command;

/* Fills `arguments` from the words after the command's name. */
baton_status cli_parse(const cli_command *command, void *arguments, int argc, char **argv,
                       baton_error *err);

typedef struct {
    const cli_flag *flag;
    const char *text; /* as it was written */
    const void *field;
} cli_given_flag;

/* Lists the flags that the last cli_parse took, from wherever. Returns how many. */
int cli_list_flags(cli_given_flag out[CLI_MAX_FLAGS]);
/* Writes them as a config file. */
baton_status cli_save_flags(const char *path, baton_error *err);

static inline bool cli_is_positional(const cli_flag *flag)
{
    return flag->name[0] != '-' || flag->kind == CLI_REST;
}

void cli_print_help(const cli_command *command, FILE *to);
/* `commands` ends with NULL. */
void cli_print_man_page(const cli_command *const *commands, FILE *to);
void cli_print_bash_completion(const cli_command *const *commands, FILE *to);

/* A bt_option_namer. */
void cli_name_option(char *out, size_t size, const char *option);

/* Prints a result to stdout and frees it. */
baton_status cli_print_result(char *text, baton_error *err);
/* Prints it to standard error, unless it is NULL. */
void cli_warn(const char *warning);

void cli_record_command_line(int argc, char **argv);
/* The command line, quoted for a shell. */
const char *cli_command_line(void);

#endif
