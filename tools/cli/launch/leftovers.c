#include "launch/leftovers.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "training/protocol.h"

typedef struct {
    cli_leftovers *leftovers;
    const char *series;
    int last;
    cli_process self;
    bt_buffer text;
    bool has_killed;
} sweep;

/* Whether a mark that is to go follows `key` in one of a process's files. */
static bool bears_mark(sweep *s, pid_t pid, const char *file, const char *key)
{
    char wanted[128];
    size_t length = bt_format(wanted, sizeof wanted, "%s%s", key, s->series);
    cli_process_read(&s->text, pid, file);
    const char *mark = s->text.length ? memmem(s->text.data, s->text.length, wanted, length) : NULL;
    long number = mark ? strtol(mark + length, NULL, 10) : 0;
    return number >= 1 && number <= s->last;
}

static void note_daemon(cli_leftovers *leftovers, const cli_process *daemon)
{
    for (int i = 0; i < leftovers->daemon_count; i++)
        if (leftovers->daemons[i].pid == daemon->pid &&
            leftovers->daemons[i].began == daemon->began)
            return;
    cli_process *added = BT_PUSH(&leftovers->arena, leftovers->daemons, leftovers->daemon_count);
    if (added)
        *added = *daemon;
}

static bool has_name_of_daemon(const cli_process *process)
{
    return strcmp(process->name, "orted") == 0 || strcmp(process->name, "prted") == 0;
}

/* Whatever mpirun starts inherits the variable, also an ssh that stays to serve other logins. So
 * only baton and MPI's daemons count. MPICH's bears no mark, but is the parent of its ranks. */
static void examine(void *context, const cli_process *process)
{
    sweep *s = context;
    cli_process parent;
    if (has_name_of_daemon(process) && bears_mark(s, process->pid, "cmdline", ""))
        note_daemon(s->leftovers, process);
    if (strcmp(process->name, s->self.name) != 0 ||
        !bears_mark(s, process->pid, "environ", CLI_MARK_VARIABLE "="))
        return;
    if (cli_process_find(&parent, process->parent) && strcmp(parent.name, "hydra_pmi_proxy") == 0)
        note_daemon(s->leftovers, &parent);
    if (process->pid != s->self.pid)
        s->has_killed |= kill(process->pid, SIGKILL) == 0;
}

static bool still_runs(const cli_process *process)
{
    cli_process now;
    return cli_process_find(&now, process->pid) && now.began == process->began;
}

bool cli_leftovers_sweep(cli_leftovers *leftovers, const char *series, int last)
{
    sweep s = {.leftovers = leftovers, .series = series, .last = last};
    if (cli_process_find(&s.self, getpid())) {
        examine(&s, &s.self);
        cli_processes_visit(examine, &s);
    }
    bt_buffer_free(&s.text);
    for (int i = 0; i < leftovers->daemon_count; i++)
        if (still_runs(&leftovers->daemons[i]))
            return true;
    cli_leftovers_kill_daemons(leftovers);
    return s.has_killed;
}

void cli_leftovers_kill_daemons(cli_leftovers *leftovers)
{
    for (int i = 0; i < leftovers->daemon_count; i++)
        if (still_runs(&leftovers->daemons[i]))
            kill(leftovers->daemons[i].pid, SIGKILL);
    bt_arena_free(&leftovers->arena);
    *leftovers = (cli_leftovers){0};
}
