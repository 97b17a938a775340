/* Trains XOR, saves the weights, reloads them and tests them: xor MODEL WEIGHTS OUT */
#include <baton/session.h>
#include <stdio.h>
#include <stdlib.h>

static baton_error err;

static void check(baton_status status)
{
    if (status != BATON_OK) {
        fprintf(stderr, "xor: %s\n", err.message);
        exit(2);
    }
}

static baton_session *load(baton_model **model, const char *path, const char *weights)
{
    baton_model_options files;
    baton_model_options_init(&files, sizeof files);
    files.weights = weights;
    check(baton_model_load(model, path, &files, &err));

    baton_optimizer_options sgd;
    baton_optimizer_options_init(&sgd, sizeof sgd);
    sgd.name = "sgd";
    sgd.learning_rate = 0.1;
    baton_session_options options;
    baton_session_options_init(&options, sizeof options);
    options.optimizer = &sgd;
    baton_session *session;
    check(baton_session_create(&session, *model, &options, &err));
    return session;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return fputs("usage: xor MODEL WEIGHTS OUT\n", stderr), 2;
    float x[2], target, prediction;
    baton_call call;
    baton_call_init(&call, sizeof call);
    call.inputs =
        (baton_input[]){{"x", BATON_FLOAT32, x, 2}, {"target", BATON_FLOAT32, &target, 1}, {0}};
    call.outputs = (baton_output[]){{"prediction", BATON_FLOAT32, &prediction, 1}, {0}};

    baton_model *model;
    baton_session *session = load(&model, argv[1], argv[2]);
    for (int step = 1; step <= 5000; step++) {
        double loss;
        x[0] = rand() % 2, x[1] = rand() % 2, target = x[0] != x[1];
        check(baton_session_backward(session, &call, &loss, &err));
        check(baton_session_step(session, &err));
        if (step % 500 == 0)
            printf("step %4d  loss %.4f  %g xor %g = %.3f\n", step, loss, x[0], x[1], prediction);
    }
    check(baton_session_save(session, argv[3], &err));
    baton_session_free(session);
    baton_model_free(model);

    int right = 0;
    session = load(&model, argv[1], argv[3]);
    for (int i = 0; i < 4; i++) {
        x[0] = i >> 1, x[1] = i & 1;
        check(baton_session_run(session, &call, NULL, &err));
        printf("reloaded: %g xor %g = %.3f\n", x[0], x[1], prediction);
        right += (prediction > 0.5f) == (x[0] != x[1]);
    }
    printf("%d of 4 right\n", right);
    baton_session_free(session);
    baton_model_free(model);
    return right != 4;
}
