/* Pinned rows, LoRA+, the ridge and folding, on an embedding table.
 *
 * Every row is asked to move, but only three are pinned, so only they can. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <baton/lora.h>
#include <baton/session.h>

enum { ROWS = 100, WIDTH = 16 };
#define PINNED "3,41,97"

typedef struct {
    float at[ROWS][WIDTH];
} table;

typedef struct {
    int steps;
    double rate;
    const char *rate_groups;
} recipe;

static const recipe no_training = {0, 0.001, NULL}, to_the_end = {600, 0.02, NULL};

static baton_error err;
static table base, wanted;

static void must(baton_status status)
{
    if (status != BATON_OK) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

static void expect(bool holds, const char *claim)
{
    printf("  %s: %s\n", holds ? "ok" : "FAILED", claim);
    if (!holds)
        exit(1);
}

static bool is_pinned(int row)
{
    return row == 3 || row == 41 || row == 97;
}

/* The root mean square of a - b, over the pinned rows or over the others. */
static double distance(const table *a, const table *b, bool pinned)
{
    double sum = 0, count = 0;
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < WIDTH && is_pinned(row) == pinned; i++, count++)
            sum += pow(a->at[row][i] - b->at[row][i], 2);
    return sqrt(sum / count);
}

/* Trains for some steps, looks up every row into `out`, and saves if `folder` is not NULL. */
static void run(table *out, const char *path, const baton_model_options *model_options, recipe how,
                const char *folder)
{
    baton_optimizer_options optimizer;
    baton_optimizer_options_init(&optimizer, sizeof optimizer);
    optimizer.name = "adam";
    optimizer.learning_rate = how.rate;
    optimizer.rate_groups = how.rate_groups;

    baton_session_options options;
    baton_session_options_init(&options, sizeof options);
    options.batch = ROWS;
    options.optimizer = &optimizer;
    options.threads = 1;

    int32_t rows[ROWS];
    for (int row = 0; row < ROWS; row++)
        rows[row] = row;
    baton_call call;
    baton_call_init(&call, sizeof call);
    call.samples = ROWS;
    call.inputs = (baton_input[]){
        {"row", BATON_INT32, rows, ROWS}, {"wanted", BATON_FLOAT32, &wanted, ROWS * WIDTH}, {0}};
    call.outputs = (baton_output[]){{"table", BATON_FLOAT32, out, ROWS * WIDTH}, {0}};

    baton_model *model;
    baton_session *session;
    must(baton_model_load(&model, path, model_options, &err));
    must(baton_session_create(&session, model, &options, &err));
    for (int step = 0; step < how.steps; step++) {
        must(baton_session_backward(session, &call, NULL, &err));
        must(baton_session_step(session, &err));
    }
    must(baton_session_run(session, &call, NULL, &err));
    if (folder)
        must(baton_session_save(session, folder, &err));
    baton_session_free(session);
    baton_model_free(model);
}

static void show_pinned_rows(table *tuned, const baton_model_options *options)
{
    puts("Pinned rows " PINNED ", rank 4");
    run(tuned, "base", options, no_training, NULL);
    expect(distance(tuned, &base, true) == 0, "a new adapter adds exactly nothing");
    run(tuned, "base", options, to_the_end, "adapter");
    printf("  their error falls from %.3f to %.5f\n", distance(&base, &wanted, true),
           distance(tuned, &wanted, true));
    expect(distance(tuned, &wanted, true) < 0.01, "the pinned rows reach their targets");
    expect(distance(tuned, &base, false) == 0, "the other 97 rows do not move at all");
}

static void show_lora_plus(const baton_model_options *options)
{
    static table plain, plus;
    puts("LoRA+: v learns 16 times as fast as u");
    run(&plain, "base", options, (recipe){60, 0.002, NULL}, NULL);
    run(&plus, "base", options, (recipe){60, 0.002, "lora_B=16"}, NULL);
    double slow = distance(&plain, &wanted, true), fast = distance(&plus, &wanted, true);
    printf("  error after 60 small steps: %.3f without, %.3f with\n", slow, fast);
    expect(fast < slow / 2, "it gets further in the same steps");
}

/* The loss is a mean over ROWS * WIDTH elements. A ridge of 1 / (ROWS * WIDTH) weighs the residual
 * as much as the error, so the best residual goes exactly half way. */
static void show_ridge(baton_model_options options)
{
    static table held, half_way;
    puts("The ridge");
    options.lora_ridge = 1.0 / (ROWS * WIDTH);
    run(&held, "base", &options, to_the_end, NULL);
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < WIDTH; i++)
            half_way.at[row][i] = (base.at[row][i] + wanted.at[row][i]) / 2;
    printf("  the rows move by %.3f in place of %.3f\n", distance(&held, &base, true),
           distance(&wanted, &base, true));
    expect(distance(&held, &half_way, true) < 0.01, "they stop half way, as the algebra says");
}

static void show_folding(const table *tuned)
{
    static table folded;
    puts("Folding");
    baton_model_options options;
    baton_model_options_init(&options, sizeof options);
    options.adapter = "adapter";
    baton_model *model;
    baton_residual *residual;
    must(baton_model_load(&model, "base", &options, &err));
    must(baton_residual_load(&residual, model, "table", 0, &err));
    must(baton_model_fold(NULL, model, "folded", NULL, &err));
    run(&folded, "folded", NULL, no_training, NULL);

    float moved[WIDTH];
    must(baton_residual_gather(residual, &(int32_t){41}, 1, moved, &err));
    expect(baton_residual_u_rows(residual) == 3, "the saved adapter has a u for three rows");
    expect(fabsf(base.at[41][0] + moved[0] - folded.at[41][0]) < 1e-5, "a row is base + u v");
    expect(distance(&folded, tuned, true) < 1e-5 && distance(&folded, &base, false) == 0,
           "the folded table equals the adapted one");
    baton_residual_free(residual);
    baton_model_free(model);
}

int main(int argc, char **argv)
{
    static table tuned;
    if (argc != 2) {
        fprintf(stderr, "usage: %s model.json\n", argv[0]);
        return 2;
    }
    run(&base, argv[1], NULL, no_training, "base");
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < WIDTH; i++)
            wanted.at[row][i] = base.at[row][i] + sinf((float)(row * i + 1));

    baton_lora_options lora;
    baton_lora_options_init(&lora, sizeof lora);
    lora.rank = 4;
    lora.targets = "table";
    lora.rows = PINNED;
    baton_model_options options;
    baton_model_options_init(&options, sizeof options);
    options.lora = &lora;

    show_pinned_rows(&tuned, &options);
    show_lora_plus(&options);
    show_ridge(options);
    show_folding(&tuned);
    return 0;
}
