/* Finds the command, runs it, and turns its status into a message and an exit code. */
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/names.h"
#include "cli.h"
#include "commands.h"
#include "config_file.h"

enum { EXIT_BAD_INPUT = 2 };

#define DECLARE(name) extern const cli_command cli_command_##name;
#define LIST(name) &cli_command_##name,
CLI_COMMANDS(DECLARE)
static const cli_command *const commands[] = {CLI_COMMANDS(LIST) NULL};

/* Those that are for people. Ends with NULL. */
static const cli_command *const *listed_commands(void)
{
    static const cli_command *listed[BT_COUNT(commands)];
    int count = 0;
    for (const cli_command *const *command = commands; *command; command++)
        if ((*command)->summary)
            listed[count++] = *command;
    return listed;
}

static void print_overview(FILE *to)
{
    fputs("usage: baton COMMAND [FLAGS]\n\n"
          "Plans pipeline-parallel training, and runs the plan under mpirun.\n\nCommands:\n",
          to);
    for (const cli_command *const *command = listed_commands(); *command; command++)
        fprintf(to, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs(
        "\n'baton COMMAND --help' lists a command's flags; 'baton --version' gives the version.\n",
        to);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static baton_status parse(void **arguments, const cli_command *command, int argc, char **argv,
                          baton_error *err)
{
    *arguments = calloc(1, command->arguments_size);
    if (!*arguments)
        return bt_fail_memory(err);
    if (command->set_defaults)
        command->set_defaults(*arguments);
    return cli_parse(command, *arguments, argc, argv, err);
}

static int run_command(const cli_command *command, int argc, char **argv)
{
    bool wants_help = false;
    for (int i = 0; i < argc; i++)
        wants_help |= is_help(argv[i]);

    baton_error err = {0};
    void *arguments = NULL;
    baton_status status = wants_help ? BATON_OK : parse(&arguments, command, argc, argv, &err);
    bool speaks = !command->join || command->join(command, arguments) == 0;
    if (cli_config_has_copy()) { /* joining has brought the file that this host lacked */
        free(arguments);
        status = parse(&arguments, command, argc, argv, &err);
    }
    if (status == BATON_OK && !wants_help)
        status = command->run(arguments, &err);
    free(arguments);
    if (speaks && wants_help)
        cli_print_help(command, stdout);
    if (speaks && status != BATON_OK)
        fprintf(stderr, "baton %s: %s\n", command->name, err.message);
    if (command->leave)
        command->leave(status, &err);
    return status == BATON_OK       ? EXIT_SUCCESS
           : status == BATON_EINPUT ? EXIT_BAD_INPUT
                                    : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    if (is_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("baton %s\n", baton_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--man-page") == 0) {
        cli_print_man_page(listed_commands(), stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--bash-completion") == 0) {
        cli_print_bash_completion(listed_commands(), stdout);
        return EXIT_SUCCESS;
    }

    bt_set_option_namer(cli_name_option);
    cli_record_command_line(argc, argv);
    bt_hint hint = {.typed = argv[1]};
    for (const cli_command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, argv[1]) == 0)
            return run_command(*command, argc - 2, argv + 2);
        if ((*command)->summary)
            bt_hint_offer(&hint, (*command)->name);
    }
    fprintf(stderr, "baton: unknown command '%s'%s\n", argv[1],
            hint.text[0] ? hint.text : "; see 'baton --help'");
    return EXIT_BAD_INPUT;
}
