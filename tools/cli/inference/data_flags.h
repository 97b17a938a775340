/* The flags that say where samples come from, for every command that reads some. */
#ifndef CLI_INFERENCE_DATA_FLAGS_H
#define CLI_INFERENCE_DATA_FLAGS_H

#include "baton/data.h"
#include "cli.h"

/* These fill a baton_data_options. A second data set, such as --eval-data, is a copy of it with
 * another `path`. */
extern const cli_flag cli_data_flags[];

#endif
