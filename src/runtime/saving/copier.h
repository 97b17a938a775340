/* Copying files from rank to rank, a megabyte at a time. A copy gets its name once it is whole and
 * on the disk.
 *
 * A rank's first failure sticks. It goes on taking part, so that none is left waiting, and all hear
 * of it in bt_copier_end. */
#ifndef BT_RUNTIME_SAVING_COPIER_H
#define BT_RUNTIME_SAVING_COPIER_H

#include "base/buffer.h"
#include "runtime/ranks/team.h"

/* Collective. Gives the other ranks, whose buffers are empty, the bytes of `root`'s. */
baton_status bt_share_buffer(baton_team *team, bt_buffer *buffer, int root, baton_error *err);

typedef struct {
    baton_team *team;
    char *buffers;
    baton_status status; /* callers may set it too, with `err` */
    baton_error *err;
} bt_copier;

/* Both are collective. End only after a success. */
baton_status bt_copier_begin(bt_copier *out, baton_team *team, baton_error *err);
baton_status bt_copier_end(bt_copier *copier);

/* The bytes from `start` to `end`. With a `start`, the copy already has those before it, and is
 * extended in place. */
typedef struct {
    int64_t start, end;
} bt_file_range;

#define BT_WHOLE_FILE ((bt_file_range){0, INT64_MAX})

/* Copies the first rank's file to all the others, each of which hands it on to the next. Each names
 * its own `path`, and only the first's range counts. Ranks that are not listed may call it too.
 * Returns whether this rank has the file now. */
bool bt_copy_along(bt_copier *copier, const int *ranks, int count, const char *path,
                   bt_file_range range);

/* Sends one file and receives another at the same time, as ranks in a ring must. Either path may be
 * NULL, if it is at the other end too. */
void bt_copy_around(bt_copier *copier, int to, const char *sent, int from, const char *received);

#endif
