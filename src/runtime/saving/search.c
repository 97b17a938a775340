#include "runtime/saving/search.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/common.h"
#include "base/file.h"
#include "runtime/saving/copier.h"
#include "runtime/saving/snapshot.h"

/* What a keeper tells of the run in its store, and of one checkpoint. */
enum { RUN, HAS_SETTINGS, RUN_FACTS };
enum { CHECKSUM, IS_RENAMED, STEP_FACTS };

static void describe_run(int64_t facts[RUN_FACTS], const char *folder, const json_t *settings)
{
    json_t *manifest = NULL;
    for (int64_t step = bt_newest_step_before(folder, INT64_MAX); !manifest && step != BT_NO_STEP;
         step = bt_newest_step_before(folder, step)) {
        char path[PATH_MAX];
        bt_manifest_read(&manifest, &(bool){false}, bt_step_path(path, folder, step, ""), step,
                         NULL);
    }
    if (!manifest)
        return;
    bt_progress progress = bt_manifest_progress(manifest);
    facts[RUN] = (int64_t)bt_run_identity(&progress);
    facts[HAS_SETTINGS] = bt_run_identity(&(bt_progress){.settings = progress.settings}) ==
                          bt_run_identity(&(bt_progress){.settings = (json_t *)settings});
    json_decref(manifest);
}

baton_status bt_checkpoint_check_runs(const bt_stores *stores, const char *folder,
                                      const json_t *settings, baton_error *err)
{
    baton_team *team = stores->team;
    if (stores->count == 1)
        return BATON_OK;
    int64_t own[RUN_FACTS] = {0}, (*all)[RUN_FACTS] = calloc((size_t)stores->count, sizeof *all);
    if (stores->is_keeper)
        describe_run(own, folder, settings);
    baton_status status = baton_team_agree(team, all ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK && all)
        status = bt_stores_gather(stores, *all, own, RUN_FACTS, err);
    int meant = 0;
    for (int store = 1; status == BATON_OK && all && store < stores->count; store++)
        if (!all[meant][RUN] || all[store][HAS_SETTINGS] > all[meant][HAS_SETTINGS])
            meant = store;
    if (status == BATON_OK && all && own[RUN] && own[RUN] != all[meant][RUN])
        status = bt_fail(err, BATON_ESYSTEM,
                         "%s: is of another run than the one on %s; move its folder away", folder,
                         team->members[stores->keepers[meant]].host_name);
    free(all);
    return baton_team_agree(team, status, err);
}

typedef struct {
    const bt_stores *stores;
    const char *folder;
    bt_arena *arena;
    int64_t (*facts)[STEP_FACTS]; /* by store */

    /* The first thing that is wrong with the step that was looked at last. */
    baton_error flaw;
    bool lacks_hosts; /* it is only that a part lies with hosts that are away */
} search;

/* A file that may not be read says nothing of damage, and falling back would throw steps away. */
static baton_status check_readable(const char *path, baton_error *err)
{
    return access(path, R_OK) == 0 || errno == ENOENT || errno == ENOTDIR
               ? BATON_OK
               : bt_fail_errno(err, BATON_ESYSTEM, path, "read");
}

/* Fails only where falling back would be wrong, as past a checkpoint of a later release. */
static baton_status read_own_manifest(json_t **out, int64_t facts[STEP_FACTS], search *s,
                                      int64_t step, baton_error *err)
{
    char checkpoint[PATH_MAX], path[PATH_MAX];
    baton_error cause;
    bool is_foreign;
    facts[IS_RENAMED] = bt_path_exists(bt_step_path(checkpoint, s->folder, step, ""));
    if (!facts[IS_RENAMED])
        bt_unfinished_path(checkpoint, s->folder, step);
    baton_status status = check_readable(bt_path_join(path, checkpoint, BT_MANIFEST_FILE), err);
    if (status != BATON_OK)
        return status;
    status = bt_manifest_read(out, &is_foreign, checkpoint, step, &cause);
    facts[CHECKSUM] = (int64_t)bt_manifest_checksum(*out);
    if (is_foreign || status == BATON_ENOMEM)
        return bt_fail(err, status, "%s", cause.message);
    if (status != BATON_OK && facts[IS_RENAMED])
        s->flaw = cause;
    return BATON_OK;
}

static baton_status share_manifest(json_t **out, const json_t *own, int root, baton_team *team,
                                   baton_error *err)
{
    bt_buffer text = {0};
    if (team->rank == root)
        bt_json_print(&text, own, 0);
    baton_status status = bt_share_buffer(team, &text, root, err);
    if (status == BATON_OK)
        status = bt_json_parse(out, text.data, text.length, BT_MANIFEST_FILE, err);
    bt_buffer_free(&text);
    return baton_team_agree(team, status, err);
}

/* A store's ranks share out its files. Each sets the bits of those that it finds intact. */
static baton_status verify_parts(int64_t *bits, const bt_checkpoint *checkpoint, search *s,
                                 baton_error *err)
{
    const bt_stores *stores = s->stores;
    int ranks = 0, place = 0;
    for (int rank = 0; rank < stores->team->size; rank++) {
        ranks += stores->of_rank[rank] == stores->own;
        place += stores->of_rank[rank] == stores->own && rank < stores->team->rank;
    }
    for (int part = place; part < bt_manifest_parts(checkpoint->manifest); part += ranks) {
        char path[PATH_MAX];
        baton_error cause;
        baton_status status = check_readable(bt_part_path(path, checkpoint->own_path, part), err);
        if (status != BATON_OK)
            return status;
        if (!bt_path_exists(path))
            continue;
        status =
            bt_snapshot_verify(path, bt_manifest_part_checksum(checkpoint->manifest, part), &cause);
        int64_t bit = (int64_t)part * stores->count + stores->own;
        if (status == BATON_ENOMEM)
            return bt_fail_memory(err);
        if (status == BATON_OK)
            bits[bit / 32] |= INT64_C(1) << bit % 32;
        else if (s->flaw.status == BATON_OK)
            s->flaw = cause;
    }
    return BATON_OK;
}

/* Fills in which store has what of the manifest with this checksum. */
static baton_status survey(bt_checkpoint *checkpoint, search *s, int64_t checksum, baton_error *err)
{
    const bt_stores *stores = s->stores;
    int64_t count = (int64_t)bt_manifest_parts(checkpoint->manifest) * stores->count;
    int64_t words = bt_ceil_div(count, 32), *bits = BT_NEW(s->arena, int64_t, words);
    checkpoint->has_manifest = BT_NEW(s->arena, bool, stores->count);
    checkpoint->has_part = BT_NEW(s->arena, bool, count);
    checkpoint->progress = bt_manifest_progress(checkpoint->manifest);
    bt_step_path(checkpoint->path, s->folder, checkpoint->progress.step, "");
    if (s->facts[stores->own][IS_RENAMED])
        bt_format(checkpoint->own_path, PATH_MAX, "%s", checkpoint->path);
    else
        bt_unfinished_path(checkpoint->own_path, s->folder, checkpoint->progress.step);
    baton_status status = s->arena->failed ? bt_fail_memory(err) : BATON_OK;
    for (int store = 0; status == BATON_OK && store < stores->count; store++)
        checkpoint->has_manifest[store] = s->facts[store][CHECKSUM] == checksum;
    if (status == BATON_OK && checkpoint->has_manifest[stores->own])
        status = verify_parts(bits, checkpoint, s, err);
    status = baton_team_agree(stores->team, status, err);
    if (status == BATON_OK)
        status = bt_team_sum(stores->team, bits, (size_t)words, err);
    for (int64_t bit = 0; status == BATON_OK && bit < count; bit++)
        checkpoint->has_part[bit] = bits[bit / 32] >> bit % 32 & 1;
    return status;
}

/* -1 if it is whole. */
static int first_missing_part(const bt_checkpoint *checkpoint, const bt_stores *stores)
{
    for (int part = 0; part < bt_manifest_parts(checkpoint->manifest); part++)
        if (!memchr(bt_stores_with_part(checkpoint, stores, part), true, (size_t)stores->count))
            return part;
    return -1;
}

/* Several attempts may have reached one step. Each is tried at the first store that has named it.
 */
static bool begins_attempt(const search *s, int store)
{
    for (int earlier = 0; earlier < store; earlier++)
        if (s->facts[earlier][IS_RENAMED] &&
            s->facts[earlier][CHECKSUM] == s->facts[store][CHECKSUM])
            return false;
    return s->facts[store][IS_RENAMED] && s->facts[store][CHECKSUM];
}

static baton_status look_at_step(bt_checkpoint *out, search *s, int64_t step, baton_error *err)
{
    const bt_stores *stores = s->stores;
    baton_team *team = stores->team;
    char missing[PATH_MAX] = "";
    json_t *own = NULL;
    int64_t facts[STEP_FACTS] = {0};
    s->flaw = (baton_error){0};
    s->lacks_hosts = false;
    baton_status status = baton_team_agree(
        team, stores->is_keeper ? read_own_manifest(&own, facts, s, step, err) : BATON_OK, err);
    if (status == BATON_OK)
        status = bt_stores_gather(stores, *s->facts, facts, STEP_FACTS, err);
    for (int store = 0; status == BATON_OK && !out->manifest && store < stores->count; store++) {
        if (!begins_attempt(s, store))
            continue;
        status = share_manifest(&out->manifest, own, stores->keepers[store], team, err);
        if (status == BATON_OK)
            status = survey(out, s, s->facts[store][CHECKSUM], err);
        int part = status == BATON_OK ? first_missing_part(out, stores) : -1;
        if (part >= 0) {
            bt_part_path(missing, out->path, part);
            s->lacks_hosts = out->progress.run != 0;
        }
        if (part >= 0 || status != BATON_OK) {
            json_decref(out->manifest);
            out->manifest = NULL;
        }
    }
    json_decref(own);
    if (status != BATON_OK)
        return status;
    if (baton_team_agree(team, s->flaw.status, &s->flaw) != BATON_OK)
        s->lacks_hosts = false;
    else if (!out->manifest)
        bt_error_set(&s->flaw, BATON_EINPUT, "%s: %s", missing,
                     s->lacks_hosts ? "is on none of these hosts" : "is missing");
    return baton_team_is_broken(team) ? bt_fail(err, BATON_ESYSTEM, "%s", s->flaw.message)
                                      : BATON_OK;
}

static baton_status begin(search *out, bt_checkpoint *checkpoint, const bt_stores *stores,
                          const char *folder, bt_arena *arena, baton_error *err)
{
    *checkpoint = (bt_checkpoint){.manifest = NULL};
    *out = (search){stores, folder, arena,
                    .facts = bt_arena_alloc(arena, (size_t)stores->count, sizeof *out->facts)};
    baton_status status =
        baton_team_agree(stores->team, out->facts ? BATON_OK : bt_fail_memory(err), err);
    return out->facts ? status : BATON_ENOMEM;
}

baton_status bt_checkpoint_find_step(bt_checkpoint *out, const bt_stores *stores,
                                     const char *folder, int64_t step, bt_arena *arena,
                                     baton_error *err)
{
    search s;
    baton_status status = begin(&s, out, stores, folder, arena, err);
    return status == BATON_OK ? look_at_step(out, &s, step, err) : status;
}

/* Moves `*step` back to the next that any store has. */
static baton_status step_back(int64_t *step, search *s, baton_error *err)
{
    int64_t own = s->stores->is_keeper ? bt_newest_step_before(s->folder, *step) : BT_NO_STEP;
    int64_t *newest = *s->facts;
    baton_status status = bt_stores_gather(s->stores, newest, &own, 1, err);
    *step = BT_NO_STEP;
    for (int store = 0; status == BATON_OK && store < s->stores->count; store++)
        *step = BT_MAX(*step, newest[store]);
    return status;
}

baton_status bt_checkpoint_find(bt_checkpoint *out, const bt_stores *stores, const char *folder,
                                bt_arena *arena, baton_error *err)
{
    search s;
    baton_status status = begin(&s, out, stores, folder, arena, err);
    for (int64_t step = INT64_MAX; status == BATON_OK && !out->manifest;) {
        status = step_back(&step, &s, err);
        if (status != BATON_OK || (step == BT_NO_STEP && s.flaw.status == BATON_OK))
            return status;
        if (step == BT_NO_STEP)
            return bt_fail_input(err, "%s: holds no whole checkpoint: %s%s", folder, s.flaw.message,
                                 s.lacks_hosts ? "; bring back a host that the run has had" : "");
        if (s.flaw.status != BATON_OK)
            bt_team_log(stores->team, "warning: passing over %s checkpoint: %s",
                        s.lacks_hosts ? "an incomplete" : "a damaged", s.flaw.message);
        status = look_at_step(out, &s, step, err);
    }
    if (status == BATON_OK && s.flaw.status != BATON_OK)
        bt_team_log(stores->team, "warning: passing over a damaged copy: %s", s.flaw.message);
    return status;
}
