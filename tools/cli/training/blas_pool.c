/* Keeps OpenBLAS from starting its own threads under `ulimit -v` or `ulimit -d`.
 *
 * baton never uses them, but each maps 128 MB as the library loads, and retries for ever where the
 * limit forbids that. Only the environment stops them, and it is read before main. So this runs
 * ahead of every library's constructor, and starts the program again with the variable set. */
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static void restart_without_pool(int argc, char **argv, char **variables)
{
    static char setting[] = "OPENBLAS_NUM_THREADS=1";
    char program[PATH_MAX] = "";
    size_t count = 0;
    (void)argc;
    if (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA))
        return;
    for (; variables[count]; count++)
        if (strcmp(variables[count], setting) == 0)
            return;
    char **extended = malloc((count + 2) * sizeof *extended);
    if (extended && readlink("/proc/self/exe", program, sizeof program - 1) > 0) {
        extended[0] = setting;
        memcpy(extended + 1, variables, (count + 1) * sizeof *extended);
        execve(program, argv, extended);
    }
    free(extended);
}

__attribute__((used,
               section(".preinit_array"))) static void (*run_first)(int, char **,
                                                                    char **) = restart_without_pool;
