/* Writes the man page and the bash completion from the commands' flag tables. */
#include <string.h>

#include "cli.h"

/* Writes text so that roff takes none of it as a request. */
static void print_roff(FILE *to, const char *text)
{
    for (const char *c = text; *c; c++) {
        if ((c == text || c[-1] == '\n') && (*c == '.' || *c == '\''))
            fputs("\\&", to);
        if (*c == '\\')
            fputs("\\e", to);
        else if (*c == '-')
            fputs("\\-", to);
        else if (*c == '\n')
            fputs("\n.br\n", to);
        else
            fputc(*c, to);
    }
}

static void print_styled(FILE *to, const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    fputs(before, to);
    print_roff(to, text);
    fputs(after, to);
}

static void print_man_section(const cli_command *command, FILE *to)
{
    fprintf(to, ".SS baton %s\n\\fBbaton %s\\fR ", command->name, command->name);
    print_styled(to, "", command->usage, "\n");
    print_styled(to, ".PP\n", command->description ? command->description : command->summary, "\n");
    for (const cli_group *group = command->groups; group->flags; group++) {
        print_styled(to, ".PP\n", group->title, ":\n");
        for (const cli_flag *flag = group->flags; flag->name; flag++) {
            fputs(".TP\n", to);
            print_styled(to, "\\fB", flag->alias, "\\fR, ");
            print_styled(to, "\\fB", flag->name, "\\fR");
            print_styled(to, " \\fI", flag->value, "\\fR");
            print_styled(to, "\n", flag->help, "\n");
        }
    }
}

void cli_print_man_page(const cli_command *const *commands, FILE *to)
{
    fprintf(to, ".TH BATON 1 \"\" \"baton %s\" \"User Commands\"\n", baton_version());
    fputs(".SH NAME\nbaton \\- plan pipeline\\-parallel training, and run it under mpirun\n"
          ".SH SYNOPSIS\n\\fBbaton\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR]\n"
          ".SH DESCRIPTION\n"
          "Results go to standard output, progress and errors to standard error.\n"
          "Sizes, rates and times take units: 16GB, 16GiB, 25Gb/s, 3.1GB/s, 50us.\n",
          to);
    for (const cli_command *const *command = commands; *command; command++) {
        fprintf(to, ".TP\n\\fB%s\\fR\n", (*command)->name);
        print_styled(to, "", (*command)->summary, "\n");
    }
    fputs(".SH COMMANDS\n", to);
    for (const cli_command *const *command = commands; *command; command++)
        print_man_section(*command, to);
    fputs(".SH ENVIRONMENT\n"
          ".TP\n\\fBBATON_CACHE\\fR\nThe folder for cached profiles and tokens.\n"
          "By default baton/ under $XDG_CACHE_HOME or ~/.cache.\n"
          ".TP\n\\fBBATON_KERNELS\\fR\nA lesser kernel set than the best that the CPU has: "
          "avx2 or scalar.\n"
          ".SH EXIT STATUS\n0 on success, 2 for bad usage or input, 1 for anything else.\n"
          ".SH SEE ALSO\n\\fBmpirun\\fR(1), \\fBlstopo\\fR(1)\n",
          to);
}

static void print_flag_names(const cli_command *command, FILE *to)
{
    for (const cli_group *group = command->groups; group->flags; group++)
        for (const cli_flag *flag = group->flags; flag->name; flag++)
            if (!cli_is_positional(flag))
                fprintf(to, "%s ", flag->name);
}

void cli_print_bash_completion(const cli_command *const *commands, FILE *to)
{
    fputs("# Completes baton's commands and flags, and otherwise file names.\n"
          "_baton() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} choices=\n"
          "    if ((COMP_CWORD == 1)); then\n"
          "        choices='",
          to);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(to, "%s ", (*command)->name);
    fputs("--help --version'\n"
          "    elif [[ $word == -* ]]; then\n"
          "        case ${COMP_WORDS[1]} in\n",
          to);
    for (const cli_command *const *command = commands; *command; command++) {
        fprintf(to, "        %s) choices='", (*command)->name);
        print_flag_names(*command, to);
        fputs("--help' ;;\n", to);
    }
    fputs("        esac\n"
          "    fi\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
          "}\n"
          "complete -o default -F _baton baton\n",
          to);
}
