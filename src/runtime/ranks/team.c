#include "runtime/ranks/team.h"

#include <unistd.h>

#include "base/buffer.h"
#include "base/common.h"
#include "base/names.h"
#include "kernels/kernels.h"
#include "runtime/ranks/resources.h"

enum { MOST_THREADS = 4096 };

static const baton_team_options defaults = {.size = sizeof defaults, .timeout_seconds = 300};

/* What a rank tells the others first. Its layout must stay, so that versions can be compared. */
typedef struct {
    char version[32], host_name[64];
    uint64_t machine;
    cpu_set_t allowed;
} handshake;

void baton_team_options_init(baton_team_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

/* Lists the ranks host by host, and the hosts in the order of their first ranks. */
static int *order_by_host(baton_team *team, const handshake *handshakes, bt_arena *scratch)
{
    int *order = BT_NEW(scratch, int, team->size), *host_of = BT_NEW(scratch, int, team->size);
    int *starts = BT_NEW(scratch, int, team->size + 1); /* by host */
    bt_names hosts = {0};
    bool fine = order && host_of && starts;
    for (int rank = 0; fine && rank < team->size; rank++) {
        host_of[rank] = bt_names_find(&hosts, handshakes[rank].host_name);
        if (host_of[rank] < 0) {
            host_of[rank] = team->host_count++;
            fine = bt_names_put(&hosts, handshakes[rank].host_name, host_of[rank]);
        }
        starts[host_of[rank] + 1]++;
    }
    bt_names_free(&hosts);
    for (int host = 1; fine && host < team->host_count; host++)
        starts[host] += starts[host - 1];
    for (int rank = 0; fine && rank < team->size; rank++)
        order[starts[host_of[rank]]++] = rank;
    for (int rank = 0; fine && rank < team->size; rank++) {
        bt_member *member = &team->members[rank];
        memcpy(member->host_name, handshakes[order[rank]].host_name, sizeof member->host_name);
        member->host = host_of[order[rank]];
        member->machine = handshakes[order[rank]].machine;
    }
    return fine ? order : NULL;
}

static baton_status check_versions(const baton_team *team, const handshake *handshakes,
                                   baton_error *err)
{
    for (int rank = 1; rank < team->size; rank++)
        if (strcmp(handshakes[rank].version, handshakes[0].version) != 0)
            return bt_fail_input(err, "rank %d (%s) runs baton %s, but rank 0 runs baton %s", rank,
                                 handshakes[rank].host_name, handshakes[rank].version,
                                 handshakes[0].version);
    return BATON_OK;
}

static bool is_neighbour(const baton_team *team, int rank)
{
    return team->members[rank].machine == team->members[team->rank].machine;
}

/* Collective. Of what all ranks tell, it keeps only the neighbours' part. */
static baton_status claim_cores(baton_team *team, const handshake *handshakes, const int *order,
                                bt_arena *scratch, baton_error *err)
{
    int count = 0, own = 0;
    for (int rank = 0; rank < team->size; rank++) {
        own = rank == team->rank ? count : own;
        count += is_neighbour(team, rank);
    }
    bt_control_groups *all = BT_NEW(scratch, bt_control_groups, team->size);
    bt_control_groups *groups = BT_NEW(&team->arena, bt_control_groups, count);
    cpu_set_t *allowed = BT_NEW(scratch, cpu_set_t, count);
    if (!all || !groups || !allowed)
        return bt_fail_memory(err);
    bt_read_control_groups(&all[team->rank]);
    baton_status status = bt_team_gather(team, all, sizeof *all, err);
    if (status != BATON_OK)
        return status;
    for (int rank = 0, at = 0; rank < team->size; rank++) {
        if (!is_neighbour(team, rank))
            continue;
        groups[at] = all[rank];
        allowed[at++] = handshakes[order[rank]].allowed;
    }
    team->neighbours = (bt_neighbours){groups, count};
    team->members[team->rank].share =
        bt_cores_claim(team->cores, allowed, team->neighbours, own, team->options.threads,
                       !team->options.no_binding);
    return BATON_OK;
}

static baton_status meet(baton_team *team, bt_arena *scratch, baton_error *err)
{
    handshake *handshakes = BT_NEW(scratch, handshake, team->size);
    team->members = BT_NEW(&team->arena, bt_member, team->size);
    if (!handshakes || !team->members)
        return bt_fail_memory(err);

    handshake *own = &handshakes[team->rank];
    bt_format(own->version, sizeof own->version, "%s", baton_version());
    gethostname(own->host_name, sizeof own->host_name - 1);
    own->machine = bt_machine_id();
    baton_status status = bt_cores_open(&team->cores, &own->allowed, err);
    if (status == BATON_OK && team->options.threads > MOST_THREADS)
        status = bt_fail_input(err, "%d threads are more than the limit of %d",
                               team->options.threads, MOST_THREADS);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_team_gather(team, handshakes, sizeof *handshakes, err);
    if (status == BATON_OK)
        status = check_versions(team, handshakes, err);
    if (status != BATON_OK)
        return status;

    const int *order = order_by_host(team, handshakes, scratch);
    if (!order)
        return bt_fail_memory(err);
    bt_transport_renumber(team->transport, order);
    team->rank = bt_transport_rank(team->transport);
    status = claim_cores(team, handshakes, order, scratch, err);
    if (status != BATON_OK)
        return status;
    for (int rank = 0; rank < team->size; rank++)
        if (team->members[rank].host != team->members[team->rank].host)
            bt_transport_mark_remote(team->transport, rank);
    bt_transport_start(team->transport, team->members[team->rank].share.shared,
                       team->options.exclusive_mpi);
    return bt_team_gather(team, team->members, sizeof *team->members, err);
}

baton_status baton_team_create(baton_team **out, MPI_Comm comm, const baton_team_options *options,
                               baton_error *err)
{
    *out = NULL;
    bt_arena arena = {0};
    baton_team *team = BT_NEW(&arena, baton_team, 1);
    if (!team)
        return bt_fail_memory(err);
    *team = (baton_team){.arena = arena, .options = defaults};
    if (options)
        bt_options_copy(&team->options, options);

    baton_status status = BATON_OK;
    if (!(team->options.timeout_seconds > 0))
        status = bt_fail_input(err, "the timeout must be above 0");
    if (status == BATON_OK)
        status = bt_transport_create(&team->transport, comm, team->options.timeout_seconds, err);
    if (status == BATON_OK) {
        team->rank = bt_transport_rank(team->transport);
        team->size = bt_transport_size(team->transport);
        bt_arena scratch = {0};
        status = meet(team, &scratch, err);
        bt_arena_free(&scratch);
    }
    if (status == BATON_OK)
        *out = team;
    else
        baton_team_free(team);
    return status;
}

void baton_team_free(baton_team *team)
{
    if (!team)
        return;
    if (team->transport) {
        bt_team_barrier(team, NULL);
        bt_transport_drain(team->transport);
        bt_team_barrier(team, NULL);
    }
    bt_transport_free(team->transport);
    bt_cores_close(team->cores);
    bt_arena_free(&team->arena);
}

int baton_team_rank(const baton_team *team)
{
    return team->rank;
}

int baton_team_size(const baton_team *team)
{
    return team->size;
}

bool baton_team_is_broken(const baton_team *team)
{
    return bt_transport_failed(team->transport);
}

void bt_team_use_threads(const baton_team *team)
{
    bt_set_threads(team->members[team->rank].share.threads);
}

void bt_team_log(const baton_team *team, const char *format, ...)
{
    if (team->rank != 0 || !team->options.log)
        return;
    char line[2048];
    va_list args;
    va_start(args, format);
    bt_vformat(line, sizeof line, format, args);
    va_end(args);
    team->options.log(team->options.log_context, line);
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

/* Warns of the first machine whose threads do not match its cores. */
static void warn_of_mismatch(const baton_team *team)
{
    for (int first = 0; first < team->size; first++) {
        const bt_member *member = &team->members[first];
        const bt_core_share *share = &member->share;
        int threads = 0;
        for (int rank = 0; rank < team->size; rank++)
            if (team->members[rank].machine == member->machine)
                threads += team->members[rank].share.threads;
        if (threads > share->machine_cores)
            bt_team_log(team, "warning: %d threads take turns on the %d core%s of %s", threads,
                        share->machine_cores, plural(share->machine_cores), member->host_name);
        else if (share->threads > share->cores)
            bt_team_log(team,
                        "warning: rank %d has %d thread%s for %d core%s of its own; "
                        "'mpirun --bind-to none' lets baton divide the cores",
                        first, share->threads, plural(share->threads), share->cores,
                        plural(share->cores));
        else if (threads < share->machine_cores)
            bt_team_log(team,
                        "warning: only %d of the %d cores of %s will work; start more ranks, or "
                        "use 'mpirun --bind-to none' and no `threads`",
                        threads, share->machine_cores, member->host_name);
        else
            continue;
        return;
    }
}

void bt_team_log_layout(const baton_team *team)
{
    if (team->rank > 0)
        return;
    int threads = 0, cores = 0;
    bool uses_blas = strcmp(bt_gemm_name(), "openblas") == 0;
    for (int rank = 0; rank < team->size; rank++) {
        threads += team->members[rank].share.threads;
        cores += team->members[rank].share.cores;
    }
    if (team->members[0].share.shared)
        cores = BT_MAX(cores, team->members[0].share.machine_cores);
    bt_team_log(team,
                "%d rank%s on %d host%s, %d thread%s on %d core%s; %s kernels, products by %s%s",
                team->size, plural(team->size), team->host_count, plural(team->host_count), threads,
                plural(threads), cores, plural(cores), bt_kernels_name(),
                uses_blas ? "OpenBLAS for " : "baton", uses_blas ? bt_blas_name() : "");
    warn_of_mismatch(team);
    if (bt_blas_warning())
        bt_team_log(team, "warning: %s", bt_blas_warning());
}
