/* The PROFILE and CLUSTER flags, which every planning command takes. */
#ifndef CLI_REPORTING_INPUTS_H
#define CLI_REPORTING_INPUTS_H

#include "baton/cluster.h"
#include "baton/profile.h"
#include "cli.h"

typedef struct {
    const char *path;
    int batch;
} cli_profile_source;

/* These fill a cli_profile_source. */
extern const cli_flag cli_profile_flags[];
/* These fill a baton_cluster_options, which set_defaults must have initialised. */
extern const cli_flag cli_cluster_flags[];

/* Loads both. The caller frees both, also after a failure. */
baton_status cli_load_inputs(baton_profile **profile, baton_cluster **cluster,
                             const cli_profile_source *source, const baton_cluster_options *options,
                             baton_error *err);

#endif
