#include "runtime/program/plan_sharing.h"

#include <stdlib.h>

/* All but the passes, which would take ten times their size to parse. */
static baton_status print_frame(char **out, const baton_plan *plan, bt_arena *scratch,
                                baton_error *err)
{
    bt_buffer buffer = {0};
    baton_plan bare = *plan;
    bare.profile_json = bare.cluster_json = NULL;
    bare.programs = BT_NEW(scratch, bt_program, plan->program_count);
    if (!bare.programs)
        return bt_fail_memory(err);
    bt_plan_print(&buffer, &bare);
    return bt_buffer_take(&buffer, out, err);
}

/* Collective. The other ranks' passes then lie in `scratch`. */
static baton_status share_programs(baton_plan *plan, baton_team *team, bt_arena *scratch,
                                   baton_error *err)
{
    bool has_them = team->rank == 0;
    int *counts = BT_NEW(scratch, int, plan->program_count);
    for (int rank = 0; counts && has_them && rank < plan->program_count; rank++)
        counts[rank] = plan->programs[rank].pass_count;
    baton_status status = baton_team_agree(team, counts ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK)
        status =
            bt_team_broadcast(team, counts, (size_t)plan->program_count * sizeof *counts, 0, err);
    if (status != BATON_OK || !counts)
        return status;

    size_t total = 0;
    for (int rank = 0; rank < plan->program_count; rank++)
        total += (size_t)counts[rank];
    bt_pass *passes = BT_NEW(scratch, bt_pass, total), *at = passes;
    for (int rank = 0; passes && rank < plan->program_count; at += counts[rank++]) {
        if (!has_them)
            plan->programs[rank] = (bt_program){at, counts[rank]};
        else if (counts[rank])
            memcpy(at, plan->programs[rank].passes, (size_t)counts[rank] * sizeof *at);
    }
    status = baton_team_agree(team, passes ? BATON_OK : bt_fail_memory(err), err);
    return status == BATON_OK ? bt_team_broadcast(team, passes, total * sizeof *passes, 0, err)
                              : status;
}

static baton_status keep_own_pipeline(baton_plan *plan, int own, bt_arena *scratch,
                                      baton_error *err)
{
    const bool *is_kept = bt_plan_mark_pipeline(plan, own, scratch);
    for (int rank = 0; is_kept && rank < plan->program_count; rank++) {
        bt_program *program = &plan->programs[rank];
        if (is_kept[rank])
            program->passes = bt_arena_copy(&plan->arena, program->passes,
                                            (size_t)program->pass_count, sizeof(bt_pass));
        else
            *program = (bt_program){0};
    }
    plan->is_excerpt = true;
    return is_kept && !plan->arena.failed ? BATON_OK : bt_fail_memory(err);
}

baton_status bt_share_plan(baton_plan **plan, baton_team *team, baton_status status,
                           baton_error *err)
{
    if (team->size == 1)
        return status;
    bt_arena scratch = {0};
    char *text = NULL;
    if (status == BATON_OK && team->rank == 0)
        status = print_frame(&text, *plan, &scratch, err);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_team_share_text(team, &text, err);
    if (status == BATON_OK && team->rank > 0)
        status = bt_plan_parse(plan, text, "the plan", err);
    free(text);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = share_programs(*plan, team, &scratch, err);
    if (status == BATON_OK && team->rank > 0)
        status = keep_own_pipeline(*plan, team->rank, &scratch, err);
    bt_arena_free(&scratch);
    return baton_team_agree(team, status, err);
}
