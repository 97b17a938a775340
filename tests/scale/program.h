/* For the programs that these tests start under mpirun. */
#ifndef TEST_SCALE_PROGRAM_H
#define TEST_SCALE_PROGRAM_H

#include <stdio.h>
#include <stdlib.h>

#include "model/files/load.h"

static baton_error error;

static inline void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s\n", what);
    exit(EXIT_FAILURE);
}

static inline void check(baton_status status)
{
    require(status == BATON_OK, error.message);
}

static inline baton_model *parse_model(const char *text)
{
    baton_model *model;
    baton_model_options options;
    baton_model_options_init(&options, sizeof options);
    json_t *document = json_loads(text, 0, NULL);
    check(bt_model_from_json(&model, document, "the model", "", &options, &error));
    json_decref(document);
    return model;
}

#endif
