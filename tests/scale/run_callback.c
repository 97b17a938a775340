/* mpirun -n 4 run-callback PLAN: trains from a callback that ignores its index, as one that reads a
 * stream does, and compares with one process. PLAN has two pipelines of two stages. */
#include <math.h>

#include "base/random.h"
#include "runtime/models.h"
#include "runtime/train/trainer.h"
#include "scale/program.h"

enum { STEPS = 3, GLOBAL_BATCH = 8, LONGEST = 16, VOCABULARY = 256 };

typedef struct {
    uint64_t calls, odd_call; /* that one gives other values, unless it is 0 */
    int64_t tokens;           /* of the present step */
    double losses[STEPS];
} stream;

static baton_status next_sample(void *context, int64_t index, baton_sample *sample,
                                baton_error *err)
{
    stream *s = context;
    int32_t *ids = baton_sample_input(sample, "input_ids");
    int32_t *targets = baton_sample_input(sample, "targets");
    uint64_t key = ++s->calls;
    int length = 1 + (int)(bt_random(key, 0) % LONGEST);
    (void)index;
    (void)err;
    for (int i = 0; i < length; i++) {
        ids[i] = (int32_t)((bt_random(key, 1 + (uint64_t)i) + (key == s->odd_call)) % VOCABULARY);
        targets[i] = ids[i] % 3 ? (ids[i] + 1) % VOCABULARY : BT_IGNORED;
    }
    baton_sample_set_length(sample, length);
    s->tokens += length;
    return BATON_OK;
}

static bool note_step(void *context, const baton_step *step)
{
    stream *s = context;
    require(llround(step->tokens_per_second * step->step_seconds) == s->tokens,
            "a step does not count the whole batch's tokens");
    s->tokens = 0;
    s->losses[step->step - 1] = step->loss;
    return true;
}

static void check_share(const baton_trainer *trainer)
{
    const baton_plan *plan = trainer->run_plan.plan;
    require(trainer->samples.count == GLOBAL_BATCH / 2, "a rank holds another pipeline's samples");
    require(bt_plan_used_devices(plan) == (trainer->team->rank ? 2 : 4),
            "a rank holds another pipeline's programs");
}

static baton_status train(stream *s, MPI_Comm comm, const baton_model *model, const char *plan)
{
    baton_team *team;
    baton_trainer *trainer;
    baton_optimizer_options sgd;
    baton_train_options options;
    baton_optimizer_options_init(&sgd, sizeof sgd);
    baton_train_options_init(&options, sizeof options);
    sgd.name = "sgd";
    sgd.learning_rate = 0.5;
    options.optimizer = &sgd;
    options.steps = STEPS;
    options.global_batch = GLOBAL_BATCH;
    options.micro_batch = 1;
    options.plan = plan;
    options.get_sample = next_sample;
    options.on_step = note_step;
    options.context = s;
    check(baton_team_create(&team, comm, NULL, &error));
    check(baton_trainer_create(&trainer, team, model, &options, &error));
    baton_status status = baton_trainer_run(trainer, &error);
    if (status == BATON_OK && plan)
        check_share(trainer);
    baton_trainer_free(trainer);
    baton_team_free(team);
    return status;
}

int main(int argc, char **argv)
{
    int rank;
    require(argc == 2, "usage: run-callback PLAN");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    baton_model *model = parse_model(GPT_CONFIG);
    for (int odd = 0; odd < 2; odd++) { /* one of the two is in the other pipeline */
        stream parted = {.odd_call = rank == 2 ? GLOBAL_BATCH + 1 + (uint64_t)odd : 0};
        require(train(&parted, MPI_COMM_WORLD, model, argv[1]) == BATON_EINPUT &&
                    strstr(error.message, "step 2: the data callback gave other samples"),
                "ranks with different samples are not refused");
    }
    stream shared = {0}, alone = {0};
    check(train(&shared, MPI_COMM_WORLD, model, argv[1]));
    if (rank == 0) {
        check(train(&alone, MPI_COMM_NULL, model, NULL));
        for (int step = 0; step < STEPS; step++)
            require(fabs(shared.losses[step] / alone.losses[step] - 1) < 1e-6,
                    "the losses are not those of one process");
        printf("%d losses agree\n", STEPS);
    }
    baton_model_free(model);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
