/* Fetching whole models and adapters by their names on the hub; see baton/hub.h. */
#ifndef BATON_FETCH_H
#define BATON_FETCH_H

#include "baton/hub.h"
#include "baton/team.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives what baton_model_load should read for `model`. For a name on the hub, with or without
 * "@revision", that is a folder in the cache, and missing files are downloaded first. A path comes
 * back as it is. Release `*out` with baton_string_free. `options` may be NULL.
 *
 * Collective, unless `team` is NULL: all ranks get the revision that rank 0 found, and ranks that
 * share a cache download each file once. A host that lacks the files is sent a copy, and its ranks
 * get the path of that. */
BATON_API baton_status baton_model_fetch(char **out, baton_team *team, const char *model,
                                         const baton_hub_options *options, baton_error *err);

/* The same for a PEFT adapter. */
BATON_API baton_status baton_adapter_fetch(char **out, baton_team *team, const char *adapter,
                                           const baton_hub_options *options, baton_error *err);

/* The base model that an adapter's folder names, for baton_model_fetch. Release `*out` with
 * baton_string_free. Not collective. */
BATON_API baton_status baton_adapter_base(char **out, const char *folder, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
