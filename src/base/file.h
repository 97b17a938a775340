/* Reading files by mapping them, and replacing them atomically. */
#ifndef BT_BASE_FILE_H
#define BT_BASE_FILE_H

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const unsigned char *data; /* not NULL, also for an empty file */
    size_t size;
} bt_mapping;

/* Maps a regular file read-only. A Git LFS pointer is refused by name. */
baton_status bt_file_map(bt_mapping *out, const char *path, baton_error *err);
void bt_file_unmap(bt_mapping *mapping);

/* Fails if `data` is the stub that Git leaves in place of a large file. */
baton_status bt_refuse_lfs_pointer(const char *path, const void *data, size_t size,
                                   baton_error *err);

/* A wrong path is the user's to fix; a full or failing disk is not. */
baton_status bt_status_for_errno(void);

/* A file being written under a temporary name. Readers see the old file or the whole new one. */
typedef struct {
    int fd;
    char path[PATH_MAX], temporary[PATH_MAX]; /* `temporary` is empty for a device or a pipe */
} bt_output;

baton_status bt_output_open(bt_output *out, const char *path, baton_error *err);
baton_status bt_output_write(bt_output *output, const void *data, size_t size, baton_error *err);
/* Ends an opened output: syncs and renames it if `status` is BATON_OK, else removes it. Returns
 * the first failure. */
baton_status bt_output_close(bt_output *output, baton_status status, baton_error *err);

/* The same without the renaming: after a success, the file at `temporary` is the caller's. */
baton_status bt_output_finish(bt_output *output, baton_status status, baton_error *err);

/* For a large file that nobody will read soon, each time that so much more has gone through: starts
 * writing it to the disk, and frees the pages that are there already. Fresh pages cost more than
 * the writing, and would push out those of the data. Much less would keep too little under way for
 * a fast disk. */
enum { BT_RELEASE_BYTES = 16 << 20 };
void bt_release_file(int fd);

/* Opening, writing and closing in one. */
baton_status bt_file_write(const char *path, const void *data, size_t size, baton_error *err);

/* Like mkdir -p. */
baton_status bt_make_folders(const char *path, baton_error *err);
/* The same for the folder that `path` lies in. */
baton_status bt_make_parent(const char *path, baton_error *err);
/* Like rm -rf, without following links. */
baton_status bt_remove_tree(const char *path, baton_error *err);
/* Renames, and syncs the folder of `to` so that the new name survives a crash. */
baton_status bt_rename(const char *from, const char *to, baton_error *err);

bool bt_path_exists(const char *path);
bool bt_is_folder(const char *path);
/* -1 unless it is a regular file. */
int64_t bt_file_size(const char *path);

/* Writes "folder/name" to `out` and returns it. A path that is too long becomes one that no call
 * accepts, so the failure surfaces where it is used. */
const char *bt_path_join(char out[PATH_MAX], const char *folder, const char *name);

/* Creates and names the folder for cached files: $BATON_CACHE, else baton/ under $XDG_CACHE_HOME
 * or ~/.cache. Returns false if there is no such folder that can be written. */
bool bt_cache_folder(char out[PATH_MAX]);

/* What has not been used for so long is removed: disk space against making it again. A month, by
 * judgement. */
enum { BT_CACHE_UNUSED_SECONDS = 30 * 24 * 60 * 60 };

/* In the cache, a copy of another host's file is "copies/<16 hex digits><its absolute path>". */
#define BT_COPIES_FOLDER "copies"

/* The length of what comes before that absolute path; 0 if `path` is of no copy. */
size_t bt_copy_prefix(const char *path);

#endif
