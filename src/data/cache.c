/* An entry is a header, the content, and the content's checksum. */
#include "data/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/random.h"

enum { BLOCK_BYTES = 1 << 20 }; /* part of the format: the checksum is taken block by block */

static const char header[24] = "baton-data-cache 1\n";

struct bt_cache_writer {
    bt_output output;
    uint64_t checksum;
    size_t filled;
    unsigned char block[BLOCK_BYTES];
};

void bt_release_pages(const void *bytes, size_t size)
{
    size_t lead = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    if (size)
        madvise((char *)bytes - lead, lead + size, MADV_DONTNEED);
}

uint64_t bt_hash_mapped(uint64_t key, const bt_mapping *bytes)
{
    for (size_t at = 0; at < bytes->size; at += BLOCK_BYTES) {
        size_t size = BT_MIN(bytes->size - at, BLOCK_BYTES);
        key = bt_hash(key, bytes->data + at, size);
        bt_release_pages(bytes->data + at, size);
    }
    return key;
}

static baton_status flush_block(bt_cache_writer *writer, baton_error *err)
{
    size_t size = writer->filled;
    writer->filled = 0;
    if (size)
        writer->checksum = bt_hash(writer->checksum, writer->block, size);
    return bt_output_write(&writer->output, writer->block, size, err);
}

baton_status bt_cache_write(bt_cache_writer *writer, const void *bytes, size_t size,
                            baton_error *err)
{
    baton_status status = BATON_OK;
    for (size_t done = 0; done < size && status == BATON_OK;) {
        size_t part = BT_MIN(size - done, BLOCK_BYTES - writer->filled);
        memcpy(writer->block + writer->filled, (const char *)bytes + done, part);
        writer->filled += part;
        done += part;
        if (writer->filled == BLOCK_BYTES)
            status = flush_block(writer, err);
    }
    return status;
}

static baton_status write_entry(bt_cache_writer *writer, const bt_cache_request *request,
                                baton_error *err)
{
    baton_status status = bt_output_write(&writer->output, header, sizeof header, err);
    if (status == BATON_OK)
        status = request->make(request->context, writer, err);
    if (status == BATON_OK)
        status = flush_block(writer, err);
    if (status == BATON_OK)
        status = bt_output_write(&writer->output, &writer->checksum, sizeof writer->checksum, err);
    return status;
}

/* False if the entry is absent or damaged. */
static bool map_entry(bt_mapping *file, bt_cache_entry *entry, const char *path)
{
    size_t frame = sizeof header + sizeof entry->checksum;
    if (bt_file_map(file, path, NULL) != BATON_OK)
        return false;
    if (file->size >= frame && memcmp(file->data, header, sizeof header) == 0) {
        entry->content = (bt_mapping){file->data + sizeof header, file->size - frame};
        memcpy(&entry->checksum, entry->content.data + entry->content.size, sizeof entry->checksum);
        if (bt_hash_mapped(0, &entry->content) == entry->checksum)
            return true;
    }
    bt_file_unmap(file);
    return false;
}

/* Replacing a file that another host has mapped gives that host SIGBUS on NFS. So an entry gets its
 * name from link(), which never replaces, and only a damaged one is renamed over. */
static baton_status publish(bt_mapping *file, bt_cache_entry *entry, const bt_output *made,
                            baton_error *err)
{
    bool found = link(made->temporary, made->path) == 0 || errno == EEXIST;
    bool mapped = found && map_entry(file, entry, made->path);
    if (!mapped) {
        /* One that may not be read is another user's, who may be using it. A file system without
         * links leaves only renaming. */
        bool may_replace = access(made->path, R_OK) == 0 || errno == ENOENT;
        bool renamed = may_replace && rename(made->temporary, made->path) == 0;
        mapped = map_entry(file, entry, renamed ? made->path : made->temporary);
    }
    unlink(made->temporary);
    return mapped ? BATON_OK
                  : bt_fail(err, BATON_ESYSTEM, "%s: does not read back as it was written",
                            made->path);
}

static baton_status make_entry(bt_mapping *file, bt_cache_entry *entry, const char *path,
                               const bt_cache_request *request, baton_error *err)
{
    bt_cache_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return bt_fail_memory(err);
    baton_status status = bt_output_open(&writer->output, path, err);
    if (status == BATON_OK)
        status = bt_output_finish(&writer->output, write_entry(writer, request, err), err);
    if (status == BATON_OK)
        status = publish(file, entry, &writer->output, err);
    free(writer);
    if (status == BATON_ESYSTEM)
        bt_error_prefix(err, "cannot fill the data cache, which BATON_CACHE can move");
    return status;
}

/* Entries are touched when they are used, so these are of data that is gone or has changed. */
static void remove_unused(const char *folder)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    glob(bt_path_join(pattern, folder, "data-*.cache*"), GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        if (stat(found.gl_pathv[i], &info) == 0 &&
            info.st_mtime < time(NULL) - BT_CACHE_UNUSED_SECONDS)
            unlink(found.gl_pathv[i]);
    }
    globfree(&found);
}

static baton_status get_from(bt_mapping *file, bt_cache_entry *entry, const char *folder,
                             const bt_cache_request *request, baton_error *err)
{
    char name[64], path[PATH_MAX], lock_path[PATH_MAX];
    bt_format(name, sizeof name, "data-%s-%016" PRIx64 ".cache", request->kind, request->key);
    if (map_entry(file, entry, bt_path_join(path, folder, name))) {
        utimensat(AT_FDCWD, path, NULL, 0);
        return BATON_OK;
    }
    /* The lock only saves work: the entry appears whole or not at all. It ends with its process. */
    bt_format(lock_path, sizeof lock_path, "%s.lock", path);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    while (lock >= 0 && flock(lock, LOCK_EX) != 0 && errno == EINTR)
        continue;
    baton_status status = BATON_OK;
    if (!map_entry(file, entry, path)) {
        remove_unused(folder);
        status = make_entry(file, entry, path, request, err);
    }
    if (lock >= 0) {
        unlink(lock_path);
        close(lock);
    }
    return status;
}

/* Without a cache folder the entry is private, and lasts as long as it is mapped. */
static baton_status get_private(bt_mapping *file, bt_cache_entry *entry,
                                const bt_cache_request *request, baton_error *err)
{
    char folder[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    bt_path_join(folder, temporary && *temporary ? temporary : "/tmp", "baton-XXXXXX");
    if (!mkdtemp(folder))
        return bt_fail(err, BATON_ESYSTEM,
                       "there is no folder for the data cache; set BATON_CACHE");
    baton_status status = get_from(file, entry, folder, request, err);
    bt_remove_tree(folder, NULL);
    return status;
}

baton_status bt_cache_get(bt_cache_entry *out, bt_loader *loader, const bt_cache_request *request,
                          baton_error *err)
{
    char folder[PATH_MAX];
    bt_mapping file;
    baton_status status = bt_cache_folder(folder) ? get_from(&file, out, folder, request, err)
                                                  : get_private(&file, out, request, err);
    return status == BATON_OK ? bt_keep_mapping(loader, file, err) : status;
}
