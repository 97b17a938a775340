#include "base/common.h"
#include "model/weights/frozen.h"
#include "replanning/made_up_run.h"
#include "runtime/planning/move.h"

static bt_arena arena;
static bt_shards from, to;
static double total, largest;

/* Two stages that change places, so each rank gives up all that it has. */
static bt_move swap_stages(void)
{
    bt_run_plan *run_plan = &start_run(1, 2)->run_plan;
    const baton_model *model = run_plan->setting.model;
    freed_at_exit(&arena, bt_arena_free);
    for (bt_shards *shards = &from; shards; shards = shards == &from ? &to : NULL) {
        bt_layer_placement placement;
        assert_ok(bt_run_plan_place(&placement, run_plan, &arena, &test_error));
        cr_assert(bt_shards_create(shards, &placement, 0, &arena));
        for (int stage = 0; stage < 2; stage++) {
            cr_assert_eq(run_plan->plan->stages[stage].device_count, 1);
            run_plan->plan->stages[stage].devices[0] ^= 1;
        }
    }
    for (const bt_param *param = model->params; param < model->params + model->param_count;
         param++) {
        double bytes = (double)bt_param_bytes(param, BT_FORM_FLOAT32);
        total += 3 * bytes;
        largest = bt_max(largest, bytes);
    }
    return (bt_move){run_plan->setting.team, model, &from, &to, 2};
}

Test(move, needs_room_for_the_larger_stage_and_two_arrays)
{
    bt_move move = swap_stages();
    bt_move_load loads[RANKS];
    int count = bt_move_array_count(&move), *order = BT_NEW(&arena, int, count);
    cr_assert(bt_move_order(order, loads, &move, (double[]){1e9, 1e9}));
    double larger = bt_max(loads[0].held, loads[1].held), room = larger + 2 * largest;
    cr_assert_gt(bt_max(loads[0].peak, loads[1].peak), room, "the plain order needs more");
    cr_assert_geq(loads[0].held + loads[1].held, total);

    cr_assert(bt_move_order(order, loads, &move, (double[]){room, room}));
    cr_assert_leq(bt_max(loads[0].peak, loads[1].peak), room);
    bool *seen = BT_NEW(&arena, bool, count);
    for (int i = 0; i < count; i++) {
        cr_assert_not(seen[order[i]]);
        seen[order[i]] = true;
    }
    cr_assert_not(bt_move_order(order, loads, &move, (double[]){larger - 1, larger - 1}));
}
