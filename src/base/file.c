#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/scan.h"

baton_status bt_refuse_lfs_pointer(const char *path, const void *data, size_t size,
                                   baton_error *err)
{
    static const char opening[] = "version https://git-lfs.github.com/spec/";
    if (size >= sizeof opening && memcmp(data, opening, sizeof opening - 1) == 0)
        return bt_fail_input(err, "%s: is a Git LFS pointer, not the file; run 'git lfs pull'",
                             path);
    return BATON_OK;
}

static baton_status map_descriptor(bt_mapping *out, int fd, const char *path, baton_error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return bt_fail_errno(err, BATON_EINPUT, path, "read");
    if (!S_ISREG(info.st_mode))
        return bt_fail_input(err, "%s: is %s", path,
                             S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
    if (info.st_size == 0)
        return BATON_OK;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return bt_fail_errno(err, BATON_ESYSTEM, path, "map");
    *out = (bt_mapping){data, (size_t)info.st_size};
    return bt_refuse_lfs_pointer(path, out->data, out->size, err);
}

baton_status bt_file_map(bt_mapping *out, const char *path, baton_error *err)
{
    *out = (bt_mapping){(const unsigned char *)"", 0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return bt_fail_errno(err, BATON_EINPUT, path, "open");
    baton_status status = map_descriptor(out, fd, path, err);
    close(fd);
    if (status != BATON_OK)
        bt_file_unmap(out);
    return status;
}

void bt_file_unmap(bt_mapping *mapping)
{
    if (mapping->size)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (bt_mapping){(const unsigned char *)"", 0};
}

baton_status bt_status_for_errno(void)
{
    return errno == ENOSPC || errno == EDQUOT || errno == EIO ? BATON_ESYSTEM : BATON_EINPUT;
}

baton_status bt_output_open(bt_output *out, const char *path, baton_error *err)
{
    struct stat info;
    if (!realpath(path, out->path))
        snprintf(out->path, sizeof out->path, "%s", path);
    out->temporary[0] = '\0';
    /* A stream may be redirected to a file, which others then write to as well. */
    bool is_stream = bt_starts_with(path, "/dev/std") || bt_starts_with(path, "/dev/fd/");
    if (stat(path, &info) == 0 && (is_stream || !S_ISREG(info.st_mode))) {
        out->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    } else {
        /* Not mkstemp, which would ignore the umask. The clock tells apart equal pids on hosts
         * that share the folder. */
        snprintf(out->temporary, sizeof out->temporary, "%s.%x-%llx.tmp", out->path,
                 (unsigned)getpid(), (unsigned long long)(bt_now() * 1e9));
        out->fd = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    if (out->fd >= 0)
        return BATON_OK;
    baton_status status = bt_status_for_errno();
    return bt_fail_errno(err, status, path, "write");
}

baton_status bt_output_write(bt_output *output, const void *data, size_t size, baton_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(output->fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return bt_fail_errno(err, BATON_ESYSTEM, output->path, "write");
        done += (size_t)BT_MAX(written, 0);
    }
    return BATON_OK;
}

baton_status bt_output_finish(bt_output *output, baton_status status, baton_error *err)
{
    bool replaces = output->temporary[0] != '\0';
    if (status == BATON_OK && replaces && fsync(output->fd) != 0)
        status = bt_fail_errno(err, BATON_ESYSTEM, output->path, "write");
    if (close(output->fd) != 0 && status == BATON_OK)
        status = bt_fail_errno(err, BATON_ESYSTEM, output->path, "write");
    if (status != BATON_OK && replaces)
        unlink(output->temporary);
    return status;
}

baton_status bt_output_close(bt_output *output, baton_status status, baton_error *err)
{
    status = bt_output_finish(output, status, err);
    if (status != BATON_OK || !output->temporary[0])
        return status;
    status = bt_rename(output->temporary, output->path, err);
    if (status != BATON_OK)
        unlink(output->temporary);
    return status;
}

void bt_release_file(int fd)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

baton_status bt_file_write(const char *path, const void *data, size_t size, baton_error *err)
{
    bt_output output;
    baton_status status = bt_output_open(&output, path, err);
    if (status != BATON_OK)
        return status;
    return bt_output_close(&output, bt_output_write(&output, data, size, err), err);
}

baton_status bt_rename(const char *from, const char *to, baton_error *err)
{
    if (rename(from, to) != 0)
        return bt_fail_errno(err, BATON_ESYSTEM, to, "replace");
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", to);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return BATON_OK; /* a folder may be writable without being readable */
    baton_status status = BATON_OK;
    if (fsync(folder) != 0 && errno != EINVAL)
        status = bt_fail_errno(err, BATON_ESYSTEM, to, "sync its folder");
    close(folder);
    return status;
}

baton_status bt_make_folders(const char *path, baton_error *err)
{
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof prefix)
        return bt_fail_input(err, "'%.100s' is not a usable folder name", path);
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (mkdir(prefix, 0777) == 0)
            continue;
        int cause = errno;
        if (bt_is_folder(prefix))
            continue;
        errno = cause;
        baton_status status = bt_status_for_errno();
        return bt_fail_errno(err, status, prefix, "create the folder");
    }
    return BATON_OK;
}

baton_status bt_make_parent(const char *path, baton_error *err)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return bt_make_folders(dirname(copy), err);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

baton_status bt_remove_tree(const char *path, baton_error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return bt_fail_errno(err, BATON_ESYSTEM, path, "remove");
    return BATON_OK;
}

bool bt_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool bt_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

int64_t bt_file_size(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : -1;
}

const char *bt_path_join(char out[PATH_MAX], const char *folder, const char *name)
{
    size_t length = strlen(folder);
    const char *slash = length && folder[length - 1] == '/' ? "" : "/";
    if (snprintf(out, PATH_MAX, "%s%s%s", folder, slash, name) >= PATH_MAX)
        memset(out + PATH_MAX - 2 - NAME_MAX, 'x', NAME_MAX + 1);
    return out;
}

bool bt_cache_folder(char out[PATH_MAX])
{
    const char *chosen = getenv("BATON_CACHE"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen && *chosen)
        snprintf(out, PATH_MAX, "%s", chosen);
    else if (xdg && *xdg)
        bt_path_join(out, xdg, "baton");
    else if (home && *home)
        bt_path_join(out, home, ".cache/baton");
    else
        return false;
    return bt_make_folders(out, NULL) == BATON_OK && access(out, W_OK) == 0;
}

size_t bt_copy_prefix(const char *path)
{
    static const char folder[] = "/" BT_COPIES_FOLDER "/";
    enum { DIGITS = 16 };
    for (const char *at = path; (at = strstr(at, folder)); at++) {
        const char *version = at + strlen(folder);
        if (strspn(version, "0123456789abcdef") == DIGITS && version[DIGITS] == '/')
            return (size_t)(version + DIGITS - path);
    }
    return 0;
}
