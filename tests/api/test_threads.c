/* Several sessions in one process. */
#include <pthread.h>
#include <sched.h>

#include "api/calls.h"

enum { LENGTH = 64, WIDTH = 192, COUNT = LENGTH * WIDTH, SAMPLES = 4 };

/* Attention and norms have scratch memory for each thread. */
static const char graph[] =
    "'inputs': [{'name': 'x', 'shape': [64, 192]}], 'layers': ["
    "{'name': 'norm', 'type': 'layer_norm'}, {'name': 'y', 'type': 'attention', 'heads': 4},"
    "{'name': 'zero', 'type': 'constant', 'shape': [64, 64]},"
    "{'name': 'loss', 'type': 'mean_squared_error', 'inputs': ['y', 'zero']}]";

typedef struct {
    baton_session *session;
    baton_status status;
    double loss;
} worker;

static baton_model *model;
static float x[COUNT];

static void *train(void *context)
{
    worker *w = context;
    baton_call call = call_of(NULL, SAMPLES, (baton_input[]){FLOATS("x", x), {0}}, NULL);
    for (int step = 0; step < 3 && w->status == BATON_OK; step++) {
        w->status = baton_session_backward(w->session, &call, &w->loss, NULL);
        if (w->status == BATON_OK)
            w->status = baton_session_step(w->session, NULL);
    }
    return NULL;
}

static worker start(int threads)
{
    baton_optimizer_options optimizer;
    baton_optimizer_options_init(&optimizer, sizeof optimizer);
    baton_session_options options;
    baton_session_options_init(&options, sizeof options);
    options.batch = SAMPLES;
    options.optimizer = &optimizer;
    options.threads = threads;
    worker w = {0};
    assert_ok(baton_session_create(&w.session, model, &options, &test_error));
    train(&w);
    return w;
}

Test(session_threads, sessions_keep_their_own_thread_counts_and_bind_nothing)
{
    cpu_set_t before, during;
    sched_getaffinity(0, sizeof before, &before);
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)(i * 7 % 23);
    assert_ok(baton_model_load(&model, scratch_graph(graph), NULL, &test_error));
    worker workers[] = {start(1), start(0), start(5)};
    sched_getaffinity(0, sizeof during, &during);
    cr_assert(CPU_EQUAL(&before, &during));

    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, train, &workers[2]), 0);
    train(&workers[0]);
    train(&workers[1]);
    pthread_join(other, NULL);
    for (int i = 0; i < BT_COUNT(workers); i++) {
        cr_assert_eq(workers[i].status, BATON_OK);
        cr_assert_float_eq(workers[i].loss, workers[0].loss, 1e-5 * workers[0].loss);
        baton_session_free(workers[i].session);
    }
    baton_model_free(model);
}
