#include "launch/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void cli_process_read(bt_buffer *out, pid_t pid, const char *file)
{
    char path[64], bytes[4096];
    bt_format(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    out->length = 0;
    bt_buffer_puts(out, "");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (ssize_t length; (length = read(fd, bytes, sizeof bytes)) > 0;)
        bt_buffer_append(out, bytes, (size_t)length);
    close(fd);
}

/* The fields as proc(5) numbers them. The second, the name, may hold any character. */
static bool parse_stat(cli_process *out, char *text)
{
    enum { STATE = 3, PARENT = 4, SESSION = 6, THREADS = 20, BEGAN = 22 };
    char *name = strchr(text, '('), *rest = strrchr(text, ')'), *fields[BEGAN + 1];
    if (!name || !rest || !rest[1])
        return false;
    bt_format(out->name, sizeof out->name, "%.*s", (int)(rest - name - 1), name + 1);
    rest += strlen(") ");
    for (int i = STATE; i <= BEGAN; i++)
        if (!(fields[i] = strsep(&rest, " ")))
            return false;
    out->parent = (pid_t)strtol(fields[PARENT], NULL, 10);
    out->session = (pid_t)strtol(fields[SESSION], NULL, 10);
    out->began = strtoull(fields[BEGAN], NULL, 10);
    /* A zombie's other threads may still hold its files. */
    return !strchr("ZX", *fields[STATE]) || strtol(fields[THREADS], NULL, 10) > 1;
}

bool cli_process_find(cli_process *out, pid_t pid)
{
    bt_buffer stat = {0};
    cli_process_read(&stat, pid, "stat");
    out->pid = pid;
    bool runs = stat.length && parse_stat(out, stat.data);
    bt_buffer_free(&stat);
    return runs;
}

void cli_processes_visit(void (*visit)(void *context, const cli_process *process), void *context)
{
    DIR *listing = opendir("/proc");
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        cli_process process;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != getpid() && cli_process_find(&process, pid))
            visit(context, &process);
    }
    closedir(listing);
}
