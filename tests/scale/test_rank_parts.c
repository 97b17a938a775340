/* What one rank of a large job holds, compiled without starting the job. */
#include "model/fixtures.h"
#include "planner/programs.h"
#include "runtime/jobs.h"
#include "runtime/models.h"
#include "runtime/outline.h"
#include "runtime/program/local_batch.h"
#include "runtime/program/tape.h"
#include "runtime/random_plan.h"

enum { STAGES = 3, MICRO_BATCH = 2, MICRO_BATCHES_A_PIPELINE = 24 };

static bt_arena arena;
static const baton_model *model;
static baton_profile *outline;

static void load(void)
{
    scratch_text("model/config.json", GPT_CONFIG);
    model = load_model(scratch_path("model"), NULL);
    assert_ok(bt_model_outline(&outline, model, &(int){MICRO_BATCH}, 1, &test_error));
    freed_at_exit(outline, baton_profile_free);
    freed_at_exit(&arena, bt_arena_free);
}

TestSuite(rank, .init = load);

static bt_layer_placement place(const baton_plan *plan)
{
    bt_layer_placement placement;
    int *stage_of = BT_NEW(&arena, int, model->node_count);
    assert_ok(bt_plan_locate(stage_of, plan, outline, plan->program_count, &test_error));
    cr_assert(bt_layer_placement_create(&placement, model, plan, stage_of, &arena));
    return placement;
}

/* Stage s is on the ranks from s * width on. */
static bt_layer_placement place_pipelines(int width)
{
    baton_plan *plan;
    int *ranks = BT_NEW(&arena, int, STAGES *width), nodes = outline->node_count;
    for (int rank = 0; rank < STAGES * width; rank++)
        ranks[rank] = rank;
    assert_ok(bt_plan_create(&plan, "the plan", width * MICRO_BATCHES_A_PIPELINE * MICRO_BATCH,
                             MICRO_BATCH, &test_error));
    plan->schedule = "1f1b";
    for (int s = 0; s < STAGES; s++)
        bt_plan_add_stage(plan, outline, nodes * s / STAGES, nodes * (s + 1) / STAGES,
                          &ranks[(size_t)s * width], width);
    assert_ok(bt_complete_plan_anywhere(plan, outline, STAGES * width, &test_error));
    return place(freed_at_exit(plan, baton_plan_free));
}

static bt_workload workload(bt_routine_options options)
{
    bt_workload work;
    options.method = model->training_method;
    cr_assert(bt_workload_create(&work, model, &options, &arena));
    return work;
}

static bt_tape compile(const bt_layer_placement *placement, int rank, bool backward)
{
    bt_tape tape;
    bt_workload work = workload((bt_routine_options){.backward = backward});
    assert_ok(bt_tape_compile(&tape, placement, &work, rank, &arena, &test_error));
    return tape;
}

Test(rank, has_the_same_tape_and_pool_beside_any_number_of_pipelines)
{
    enum { WIDTH = 85 };
    bt_layer_placement alone = place_pipelines(1), wide = place_pipelines(WIDTH);
    for (int stage = 0; stage < STAGES; stage++) {
        for (int backward = 0; backward < 2; backward++) {
            bt_tape want = compile(&alone, stage, backward);
            bt_tape got = compile(&wide, stage * WIDTH + WIDTH / 2, backward);
            cr_assert_eq(got.micro_batch_count, MICRO_BATCHES_A_PIPELINE);
            cr_assert_eq(got.op_count, want.op_count);
            cr_assert_eq(got.pool_bytes, want.pool_bytes, "stage %d: %zu bytes, not %zu", stage,
                         got.pool_bytes, want.pool_bytes);
        }
    }
}

static baton_plan excerpt_for(const baton_plan *plan, int rank, int *dropped)
{
    baton_plan excerpt = *plan;
    const bool *kept = bt_plan_mark_pipeline(plan, rank, &arena);
    excerpt.programs = BT_NEW(&arena, bt_program, plan->program_count);
    for (int other = 0; other < plan->program_count; other++) {
        if (kept[other])
            excerpt.programs[other] = plan->programs[other];
        *dropped +=
            !kept[other] && plan->programs[other].pass_count && plan->programs[rank].pass_count;
    }
    return excerpt;
}

/* Rank 0 compiles from the whole plan, and its peers from excerpts. */
Test(rank, lists_the_same_messages_from_an_excerpt_as_from_the_whole_plan)
{
    enum { RANKS = 12 };
    int dropped = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        baton_plan *plan;
        assert_ok(make_random_plan(&plan, outline, RANKS, (1 + (int)seed % 6) * MICRO_BATCH,
                                   MICRO_BATCH, true, seed, &test_error));
        bt_layer_placement whole = place(freed_at_exit(plan, baton_plan_free));
        for (int rank = 0; rank < RANKS; rank++) {
            baton_plan excerpt = excerpt_for(plan, rank, &dropped);
            bt_layer_placement part = place(&excerpt);
            bt_tape want = compile(&whole, rank, seed % 2), got = compile(&part, rank, seed % 2);
            cr_assert_eq(got.op_count, want.op_count);
            cr_assert_eq(got.message_count, want.message_count);
            for (int i = 0; i < want.message_count; i++) {
                const bt_message *a = &got.messages[i], *b = &want.messages[i];
                cr_assert(a->peer == b->peer && a->number == b->number &&
                          a->posted_at == b->posted_at && a->awaited_at == b->awaited_at);
            }
        }
    }
    cr_assert_gt(dropped, 0);
}

static int asked;

static int64_t backwards(const void *last, int place)
{
    asked++;
    return *(const int64_t *)last - place;
}

static bt_dataset *open_records(int count)
{
    bt_buffer text = {0};
    for (int i = 0; i < count; i++)
        bt_buffer_printf(&text, "{\"prompt\": \"%d\", \"completion\": \"%d\"}\n", i, i * i);
    baton_data_options options;
    baton_data_options_init(&options, sizeof options);
    options.path = scratch_text("records.jsonl", text.data);
    bt_buffer_free(&text);
    bt_dataset *dataset;
    assert_ok(bt_dataset_open(&dataset, &options, model, model->training_method, &test_error));
    return freed_at_exit(dataset, bt_dataset_free);
}

static void assert_holds(const bt_samples *samples, int at, const bt_dataset *dataset,
                         int64_t index)
{
    bt_samples want;
    assert_ok(bt_samples_create(&want, model, 1, &arena, &test_error));
    bt_dataset_append(dataset, index, &want);
    cr_assert_eq(samples->offsets[at + 1] - samples->offsets[at], want.offsets[1]);
    for (int i = 0; i < model->input_count; i++)
        if (samples->inputs[i])
            cr_assert_arr_eq((int32_t *)samples->inputs[i] + samples->offsets[at], want.inputs[i],
                             want.offsets[1] * sizeof(int32_t));
}

Test(rank, reads_only_its_micro_batches_and_keeps_only_its_inputs)
{
    enum { WIDTH = 4, IDS = 0, TARGETS = 1 };
    bt_layer_placement placement = place_pipelines(WIDTH);
    bt_workload work = workload((bt_routine_options){.backward = true});
    int count = placement.plan->global_batch - 3; /* it ends inside a micro-batch */
    int64_t last = count - 1;
    const bt_dataset *dataset = open_records(count);
    for (int rank = 0; rank < STAGES * WIDTH; rank++) {
        bt_local_batch batch;
        int stage = rank / WIDTH, held = 0;
        assert_ok(bt_local_batch_create(&batch, &placement, &work, rank, &arena, &test_error));
        cr_assert_eq(batch.samples.inputs[IDS] != NULL, stage == 0);
        cr_assert_eq(batch.samples.inputs[TARGETS] != NULL, stage == STAGES - 1);
        asked = 0;
        bt_local_batch_read(&batch, dataset, count, backwards, &last, NULL);
        for (int place = 0; place < count; place++)
            if (bt_runner(&placement, stage, place / MICRO_BATCH) == rank)
                assert_holds(&batch.samples, held++, dataset, last - place);
        cr_assert_geq(held, (MICRO_BATCHES_A_PIPELINE - 1) * MICRO_BATCH);
        cr_assert_eq(batch.samples.count, held);
        cr_assert_eq(asked, held);
        cr_assert_eq(bt_whole_count(&batch.samples), count);
    }
}
