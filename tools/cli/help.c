/* Lays out a command's --help from its flag tables. */
#include <string.h>

#include "cli.h"

enum { HELP_COLUMN = 30, LINE_WIDTH = 100 };

/* Prints words from the current column on, breaking lines back to `indent`. */
static void print_wrapped(FILE *to, const char *text, int indent)
{
    for (int column = indent; *text; text += *text != '\0') {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = fprintf(to, "\n%*s", indent, "") - 1;
        column += fprintf(to, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n')
            column = fprintf(to, "\n%*s", indent, "") - 1;
    }
    fputc('\n', to);
}

static void print_flag(FILE *to, const cli_flag *flag)
{
    int column =
        fprintf(to, "  %s%s%s%s%s", flag->alias ? flag->alias : "", flag->alias ? ", " : "",
                flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (column + 2 > HELP_COLUMN) {
        fputc('\n', to);
        column = 0;
    }
    fprintf(to, "%*s", HELP_COLUMN - column, "");
    print_wrapped(to, flag->help, HELP_COLUMN);
}

void cli_print_help(const cli_command *command, FILE *to)
{
    int indent = fprintf(to, "usage: baton %s ", command->name);
    print_wrapped(to, command->usage, indent);
    fputc('\n', to);
    print_wrapped(to, command->description ? command->description : command->summary, 0);
    for (const cli_group *group = command->groups; group->flags; group++) {
        if (group->title)
            fprintf(to, "\n%s:\n", group->title);
        for (const cli_flag *flag = group->flags; flag->name; flag++)
            print_flag(to, flag);
    }
}
