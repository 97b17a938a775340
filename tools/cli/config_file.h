/* Flags in a YAML file, as `name: value`. docs/runs.md has the format. */
#ifndef CLI_CONFIG_FILE_H
#define CLI_CONFIG_FILE_H

#include "base/memory.h"

typedef struct {
    const char *key;
    const char *value; /* a list's items are joined by commas; NULL if it is blank or null */
    int line;
} cli_setting;

/* Starts as {0}. */
typedef struct {
    cli_setting *items;
    int count;
} cli_settings;

baton_status cli_config_read(cli_settings *out, const char *path, bt_arena *arena,
                             baton_error *err);

/* From now on, reads this file whichever is asked for: the host lacked that, and was sent a copy.
 */
void cli_config_use_copy(const char *path);
bool cli_config_has_copy(void);

/* A file at `path` that this function did not write is first renamed to NAME.orig. */
baton_status cli_config_write(const char *path, const cli_settings *settings, baton_error *err);

#endif
