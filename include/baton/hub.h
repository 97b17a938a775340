/* Models by name, from the Hugging Face hub. Their files are kept in the cache that transformers
 * uses, and the HF_* environment variables apply as they do there. Only the calls here and in
 * baton/fetch.h use the network. */
#ifndef BATON_HUB_H
#define BATON_HUB_H

#include "baton/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *model, *file;
    int64_t bytes, total; /* `total` is -1 if the hub does not say */
    double bytes_per_second;
    bool has_ended; /* well or not */
} baton_download;

typedef struct {
    size_t size;
    bool skip_weights; /* for a model that is given other weights */
    /* Called often during a download, and once at its end. May be NULL. */
    void (*progress)(void *context, const baton_download *download);
    /* Gets notes for people, a line at a time. May be NULL. */
    void (*log)(void *context, const char *line);
    void *context;
    /* For a team on several hosts: the training run's folder, or NULL. The hosts remember the
     * copies that they took for it. If it `resumes`, those serve even when no host has the
     * originals. */
    const char *run;
    bool resumes;
} baton_hub_options;

BATON_API void baton_hub_options_init(baton_hub_options *options, size_t size);

/* Gives what baton_profile_estimate should read for `model`. For "owner/name" or
 * "owner/name@revision", that is a folder with the hub's config.json. A path, or a word that may be
 * a built-in name, comes back as it is. Release `*out` with baton_string_free. `options` may be
 * NULL. */
BATON_API baton_status baton_config_fetch(char **out, const char *model,
                                          const baton_hub_options *options, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
