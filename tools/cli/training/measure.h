/* The half of `baton profile` that needs the runtime. */
#ifndef CLI_TRAINING_MEASURE_H
#define CLI_TRAINING_MEASURE_H

#include "baton/measure.h"
#include "models/model_flags.h"

/* Starts zeroed. */
typedef struct {
    cli_model_arguments model;
    int threads, largest_batch;
} cli_measure_arguments;

extern const cli_flag cli_measure_flags[];

baton_status cli_measure_profile(baton_profile **out, const cli_measure_arguments *arguments,
                                 baton_error *err);

#endif
