/* Loads one profile, model or data set, and prints the CPU seconds and peak KiB that it took. */
#include <stdio.h>
#include <stdlib.h>

#include "baton/profile.h"
#include "data/dataset.h"

static baton_status read_weights(const baton_model *model, baton_error *err)
{
    baton_status status = BATON_OK;
    bt_arena weights = {0};
    for (int i = 0; i < model->param_count && status == BATON_OK; i++) {
        void *values = bt_arena_alloc(&weights, (size_t)bt_shape_elements(&model->params[i].shape),
                                      BT_ELEMENT_BYTES);
        status = values ? bt_model_read_param(model, i, 0, values, err) : bt_fail_memory(err);
    }
    bt_arena_free(&weights);
    return status;
}

static baton_status load_model(const char *path, const char *data_path, baton_error *err)
{
    baton_model *model;
    bt_dataset *dataset = NULL;
    baton_data_options data = {.size = sizeof data, .path = data_path};
    baton_status status = baton_model_load(&model, path, NULL, err);
    if (status == BATON_OK)
        status = data_path ? bt_dataset_open(&dataset, &data, model, model->training_method, err)
                           : read_weights(model, err);
    bt_dataset_free(dataset);
    baton_model_free(model);
    return status;
}

/* Not ru_maxrss, which starts from the parent's size. */
static long peak_kib(void)
{
    char line[256];
    long peak = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtol(line + 6, NULL, 10);
    if (file)
        fclose(file);
    return peak;
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: bench-load profile FILE | model MODEL [DATA]\n", stderr);
        return 2;
    }
    baton_error err;
    baton_profile *profile = NULL;
    double start = cpu_seconds();
    long before = peak_kib();
    baton_status status = strcmp(argv[1], "profile") == 0
                              ? baton_profile_load(&profile, argv[2], 1, &err)
                              : load_model(argv[2], argv[3], &err);
    baton_profile_free(profile);
    if (status != BATON_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("%.6f %ld\n", cpu_seconds() - start, peak_kib() - before);
    return 0;
}
