#include "runtime/train/plan_log.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"

static const char corrected_name[] = "corrected.json";

/* Equal for plans that run alike, whatever they were priced on. */
static json_t *fingerprint(const baton_plan *plan)
{
    uint64_t hash = bt_random((uint64_t)plan->global_batch, (uint64_t)plan->micro_batch);
    for (const bt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        hash = bt_random(bt_hash_text(hash, stage->nodes[0]), stage->recompute);
    for (int rank = 0; rank < plan->program_count; rank++) {
        const bt_program *program = &plan->programs[rank];
        hash = bt_random(hash, (uint64_t)program->pass_count);
        if (program->pass_count)
            hash = bt_hash(hash, program->passes, (size_t)program->pass_count * sizeof(bt_pass));
    }
    return json_sprintf("%016" PRIx64, hash);
}

/* NULL if there is none. */
static json_t *last_entry(const bt_run_folder *folder)
{
    char path[PATH_MAX];
    json_t *last = NULL;
    FILE *log = fopen(bt_path_join(path, folder->path, "plans.jsonl"), "re");
    for (json_t *entry; log && (entry = json_loadf(log, JSON_DISABLE_EOF_CHECK, NULL));) {
        json_decref(last);
        last = entry;
    }
    if (log)
        fclose(log);
    return last;
}

static int number_of(const json_t *entry)
{
    json_int_t number = json_integer_value(json_object_get(entry, "plan"));
    return number > 0 && number < INT32_MAX ? (int)number : 0;
}

int bt_plan_log_number(const bt_run_folder *folder, const baton_plan *plan)
{
    json_t *last = last_entry(folder), *own = fingerprint(plan);
    int number = number_of(last) + !json_equal(own, json_object_get(last, "fingerprint"));
    json_decref(last);
    json_decref(own);
    return BT_MAX(number, 1);
}

/* Moves a file of the user's out of the way. */
static const char *make_room(char path[PATH_MAX], const char *folder, const char *name,
                             bool is_new_run)
{
    char aside[PATH_MAX];
    bt_format(aside, sizeof aside, "%s.orig", bt_path_join(path, folder, name));
    if (is_new_run && bt_path_exists(path) && !bt_path_exists(aside))
        bt_rename(path, aside, NULL);
    return path;
}

static baton_status save_files(const bt_run_plan *run_plan, const char *folder, bool is_new_run,
                               baton_error *err)
{
    char path[PATH_MAX];
    unlink(make_room(path, folder, corrected_name, is_new_run));
    baton_status status = baton_profile_save(
        run_plan->profile, make_room(path, folder, "profile.json", is_new_run), err);
    if (status == BATON_OK)
        status = baton_cluster_save(run_plan->cluster,
                                    make_room(path, folder, "cluster.json", is_new_run), err);
    if (status == BATON_OK)
        status =
            baton_plan_save(run_plan->plan, make_room(path, folder, "plan.json", is_new_run), err);
    return status;
}

/* plan.json may be of steps that a crash has undone, and so of no line in the log. */
static void keep_earlier_plan(const bt_run_folder *folder, const json_t *last)
{
    char from[PATH_MAX], to[PATH_MAX], name[32];
    baton_plan *plan;
    if (baton_plan_load(&plan, bt_path_join(from, folder->path, "plan.json"), NULL) != BATON_OK)
        return;
    json_t *saved = fingerprint(plan);
    bt_format(name, sizeof name, "plan-%d.json", number_of(last));
    if (json_equal(saved, json_object_get(last, "fingerprint")))
        baton_plan_save(plan, bt_path_join(to, folder->path, name), NULL);
    json_decref(saved);
    baton_plan_free(plan);
}

static baton_status add_line(bt_run_folder *folder, const baton_plan *plan,
                             const bt_plan_entry *entry, baton_error *err)
{
    bt_buffer line = {0};
    json_t *root = json_pack("{s:I, s:i, s:o, s:i, s:i, s:f}", "step", (json_int_t)entry->step,
                             "plan", entry->number, "fingerprint", fingerprint(plan), "stages",
                             plan->stage_count, "ranks", bt_plan_used_devices(plan),
                             "predicted_step_seconds", baton_plan_step_seconds(plan));
    if (entry->cause) {
        bt_json_put(&root, "cause", bt_json_text(entry->cause));
        bt_json_put(&root, "earlier_step_seconds", bt_json_real(entry->earlier_step_seconds));
        bt_json_put(&root, "move_seconds", bt_json_real(entry->move_seconds));
        bt_json_put(&root, "moved_bytes", bt_json_real(entry->moved_bytes));
    }
    if (entry->number == 1) {
        bt_json_put(&root, "format", json_string("baton-plans"));
        bt_json_put(&root, "version", json_integer(1));
    }
    bt_json_print(&line, root, 0);
    baton_status status = !root || line.failed
                              ? bt_fail_memory(err)
                              : bt_run_folder_log(folder, BT_LOG_PLANS, line.data, err);
    json_decref(root);
    bt_buffer_free(&line);
    return status;
}

baton_status bt_plan_log_add(bt_run_folder *folder, const bt_run_plan *run_plan,
                             const bt_plan_entry *entry, bool is_new_run, baton_error *err)
{
    json_t *last = last_entry(folder);
    bool is_new = number_of(last) != entry->number;
    if (is_new && last)
        keep_earlier_plan(folder, last);
    json_decref(last);
    baton_status status = save_files(run_plan, folder->path, is_new_run, err);
    return status == BATON_OK && is_new ? add_line(folder, run_plan->plan, entry, err) : status;
}

baton_status bt_plan_log_correct(const bt_run_folder *folder, const baton_plan *plan,
                                 baton_error *err)
{
    char path[PATH_MAX];
    return baton_plan_save(plan, bt_path_join(path, folder->path, corrected_name), err);
}
