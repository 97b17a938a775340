#include "runtime/planning/proposal.h"

#include <stdlib.h>

#include "base/common.h"
#include "runtime/planning/move.h"

/* Bytes a second at which a rank takes fresh pages and fills them. Measured on one x86 host. */
#define FILL_RATE 1.5e9

static baton_status find_shards(bt_shards *out, const bt_run_plan *run_plan, bt_arena *arena,
                                baton_error *err)
{
    bt_layer_placement placement;
    baton_status status = bt_run_plan_place(&placement, run_plan, arena, err);
    if (status == BATON_OK && !bt_shards_create(out, &placement, 0, arena))
        status = bt_fail_memory(err);
    return status;
}

static double peak_of(const bt_run_plan *run_plan, int rank)
{
    return baton_plan_peak_memory(run_plan->plan, rank);
}

/* A rank holds no gradients or activations during a move. So it seldom needs more than under one
 * of the two plans, and only then may it take all that it has. */
static bool order_move(int *order, bt_move_load *loads, double *rooms, const bt_move *move,
                       const bt_run_plan *current, const bt_run_plan *next)
{
    for (int takes_all = 0; takes_all < 2; takes_all++) {
        for (int rank = 0; rank < move->team->size; rank++)
            rooms[rank] = (takes_all ? current->cluster->devices[rank].memory
                                     : bt_max(peak_of(current, rank), peak_of(next, rank))) -
                          current->profile->device_overhead_bytes;
        if (bt_move_order(order, loads, move, rooms))
            return true;
    }
    return false;
}

static void price_move(bt_proposal *proposal, const bt_move_load *loads)
{
    const baton_cluster *cluster = proposal->next.cluster;
    for (const bt_host *host = cluster->hosts; host < cluster->hosts + cluster->host_count;
         host++) {
        double in = 0, out = 0, filled = 0;
        for (int rank = host->first_device; rank < host->first_device + host->device_count;
             rank++) {
            in += loads[rank].remote[false];
            out += loads[rank].remote[true];
            filled = bt_max(filled, peak_of(&proposal->next, rank));
            proposal->moved_bytes += loads[rank].received;
        }
        /* Arrays go one at a time, so a host's two directions mostly take turns. */
        proposal->move_seconds =
            bt_max(proposal->move_seconds, (in + out) / host->port.bandwidth + filled / FILL_RATE);
    }
}

static baton_status plan_move(bt_proposal *proposal, const bt_run_plan *current, bt_arena *arena,
                              baton_error *err)
{
    const bt_run_setting *run = &current->setting;
    bt_shards from, to;
    bt_move move = {run->team, run->model, &from, &to,
                    bt_optimizer_state_count(run->options->optimizer)};
    bt_move_load *loads = BT_NEW(arena, bt_move_load, run->team->size);
    double *rooms = BT_NEW(arena, double, run->team->size);
    proposal->order = calloc((size_t)bt_move_array_count(&move), sizeof *proposal->order);
    if (!loads || !rooms || !proposal->order)
        return bt_fail_memory(err);
    baton_status status = find_shards(&from, current, arena, err);
    if (status == BATON_OK)
        status = find_shards(&to, &proposal->next, arena, err);
    if (status != BATON_OK)
        return status;
    if (!order_move(proposal->order, loads, rooms, &move, current, &proposal->next))
        return bt_fail_input(err, "the ranks have no room to exchange their weights");
    price_move(proposal, loads);
    return BATON_OK;
}

baton_status bt_propose(bt_proposal *out, const bt_run_plan *current, const baton_plan *plan,
                        const baton_profile *profile, const baton_cluster *cluster,
                        baton_error *err)
{
    bt_arena arena = {0};
    *out = (bt_proposal){.order = NULL};
    bt_run_plan like = *current;
    like.setting.process_bytes += BT_SWITCH_RESIDUE_BYTES;
    baton_status status = bt_run_plan_derive(&out->next, &like, plan, profile, cluster, err);
    if (status == BATON_OK)
        status = baton_plan_check_memory(out->next.plan, out->next.cluster, err);
    if (status == BATON_OK)
        status = plan_move(out, current, &arena, err);
    bt_arena_free(&arena);
    return status;
}

void bt_proposal_free(bt_proposal *proposal)
{
    bt_run_plan_free(&proposal->next);
    free(proposal->order);
    *proposal = (bt_proposal){.order = NULL};
}
