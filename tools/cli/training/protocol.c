#include "training/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/common.h"
#include "base/json.h"
#include "base/random.h"

/* The first key of every message. Another version's are not understood. */
#define ORDER_KEY "baton-order-1"
#define REPORT_KEY "baton-report-1"

void cli_channel_open(cli_channel *channel, int in, int out)
{
    *channel = (cli_channel){.in = in, .out = out};
    if (in >= 0)
        fcntl(in, F_SETFL, fcntl(in, F_GETFL) | O_NONBLOCK);
    if (out >= 0)
        fcntl(out, F_SETFL, fcntl(out, F_GETFL) | O_NONBLOCK);
}

void cli_channel_close(cli_channel *channel)
{
    if (channel->in >= 0)
        close(channel->in);
    if (channel->out >= 0 && channel->out != channel->in)
        close(channel->out);
    bt_buffer_free(&channel->received);
    bt_buffer_free(&channel->unsent);
    *channel = (cli_channel){.in = -1, .out = -1, .has_ended = true};
}

static void drop_front(bt_buffer *buffer, size_t length)
{
    if (!length)
        return;
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length + 1);
}

void cli_channel_fill(cli_channel *channel)
{
    while (!channel->has_ended) {
        char bytes[4096];
        ssize_t length = read(channel->in, bytes, sizeof bytes);
        if (length < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (length > 0)
            bt_buffer_append(&channel->received, bytes, (size_t)length);
        channel->has_ended = length <= 0 || channel->received.failed;
    }
}

const char *cli_channel_next(cli_channel *channel)
{
    bt_buffer *received = &channel->received;
    drop_front(received, channel->taken);
    channel->taken = 0;
    cli_channel_fill(channel);
    char *end = received->length ? memchr(received->data, '\n', received->length) : NULL;
    if (!end)
        return NULL;
    *end = '\0';
    channel->taken = (size_t)(end - received->data) + 1;
    return received->data;
}

/* What does not fit now goes with a later message. */
static void send_message(cli_channel *channel, json_t *message)
{
    bt_buffer *unsent = &channel->unsent;
    bt_json_print(unsent, message, 0);
    json_decref(message);
    ssize_t sent = send(channel->out, unsent->data, unsent->length, MSG_NOSIGNAL);
    if (sent < 0 && errno == ENOTSOCK)
        sent = write(channel->out, unsent->data, unsent->length);
    if (sent >= 0 || (errno != EAGAIN && errno != EINTR))
        drop_front(unsent, sent >= 0 ? (size_t)sent : unsent->length);
}

void cli_send_order(cli_channel *channel, const cli_order *order)
{
    send_message(channel, json_pack("{s:i, s:i, s:f}", ORDER_KEY, order->job, "wish", order->wish,
                                    "timeout", order->timeout));
}

void cli_send_report(cli_channel *channel, const cli_report *report)
{
    send_message(channel, json_pack("{s:i, s:i, s:f, s:i, s:I, s:i, s:i, s:o}", REPORT_KEY,
                                    report->job, "state", report->state, "free", report->free_bytes,
                                    "rank", report->rank, "saved", (json_int_t)report->saved_step,
                                    "reason", report->reason, "status", report->error.status,
                                    "message", bt_json_text(report->error.message)));
}

static json_t *find_message(const char *line, const char *opening)
{
    const char *start = strstr(line, opening);
    return start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

bool cli_read_order(cli_order *out, const char *line)
{
    json_t *message = find_message(line, "{\"" ORDER_KEY);
    if (!message)
        return false;
    bt_json_reader reader = {.file = "order"};
    bt_json root = bt_json_root(&reader, message);
    cli_order order = {
        .job = (int)bt_json_int(bt_json_need(root, ORDER_KEY), 0, INT32_MAX, 0),
        .wish = (cli_wish)bt_json_int(bt_json_need(root, "wish"), 0, CLI_END, 0),
        .timeout = bt_json_number(bt_json_need(root, "timeout"), 0, 1e300, 0),
    };
    json_decref(message);
    if (reader.status == BATON_OK)
        *out = order;
    return reader.status == BATON_OK;
}

bool cli_read_report(cli_report *out, const char *line)
{
    json_t *message = find_message(line, "{\"" REPORT_KEY);
    if (!message)
        return false;
    bt_json_reader reader = {.file = "report"};
    bt_json root = bt_json_root(&reader, message);
    cli_report report = {
        .job = (int)bt_json_int(bt_json_need(root, REPORT_KEY), 0, INT32_MAX, 0),
        .state = (cli_state)bt_json_int(bt_json_need(root, "state"), 0, CLI_RANK_SILENT, 0),
        .free_bytes = bt_json_number(bt_json_need(root, "free"), 0, 1e300, 0),
        .rank = (int)bt_json_int(bt_json_need(root, "rank"), -1, INT32_MAX, 0),
        .saved_step = bt_json_int(bt_json_need(root, "saved"), 0, INT32_MAX, 0),
        .reason = (cli_reason)bt_json_int(bt_json_need(root, "reason"), 0, CLI_DONE, 0),
        .error.status =
            (baton_status)bt_json_int(bt_json_need(root, "status"), 0, BATON_ENUMERIC, 0),
    };
    bt_format(report.error.message, sizeof report.error.message, "%s",
              bt_json_string(bt_json_need(root, "message"), ""));
    json_decref(message);
    if (reader.status == BATON_OK)
        *out = report;
    return reader.status == BATON_OK;
}

/* The name is abstract, so it needs no folder and no room on a disk, and vanishes with its owner.
 */
socklen_t cli_watcher_address(struct sockaddr_un *out, const char *mark)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = bt_format(out->sun_path + 1, sizeof out->sun_path - 1, "baton-%016" PRIx64,
                              bt_hash_text(bt_hash_text(0, mark), host));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

bool cli_is_own_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}
