/* Collectives as binomial trees of plain messages, so that every wait has a peer to name. */
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"
#include "runtime/ranks/team.h"

/* Values summed at a time, on the stack. A step's totals fit in one block. */
enum { SUM_BLOCK = 512 };

static baton_status exchange(baton_team *team, bool sends, int peer, void *data, size_t bytes,
                             baton_error *err)
{
    bt_transfer transfer = {.sends = sends, .peer = peer, .data = data, .bytes = bytes};
    bt_transport_post(team->transport, &transfer);
    return bt_transport_wait(team->transport, &transfer, "meet the other ranks", err);
}

baton_status bt_team_send(baton_team *team, int to, const void *data, size_t bytes,
                          baton_error *err)
{
    return exchange(team, true, to, (void *)data, bytes, err);
}

baton_status bt_team_receive(baton_team *team, int from, void *data, size_t bytes, baton_error *err)
{
    return exchange(team, false, from, data, bytes, err);
}

/* A position's subtree covers it and the `reach - 1` after it; its parent lies `reach` before. */
static int reach_of(int position, int size)
{
    int reach = 1;
    while (reach < size && !(position & reach))
        reach *= 2;
    return reach;
}

baton_status bt_team_broadcast(baton_team *team, void *data, size_t bytes, int root,
                               baton_error *err)
{
    int size = team->size, position = (team->rank - root + size) % size;
    int reach = reach_of(position, size);
    baton_status status = BATON_OK;
    if (position > 0)
        status = bt_team_receive(team, (team->rank - reach + size) % size, data, bytes, err);
    for (int step = reach / 2; status == BATON_OK && step > 0; step /= 2)
        if (position + step < size)
            status = bt_team_send(team, (team->rank + step) % size, data, bytes, err);
    return status;
}

static baton_status sum_block(baton_team *team, int64_t *values, size_t count, baton_error *err)
{
    int reach = reach_of(team->rank, team->size);
    size_t bytes = count * sizeof *values;
    for (int step = 1; step < reach && team->rank + step < team->size; step *= 2) {
        int64_t theirs[SUM_BLOCK] = {0};
        baton_status status = bt_team_receive(team, team->rank + step, theirs, bytes, err);
        if (status != BATON_OK)
            return status;
        for (size_t i = 0; i < count; i++)
            values[i] += theirs[i];
    }
    baton_status status = BATON_OK;
    if (team->rank > 0)
        status = bt_team_send(team, team->rank - reach, values, bytes, err);
    return status == BATON_OK ? bt_team_broadcast(team, values, bytes, 0, err) : status;
}

baton_status bt_team_sum(baton_team *team, int64_t *values, size_t count, baton_error *err)
{
    baton_status status = BATON_OK;
    for (size_t at = 0; status == BATON_OK && team->size > 1 && at < count; at += SUM_BLOCK)
        status = sum_block(team, values + at, BT_MIN(count - at, (size_t)SUM_BLOCK), err);
    return status;
}

baton_status bt_team_barrier(baton_team *team, baton_error *err)
{
    return bt_team_sum(team, &(int64_t){0}, 1, err);
}

int bt_team_collected(const baton_team *team)
{
    return BT_MIN(reach_of(team->rank, team->size), team->size - team->rank);
}

baton_status bt_team_collect(baton_team *team, void *own, size_t bytes, baton_error *err)
{
    int rank = team->rank, size = team->size, reach = reach_of(rank, size);
    char *parts = own;
    baton_status status = BATON_OK;
    for (int step = 1; status == BATON_OK && step < reach && rank + step < size; step *= 2)
        status = bt_team_receive(team, rank + step, parts + bytes * (size_t)step,
                                 bytes * (size_t)BT_MIN(step, size - rank - step), err);
    if (status == BATON_OK && rank > 0)
        status =
            bt_team_send(team, rank - reach, parts, bytes * (size_t)bt_team_collected(team), err);
    return status;
}

baton_status bt_team_gather(baton_team *team, void *all, size_t bytes, baton_error *err)
{
    baton_status status =
        bt_team_collect(team, (char *)all + bytes * (size_t)team->rank, bytes, err);
    return status == BATON_OK ? bt_team_broadcast(team, all, bytes * (size_t)team->size, 0, err)
                              : status;
}

baton_status bt_team_share_text(baton_team *team, char **text, baton_error *err)
{
    size_t size = team->rank == 0 ? strlen(*text) + 1 : 1;
    baton_status status = bt_team_broadcast(team, &size, sizeof size, 0, err);
    if (status != BATON_OK)
        return status;
    if (team->rank > 0)
        *text = malloc(size);
    status = baton_team_agree(team, *text ? BATON_OK : bt_fail_memory(err), err);
    return status == BATON_OK ? bt_team_broadcast(team, *text, size, 0, err) : status;
}

/* The lowest rank that failed, given that one did. */
static baton_status find_first_failure(int *out, baton_team *team, bool failed, baton_error *err)
{
    int low = 0, high = team->size - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        int64_t below = failed && team->rank <= middle;
        baton_status status = bt_team_sum(team, &below, 1, err);
        if (status != BATON_OK)
            return status;
        if (below)
            high = middle;
        else
            low = middle + 1;
    }
    *out = low;
    return BATON_OK;
}

baton_status baton_team_agree(baton_team *team, baton_status status, baton_error *err)
{
    if (team->size == 1)
        return status;
    baton_error shared = {.status = status};
    if (status != BATON_OK && err)
        memcpy(shared.message, err->message, sizeof shared.message);

    int first = 0;
    int64_t failures = status != BATON_OK;
    baton_status link = bt_team_sum(team, &failures, 1, err);
    if (link != BATON_OK || failures == 0)
        return link;
    link = find_first_failure(&first, team, status != BATON_OK, err);
    if (link == BATON_OK)
        link = bt_team_broadcast(team, &shared, sizeof shared, first, err);
    if (link != BATON_OK)
        return link;
    bt_error_set(err, shared.status, "%s", shared.message);
    /* A host's own fault is named on rank 0 too, but only once. */
    bool names_host = team->host_count > 1 && shared.status == BATON_ESYSTEM &&
                      !bt_starts_with(shared.message, "on rank ");
    if (first > 0 || names_host)
        bt_error_prefix(err, "on rank %d (%s)", first, team->members[first].host_name);
    return shared.status;
}
