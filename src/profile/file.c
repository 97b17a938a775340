/* Loading a profile in either format, and saving it. */
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"
#include "profile/internal.h"

static baton_status parse_json(baton_profile **out, const char *text, const char *path,
                               int profile_batch, baton_error *err)
{
    json_t *root;
    baton_status status = bt_json_parse(&root, text, strlen(text), path, err);
    if (status != BATON_OK)
        return status;
    bt_json_reader reader = {.file = path, .err = err};
    status = bt_profile_from_json(out, bt_json_root(&reader, root), profile_batch);
    json_decref(root);
    return status;
}

static baton_status parse_text(baton_profile **out, char *text, const char *path, int profile_batch,
                               baton_error *err)
{
    baton_status status = bt_profile_create(out, path, err);
    if (status == BATON_OK)
        status = bt_profile_parse_pipedream(*out, text, profile_batch, err);
    return status == BATON_OK ? bt_profile_finish(*out, err) : status;
}

static bool takes_time(const baton_profile *profile)
{
    for (int i = 0; i < profile->node_count; i++)
        if (bt_cost_seconds(bt_profile_cost(profile, i, profile->batch_sizes[0])) > 0)
            return true;
    return false;
}

/* That is legal, but more often the mark of a file that was cut short or lacks its "inputs". */
static void note_unconnected(baton_profile *profile)
{
    int count = 0, first = 0;
    for (int i = profile->node_count - 1; profile->node_count > 1 && i >= 0; i--) {
        const bt_profile_node *node = &profile->nodes[i];
        if (!node->is_input && node->input_count + node->reader_count == 0) {
            first = i;
            count++;
        }
    }
    if (count)
        bt_profile_note(profile,
                        "No edge touches %d of the profile's nodes, such as '%.200s', so they are "
                        "planned as independent of the rest.",
                        count, profile->nodes[first].name);
}

baton_status baton_profile_load(baton_profile **out, const char *path, int profile_batch,
                                baton_error *err)
{
    char *text;
    *out = NULL;
    baton_status status = bt_text_read(&text, path, BT_PROFILE_MAX_FILE_BYTES, err);
    if (status != BATON_OK)
        return status;
    char first = text[strspn(text, " \t\n")];
    status = first == '{' || first == '[' ? parse_json(out, text, path, profile_batch, err)
                                          : parse_text(out, text, path, profile_batch, err);
    free(text);
    if (status == BATON_OK && !takes_time(*out))
        status =
            bt_fail_input(err, "%s: no node takes any time, so there is nothing to plan", path);
    if (status != BATON_OK) {
        baton_profile_free(*out);
        *out = NULL;
        return status;
    }
    note_unconnected(*out);
    return BATON_OK;
}

baton_status baton_profile_save(const baton_profile *profile, const char *path, baton_error *err)
{
    json_t *root = bt_profile_to_json(profile);
    baton_status status = root ? bt_json_save(path, root, 2, err) : bt_fail_memory(err);
    json_decref(root);
    return status;
}
