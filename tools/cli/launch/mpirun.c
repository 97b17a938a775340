#include "launch/mpirun.h"

#include <inttypes.h>
#include <mpi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/common.h"

#ifdef OPEN_MPI
static const bool is_open_mpi = true;
#else
static const bool is_open_mpi = false;
#endif

/* mpirun takes a flag with one dash or two. */
static bool is_one_of(const char *word, const char *const *names)
{
    size_t dashes = strspn(word, "-"), length = strcspn(word + dashes, "=");
    for (; dashes && *names; names++)
        if (strlen(*names) == length && strncmp(word + dashes, *names, length) == 0)
            return true;
    return false;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static baton_status read_ranks(int *out, const cli_words *flags, int *at, baton_error *err)
{
    const char *flag = flags->words[*at], *equals = strchr(flag, '=');
    const char *text = equals ? equals + 1 : ++*at < flags->count ? flags->words[*at] : "";
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 1 || value > INT_MAX)
        return bt_fail_input(err, "%s: '%s' is not a number of ranks", flag, text);
    *out = (int)value;
    return BATON_OK;
}

baton_status cli_mpirun_init(cli_mpirun *out, const char *program, const cli_words *flags,
                             baton_error *err)
{
    *out = (cli_mpirun){.program = program};
    baton_status status = BATON_OK;
    for (int i = 0; status == BATON_OK && i < flags->count; i++) {
        const char *word = flags->words[i];
        if (IS_ONE_OF(word, "H", "host", "hosts", "hostlist", "f", "hostfile", "machinefile", "rf",
                      "rankfile", "app", "configfile") ||
            strcmp(word, ":") == 0)
            return bt_fail_input(err, "%s: launch chooses the hosts itself, from --hostfile", word);
        if (IS_ONE_OF(word, "stdin", "outfile-pattern", "genvnone", "envnone"))
            return bt_fail_input(
                err, "%s: launch needs mpirun to pass on its input, output and environment", word);
        if (IS_ONE_OF(word, "n", "np", "c"))
            status = read_ranks(&out->ranks, flags, &i, err);
        else
            out->flags.words[out->flags.count++] = word;
    }
    uint64_t id;
    if (status != BATON_OK)
        return status;
    if (readlink("/proc/self/exe", out->baton, sizeof out->baton - 1) < 0)
        return bt_fail_errno(err, BATON_ESYSTEM, "/proc/self/exe", "read");
    if (getrandom(&id, sizeof id, 0) != sizeof id)
        return bt_fail_errno(err, BATON_ESYSTEM, "random bytes", "read");
    bt_format(out->id, sizeof out->id, "%016" PRIx64, id);
    return BATON_OK;
}

void cli_mpi_job_add_host(cli_mpi_job *job, const cli_host_line *host)
{
    bt_buffer_puts(&job->hostfile, host->name);
    if (host->slots)
        bt_buffer_printf(&job->hostfile, "%s%d", is_open_mpi ? " slots=" : ":", host->slots);
    if (host->max_slots && is_open_mpi)
        bt_buffer_printf(&job->hostfile, " max_slots=%d", host->max_slots);
    bt_buffer_printf(&job->hostfile, "%s\n", host->options);
}

void cli_mpi_job_add_word(cli_mpi_job *job, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = bt_vformat(NULL, 0, format, args) + 1;
    char **word = BT_PUSH(&job->arena, job->words, job->count);
    if (word && (*word = BT_NEW(&job->arena, char, size)))
        bt_vformat(*word, size, format, again);
    va_end(again);
    va_end(args);
}

void cli_mpi_job_free(cli_mpi_job *job)
{
    bt_arena_free(&job->arena);
    bt_buffer_free(&job->hostfile);
    *job = (cli_mpi_job){0};
}

/* The hostfile is in memory, so it needs no room on a disk and cannot be left behind. Open MPI
 * would leave its files when it is killed; MPICH makes none, and hands $TMPDIR to other hosts. */
baton_status cli_mpirun_start(cli_child *child, const cli_mpirun *mpirun, cli_mpi_job *job,
                              int ranks, const char *series, int number, bool is_private,
                              baton_error *err)
{
    cli_mpi_job line = {0};
    int hostfile = memfd_create("hostfile", MFD_CLOEXEC);
    cli_mpi_job_add_word(&line, "%s", mpirun->program);
    cli_mpi_job_add_word(&line, "--hostfile");
    cli_mpi_job_add_word(&line, "/proc/self/fd/%d", hostfile);
    if (ranks) {
        cli_mpi_job_add_word(&line, "-n");
        cli_mpi_job_add_word(&line, "%d", ranks);
    }
    for (int i = 0; i < mpirun->flags.count; i++)
        cli_mpi_job_add_word(&line, "%s", mpirun->flags.words[i]);
    cli_mpi_job_add_word(&line, "%s", mpirun->baton);
    for (int i = 0; !job->arena.failed && i < job->count; i++)
        cli_mpi_job_add_word(&line, "%s", job->words[i]);
    BT_PUSH(&line.arena, line.words, line.count);

    /* Open MPI 5's daemons get only what is named like the second. */
    char *variables[] = {
        bt_arena_printf(&line.arena, CLI_MARK_VARIABLE "=%s-%s-%d", mpirun->id, series, number),
        bt_arena_printf(&line.arena, "PRTE_MCA_baton_launch=%s-%s-%d", mpirun->id, series, number),
        NULL};
    baton_status status;
    if (line.arena.failed || job->arena.failed || job->hostfile.failed)
        status = bt_fail_memory(err);
    else if (hostfile < 0 || write(hostfile, job->hostfile.data, job->hostfile.length) < 0)
        status = bt_fail_errno(err, BATON_ESYSTEM, "mpirun's hostfile", "write");
    else
        status = cli_child_start(
            child, &(cli_program){line.words, variables, hostfile, is_private, is_open_mpi}, err);
    if (hostfile >= 0)
        close(hostfile);
    cli_mpi_job_free(&line);
    cli_mpi_job_free(job);
    return status;
}
