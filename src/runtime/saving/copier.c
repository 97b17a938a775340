/* A file goes as its range, then its chunks, and then whether the sender could read them all. */
#include "runtime/saving/copier.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/common.h"
#include "base/file.h"

/* A link idles between two chunks while the disks work. Larger ones would hide little more of that,
 * and hold up the training's messages for longer. */
enum { CHUNK_BYTES = 1 << 20 };
enum { NOBODY = -1 };

baton_status bt_share_buffer(baton_team *team, bt_buffer *buffer, int root, baton_error *err)
{
    size_t length = buffer->length;
    baton_status status = bt_team_broadcast(team, &length, sizeof length, root, err);
    if (status != BATON_OK)
        return status;
    if (team->rank != root) {
        char *data = calloc(length + 1, 1);
        *buffer = (bt_buffer){data, length, length + 1, .failed = !data};
    }
    status = baton_team_agree(team, buffer->failed ? bt_fail_memory(err) : BATON_OK, err);
    return status == BATON_OK ? bt_team_broadcast(team, buffer->data, length, root, err) : status;
}

baton_status bt_copier_begin(bt_copier *out, baton_team *team, baton_error *err)
{
    *out = (bt_copier){team, calloc(2, CHUNK_BYTES), BATON_OK, err};
    baton_status status =
        baton_team_agree(team, out->buffers ? BATON_OK : bt_fail_memory(err), err);
    if (status != BATON_OK)
        free(out->buffers);
    return status;
}

baton_status bt_copier_end(bt_copier *copier)
{
    /* Whatever the cause, it lies with this host. */
    baton_status status = copier->status == BATON_EINPUT ? BATON_ESYSTEM : copier->status;
    status = baton_team_agree(copier->team, status, copier->err);
    /* MPI may still write to the buffers of messages that were under way. */
    if (!baton_team_is_broken(copier->team))
        free(copier->buffers);
    return status;
}

typedef struct {
    int peer;
    void *data;
    size_t bytes;
} message;

static const message no_message = {.peer = NOBODY};

/* False once the team is broken. */
static bool exchange(bt_copier *copier, message sent, message received)
{
    bt_transport *transport = copier->team->transport;
    bt_transfer transfers[] = {
        {.sends = false, .peer = received.peer, .data = received.data, .bytes = received.bytes},
        {.sends = true, .peer = sent.peer, .data = sent.data, .bytes = sent.bytes},
    };
    baton_status status = BATON_OK;
    for (int i = 0; i < BT_COUNT(transfers); i++)
        if (transfers[i].peer != NOBODY)
            bt_transport_post(transport, &transfers[i]);
    for (int i = 0; status == BATON_OK && i < BT_COUNT(transfers); i++)
        if (transfers[i].peer != NOBODY)
            status = bt_transport_wait(transport, &transfers[i], "copy a file", copier->err);
    if (status != BATON_OK)
        copier->status = status;
    return status == BATON_OK;
}

/* One end of a copy. */
typedef struct {
    bt_file_range range;
    bool is_open;
    bt_output file; /* a reader uses only its descriptor and path */
} file_end;

static size_t chunk_bytes(const file_end *end, int64_t chunk)
{
    int64_t left = end->range.end - end->range.start - chunk * CHUNK_BYTES;
    return chunk < 0 ? 0 : (size_t)BT_MIN(BT_MAX(left, 0), (int64_t)CHUNK_BYTES);
}

static message chunk_message(const file_end *end, int64_t chunk, int peer, char *buffer)
{
    size_t bytes = chunk_bytes(end, chunk);
    return bytes ? (message){peer, buffer, bytes} : no_message;
}

static void open_source(bt_copier *copier, file_end *end, const char *path, bt_file_range range)
{
    if (copier->status != BATON_OK)
        return;
    bt_format(end->file.path, sizeof end->file.path, "%s", path);
    end->file.fd = open(path, O_RDONLY | O_CLOEXEC);
    end->is_open = end->file.fd >= 0;
    if (!end->is_open)
        copier->status = bt_fail_errno(copier->err, BATON_ESYSTEM, path, "read");
    else if (range.end == INT64_MAX)
        end->range = (bt_file_range){range.start, lseek(end->file.fd, 0, SEEK_END)};
    else
        end->range = range;
}

static void read_chunk(bt_copier *copier, const file_end *end, int64_t chunk, char *buffer)
{
    size_t bytes = chunk_bytes(end, chunk);
    for (size_t done = 0; copier->status == BATON_OK && done < bytes;) {
        ssize_t got = pread(end->file.fd, buffer + done, bytes - done,
                            end->range.start + chunk * CHUNK_BYTES + (int64_t)done);
        if (got < 0)
            copier->status = bt_fail_errno(copier->err, BATON_ESYSTEM, end->file.path, "read");
        else if (got == 0)
            copier->status = bt_fail(copier->err, BATON_ESYSTEM,
                                     "%s: became shorter while it was sent", end->file.path);
        else
            done += (size_t)got;
    }
}

static bool close_source(const bt_copier *copier, const file_end *end)
{
    if (end->is_open)
        close(end->file.fd);
    return copier->status == BATON_OK;
}

static baton_status open_at(bt_output *out, const char *path, int64_t start, baton_error *err)
{
    bt_format(out->path, sizeof out->path, "%s", path);
    out->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (out->fd >= 0 && ftruncate(out->fd, start) == 0)
        return BATON_OK;
    bt_error_set_errno(err, BATON_ESYSTEM, path, "write");
    if (out->fd >= 0)
        close(out->fd);
    return BATON_ESYSTEM;
}

static void open_target(bt_copier *copier, file_end *end, const char *path)
{
    if (copier->status == BATON_OK)
        copier->status = bt_make_parent(path, copier->err);
    if (copier->status == BATON_OK)
        copier->status = end->range.start ? open_at(&end->file, path, end->range.start, copier->err)
                                          : bt_output_open(&end->file, path, copier->err);
    end->is_open = copier->status == BATON_OK;
    /* Tells it from what a killed job has left. */
    if (end->is_open)
        flock(end->file.fd, LOCK_EX | LOCK_NB);
}

static void write_chunk(bt_copier *copier, file_end *end, int64_t chunk, const char *buffer)
{
    if (copier->status == BATON_OK)
        copier->status = bt_output_write(&end->file, buffer, chunk_bytes(end, chunk), copier->err);
}

/* If the copy is not whole through the sender's fault, the sender says why. */
static bool close_target(bt_copier *copier, file_end *end, bool is_whole)
{
    if (!end->is_open)
        return false;
    if (copier->status == BATON_OK && end->range.start && fsync(end->file.fd) != 0)
        copier->status = bt_fail_errno(copier->err, BATON_ESYSTEM, end->file.path, "write");
    if (copier->status != BATON_OK || !is_whole) {
        bt_output_close(&end->file, BATON_ESYSTEM, NULL);
        return false;
    }
    copier->status = bt_output_close(&end->file, BATON_OK, copier->err);
    return copier->status == BATON_OK;
}

static bool hand_on(bt_copier *copier, int from, int to, void *data, size_t bytes)
{
    return exchange(copier, no_message, (message){from, data, bytes}) &&
           exchange(copier, (message){to, data, bytes}, no_message);
}

bool bt_copy_along(bt_copier *copier, const int *ranks, int count, const char *path,
                   bt_file_range range)
{
    int at = 0;
    while (at < count && ranks[at] != copier->team->rank)
        at++;
    if (at == count || count == 1)
        return at < count;
    int from = at > 0 ? ranks[at - 1] : NOBODY, to = at + 1 < count ? ranks[at + 1] : NOBODY;
    file_end end = {0};
    if (at == 0)
        open_source(copier, &end, path, range);
    bool is_linked = hand_on(copier, from, to, &end.range, sizeof end.range);
    if (at > 0)
        open_target(copier, &end, path);
    /* A chunk comes in while the one before it goes out. */
    for (int64_t chunk = 0; is_linked && chunk_bytes(&end, BT_MAX(chunk - 1, 0)); chunk++) {
        char *coming = copier->buffers + chunk % 2 * CHUNK_BYTES;
        char *going = copier->buffers + (chunk + 1) % 2 * CHUNK_BYTES;
        if (at == 0)
            read_chunk(copier, &end, chunk, coming);
        is_linked = exchange(copier, chunk_message(&end, chunk - 1, to, going),
                             chunk_message(&end, chunk, from, coming));
        if (at > 0)
            write_chunk(copier, &end, chunk, coming);
    }
    bool is_whole = at == 0 && close_source(copier, &end);
    hand_on(copier, from, to, &is_whole, sizeof is_whole);
    return at == 0 ? is_whole : close_target(copier, &end, is_whole);
}

static void release_pages(const file_end *end, int64_t chunk)
{
    if (end->is_open && (chunk + 1) * CHUNK_BYTES % BT_RELEASE_BYTES == 0)
        bt_release_file(end->file.fd);
}

void bt_copy_around(bt_copier *copier, int to, const char *sent, int from, const char *received)
{
    file_end source = {0}, target = {0};
    char *going = copier->buffers, *coming = copier->buffers + CHUNK_BYTES;
    to = sent ? to : NOBODY;
    from = received ? from : NOBODY;
    if (sent)
        open_source(copier, &source, sent, BT_WHOLE_FILE);
    bool is_linked = exchange(copier, (message){to, &source.range, sizeof source.range},
                              (message){from, &target.range, sizeof target.range});
    if (received)
        open_target(copier, &target, received);
    for (int64_t chunk = 0;
         is_linked && (chunk_bytes(&source, chunk) || chunk_bytes(&target, chunk)); chunk++) {
        read_chunk(copier, &source, chunk, going);
        is_linked = exchange(copier, chunk_message(&source, chunk, to, going),
                             chunk_message(&target, chunk, from, coming));
        write_chunk(copier, &target, chunk, coming);
        release_pages(&source, chunk);
        release_pages(&target, chunk);
    }
    bool was_read = close_source(copier, &source), is_whole = false;
    exchange(copier, (message){to, &was_read, sizeof was_read},
             (message){from, &is_whole, sizeof is_whole});
    close_target(copier, &target, is_whole);
}
