#include "runtime/program/plan_sharing.h"

#include <stdlib.h>

baton_status bt_share_plan(baton_plan **plan, baton_team *team, baton_status status,
                           baton_error *err)
{
    char *text = NULL;
    if (status == BATON_OK && team->rank == 0 && team->size > 1) {
        bt_buffer buffer = {0};
        baton_plan bare = **plan;
        bare.profile_json = bare.cluster_json = NULL;
        bt_plan_print(&buffer, &bare);
        status = bt_buffer_take(&buffer, &text, err);
    }
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK && team->size > 1)
        status = bt_team_share_text(team, &text, err);
    if (status == BATON_OK && team->rank > 0)
        status = bt_plan_parse(plan, text, "the plan", err);
    free(text);
    return baton_team_agree(team, status, err);
}
