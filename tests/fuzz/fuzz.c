#include "fuzz.h"

#include <stdio.h>

#include "base/file.h"

baton_error fuzz_error;

static char folder[PATH_MAX];

void fuzz_abort(const char *broken)
{
    fprintf(stderr, "does not hold: %s (the last error: %s)\n", broken, fuzz_error.message);
    abort();
}

bool fuzz_accepts(baton_status status)
{
    fuzz_require(status == BATON_OK ||
                 (status == BATON_EINPUT && fuzz_error.status == status && fuzz_error.message[0]));
    fuzz_error.status = BATON_OK;
    return status == BATON_OK;
}

static void remove_folder(void)
{
    bt_remove_tree(folder, NULL);
}

const char *fuzz_path(const char *name)
{
    enum { KEPT = 8 };
    static char paths[KEPT][PATH_MAX];
    static unsigned next;
    if (!folder[0]) {
        const char *temporary = getenv("TMPDIR");
        bt_path_join(folder, temporary ? temporary : "/tmp", "baton-fuzz-XXXXXX");
        fuzz_require(mkdtemp(folder));
        atexit(remove_folder);
    }
    return bt_path_join(paths[next++ % KEPT], folder, name);
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    const char *path = fuzz_path(name);
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}

fuzz_part fuzz_next_part(fuzz_part *rest)
{
    static const char mark[] = "\n====\n";
    const uint8_t *found = memmem(rest->data, rest->size, mark, sizeof mark - 1);
    fuzz_part part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t taken = found ? part.size + sizeof mark - 1 : part.size;
    *rest = (fuzz_part){rest->data + taken, rest->size - taken};
    return part;
}
