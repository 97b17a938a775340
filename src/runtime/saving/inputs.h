/* Getting a job's input files to the hosts that lack them. Each such host gets one copy, in its
 * cache, where later jobs find it as long as the originals do not change. */
#ifndef BT_RUNTIME_SAVING_INPUTS_H
#define BT_RUNTIME_SAVING_INPUTS_H

#include "base/file_list.h"
#include "runtime/ranks/team.h"

/* Hosts note which copies they took for the run in `folder`, which may be NULL. If it `resumes`,
 * those serve even when no host has the originals any more. */
typedef struct {
    const char *folder;
    bool resumes;
} bt_input_run;

typedef struct {
    const char *role; /* such as "model", since one folder may serve as several inputs */
    const char *name; /* as it was typed; the same on every rank */
    bt_input_run run;

    /* The caller sets these to what the name stands for on this host, with no files if it is not
     * all there. They are replaced where a copy is to be read instead. */
    const char *path;
    bt_file_list files;

    bool is_replaced;
    bool is_found; /* on some host */
} bt_input;

/* Collective. The files come from the first host that has them. A host that has other files under
 * those names keeps its own. Allocates in the list's arena. */
baton_status bt_input_share(bt_input *input, baton_team *team, baton_error *err);

typedef void bt_file_lister(bt_file_list *out, const char *path);

/* The same for an input that one path stands for, which it replaces. That may be NULL. */
baton_status bt_input_share_path(const char **path, const char *role, bt_file_lister *list,
                                 bt_input_run run, baton_team *team, bt_arena *arena,
                                 baton_error *err);

#endif
