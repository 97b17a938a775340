#include "runtime/train/plan_switch.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/units.h"
#include "runtime/planning/move.h"
#include "runtime/train/batch.h"
#include "runtime/train/run_data.h"

static baton_status create_state(bt_model_state *out, const baton_trainer *trainer,
                                 const baton_plan *plan, bt_engine_options options,
                                 baton_error *err)
{
    options.seed = trainer->options.seed;
    options.with_gradients = true;
    options.has_pairs = trainer->run_plan.setting.has_pairs;
    baton_status status =
        bt_engine_create(&out->engine, trainer->team, trainer->model, plan, &options, err);
    if (status == BATON_OK)
        status = bt_optimizer_create(&out->optimizer, out->engine, trainer->options.optimizer,
                                     trainer->options.steps, err);
    return status;
}

static baton_status create_routines(baton_trainer *trainer, baton_error *err)
{
    /* With pairs, the first weights are the reference, and dropout would part the two. */
    bt_routine_options training = {trainer->model->training_method, .backward = true,
                                   .dropout = !trainer->run_plan.setting.has_pairs,
                                   .keeps_rounded = trainer->run_plan.keeps_rounded};
    bt_evaluator_options validation = bt_run_validation(trainer);
    baton_status status = bt_routine_create(&trainer->routine, trainer->engine, &training, err);
    if (status == BATON_OK && trainer->eval_data)
        status = bt_evaluator_create(&trainer->evaluator, trainer->team, trainer->engine,
                                     &validation, err);
    if (status == BATON_OK)
        status = bt_run_batch_follow_plan(trainer, err);
    if (status == BATON_OK)
        status = bt_trace_prepare(&trainer->trace, trainer->team,
                                  bt_routine_event_count(trainer->routine), err);
    return status;
}

baton_status bt_start_plan(baton_trainer *trainer, bool resumes, baton_error *err)
{
    bt_model_state state = {NULL, NULL};
    bt_engine_options options = {.resumes = resumes && !trainer->run_plan.setting.has_pairs};
    baton_status status = create_state(&state, trainer, trainer->run_plan.plan, options, err);
    trainer->engine = state.engine;
    trainer->optimizer = state.optimizer;
    return status == BATON_OK ? create_routines(trainer, err) : status;
}

/* The plan was made for the memory that was free when the run began. */
static baton_status check_room(const baton_trainer *trainer, const bt_run_plan *next,
                               baton_error *err)
{
    baton_team *team = trainer->team;
    double *growth = calloc((size_t)team->size, sizeof *growth);
    baton_status status = baton_team_agree(team, growth ? BATON_OK : bt_fail_memory(err), err);
    for (int rank = 0; growth && team->rank == 0 && rank < team->size; rank++)
        growth[rank] = baton_plan_peak_memory(next->plan, rank) -
                       baton_plan_peak_memory(trainer->run_plan.plan, rank);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, growth, (size_t)team->size * sizeof *growth, 0, err);
    double room = bt_memory_share(team->neighbours);
    if (status == BATON_OK && growth && growth[team->rank] > room)
        status = bt_fail_input(err, "it needs %s more, and only %s are free",
                               bt_show_bytes(growth[team->rank]).text, bt_show_bytes(room).text);
    free(growth);
    return baton_team_agree(team, status, err);
}

static baton_status share_order(const baton_trainer *trainer, bt_proposal *proposal,
                                baton_error *err)
{
    baton_team *team = trainer->team;
    bt_move move = {.model = trainer->model,
                    .state_count = bt_optimizer_state_count(trainer->options.optimizer)};
    size_t bytes = (size_t)bt_move_array_count(&move) * sizeof *proposal->order;
    if (team->rank > 0)
        proposal->order = malloc(bytes);
    baton_status status =
        baton_team_agree(team, proposal->order ? BATON_OK : bt_fail_memory(err), err);
    return status == BATON_OK ? bt_team_broadcast(team, proposal->order, bytes, 0, err) : status;
}

/* All that can fail without harm to the run. */
static baton_status prepare(bt_model_state *hollow, const baton_trainer *trainer,
                            bt_proposal *proposal, baton_error *err)
{
    proposal->next.setting = trainer->run_plan.setting;
    baton_status status = bt_run_plan_share(&proposal->next, BATON_OK, err);
    if (status == BATON_OK)
        status = check_room(trainer, &proposal->next, err);
    if (status == BATON_OK)
        status = share_order(trainer, proposal, err);
    if (status == BATON_OK)
        status = create_state(hollow, trainer, proposal->next.plan,
                              (bt_engine_options){.is_hollow = true}, err);
    return status;
}

static void free_state(bt_model_state state)
{
    bt_optimizer_free(state.optimizer);
    bt_engine_free(state.engine);
}

static baton_status move_to(baton_trainer *trainer, bt_model_state next, bt_proposal *proposal,
                            baton_error *err)
{
    bt_model_state old = {trainer->engine, trainer->optimizer};
    bt_evaluator_free(trainer->evaluator);
    trainer->evaluator = NULL;
    bt_engine_keep_weights_only(old.engine);
    baton_status status = bt_move_run(next, old, proposal->order, err);
    trainer->engine = next.engine;
    trainer->optimizer = next.optimizer;
    BT_SWAP(trainer->run_plan, proposal->next);
    /* MPI may still read the buffers of messages that were under way. */
    if (status != BATON_OK)
        return status;
    free_state(old);
    malloc_trim(0); /* or the old engine's buffers would count beside the new one's */
    bt_optimizer_finish_hollow(trainer->optimizer);
    status = bt_engine_finish_hollow(trainer->engine, err);
    return status == BATON_OK ? create_routines(trainer, err) : status;
}

baton_status bt_switch_plan(bool *switched, baton_trainer *trainer, bt_proposal *proposal,
                            baton_error *err)
{
    bt_model_state next = {NULL, NULL};
    baton_error cause;
    *switched = false;
    baton_status status =
        baton_team_agree(trainer->team, bt_saver_before_change(trainer, err), err);
    if (status != BATON_OK)
        return status;
    status = prepare(&next, trainer, proposal, &cause);
    *switched = status == BATON_OK;
    if (*switched)
        return move_to(trainer, next, proposal, err);
    free_state(next);
    if (baton_team_is_broken(trainer->team))
        return bt_fail(err, status, "%s", cause.message);
    bt_team_log(trainer->team, "warning: the plan stays as it is: %s", cause.message);
    return BATON_OK;
}
