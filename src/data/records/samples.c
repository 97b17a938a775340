#include "data/records/samples.h"

#include <inttypes.h>

#include "base/common.h"
#include "data/records/encode.h"
#include "data/sequences.h"

/* Read before their pages are released: resident memory against system calls. A round figure. */
enum { RESIDENT_TOKENS = 1 << 20 };

typedef struct {
    bt_language language;
    const int32_t *tokens;
    int64_t token_count;
    int64_t *starts; /* of the samples; NULL while they are only counted */
    int64_t sample_count, record_count, target_count;
    int64_t cut, first_cut, left_out, undesirable;
    int longest;
} records;

static int read_sample(const void *state, int64_t index, bt_samples *samples)
{
    const records *from = state;
    const int32_t *tokens = from->tokens + from->starts[index];
    /* Nothing counts past the longest sample, and a shortened model has no room there. */
    int64_t most = BT_MIN(from->token_count - from->starts[index] - 1, from->longest);
    bt_sequence sequence = bt_sequence_begin(&from->language, samples);
    int length = 0;
    for (; length < most && !(tokens[length + 1] & BT_TOKEN_OPENS); length++) {
        int32_t next = tokens[length + 1];
        sequence.ids[length] = tokens[length] & BT_TOKEN_ID_BITS;
        sequence.targets[length] = next & BT_TOKEN_UNCOUNTED ? BT_IGNORED : next;
    }
    return bt_sequence_end(&from->language, sequence, length);
}

/* The part of a sequence that one sample holds. */
typedef struct {
    int64_t start;
    int length; /* in positions, up to the last target */
    int targets;
} window;

static window window_at(const records *list, int64_t start, int64_t end)
{
    window part = {.start = start};
    for (int64_t at = 1; at <= list->language.length && start + at < end; at++)
        if (!(list->tokens[start + at] & BT_TOKEN_UNCOUNTED)) {
            part.length = (int)at;
            part.targets++;
        }
    return part;
}

static void list_sample(records *list, window part)
{
    if (list->starts)
        list->starts[list->sample_count] = part.start;
    list->sample_count++;
    list->target_count += part.targets;
    list->longest = BT_MAX(list->longest, part.length);
}

static int64_t end_of_sequence(const records *list, int64_t start)
{
    int64_t end = start + 1;
    while (end < list->token_count && !(list->tokens[end] & BT_TOKEN_OPENS))
        end++;
    return end;
}

static bool loses_targets(const records *list, int64_t start, int64_t end)
{
    for (int64_t at = start + list->language.length + 1; at < end; at++)
        if (!(list->tokens[at] & BT_TOKEN_UNCOUNTED))
            return true;
    return false;
}

/* A long text goes on in further samples. A reply makes no sense without what came before it.
 * Returns where the next record starts. */
static int64_t list_record(records *list, int64_t start, int sides)
{
    int32_t first = list->tokens[start];
    window parts[2];
    bool is_cut = false, has_targets = true;
    int64_t end = start;
    for (int i = 0; i < sides; i++) {
        int64_t from = end;
        end = end_of_sequence(list, from);
        parts[i] = window_at(list, from, end);
        is_cut |= first & BT_TOKEN_UNCOUNTED && loses_targets(list, from, end);
        has_targets &= parts[i].targets > 0;
    }
    list->record_count++;
    if (first & BT_TOKEN_UNDESIRABLE) {
        list->undesirable++;
        return end;
    }
    if (is_cut && list->cut++ == 0)
        list->first_cut = list->record_count;
    list->left_out += !has_targets;
    for (int i = 0; i < sides && has_targets; i++)
        list_sample(list, parts[i]);
    while (!(first & BT_TOKEN_UNCOUNTED) && (start += list->language.length) < end - 1)
        list_sample(list, window_at(list, start, end));
    return end;
}

static records list_samples(const bt_loader *loader, const bt_mapping *content, int64_t *starts)
{
    records list = {.language = loader->language,
                    .tokens = (const int32_t *)content->data,
                    .token_count = (int64_t)(content->size / sizeof(int32_t)),
                    .starts = starts};
    for (int64_t at = 0, released = 0; at < list.token_count;) {
        at = list_record(&list, at, loader->options.pairs ? 2 : 1);
        if (at == list.token_count || at - released >= RESIDENT_TOKENS) {
            bt_release_pages(list.tokens + released, (size_t)(at - released) * sizeof(int32_t));
            released = at;
        }
    }
    return list;
}

/* Starts a sentence of the warning about `count` of the records. */
static bt_buffer *warn_of(bt_loader *loader, int64_t count, const records *list)
{
    bt_buffer *warning = bt_warn(loader);
    bt_buffer_printf(warning, "%" PRId64 " of %" PRId64 " records ", count, list->record_count);
    return warning;
}

static void describe(bt_loader *loader, const records *list, const bt_tokenized *encoded)
{
    const bt_tally *tally = &encoded->tally;
    bool pairs = loader->options.pairs;
    loader->longest = list->longest;
    loader->truncated = list->cut;
    bt_buffer_printf(&loader->summary, "%" PRId64 " %s of up to %d %s, with %" PRId64 " targets",
                     list->sample_count / (pairs ? 2 : 1), pairs ? "pairs" : "sequences",
                     list->longest, encoded->noun, list->target_count);
    if (list->cut)
        bt_buffer_printf(warn_of(loader, list->cut, list),
                         "are truncated to `sequence_length` %d (the first is record %" PRId64 ")",
                         list->language.length, list->first_cut);
    if (list->left_out)
        bt_buffer_printf(bt_warn(loader), "%" PRId64 " records have no target and are left out",
                         list->left_out);
    if (list->undesirable)
        bt_buffer_printf(
            warn_of(loader, list->undesirable, list),
            "have the \"label\" false, which marks a bad completion, and are left out");
    if (tally->labelled)
        bt_buffer_printf(warn_of(loader, tally->labelled, list),
                         "have a \"label\" that is not used: the loss is not of a class");
    if (tally->unknown_roles)
        bt_buffer_printf(
            warn_of(loader, tally->unknown_roles, list),
            "have a \"role\" other than system, user, assistant or tool, whose turns do not count");
    if (tally->unused_texts)
        bt_buffer_printf(warn_of(loader, tally->unused_texts, list),
                         "are read as conversations, and their \"text\" is not used; `column_map` "
                         "text=text takes that instead");
}

static baton_status refuse_empty(const bt_loader *loader, const records *list, baton_error *err)
{
    const char *path = loader->options.path;
    if (list->cut)
        return bt_fail_input(
            err, "%s: no prompt leaves room for its completion within `sequence_length` %d", path,
            list->language.length);
    if (list->undesirable)
        return bt_fail_input(err, "%s: holds no samples but those whose \"label\" is false", path);
    return bt_fail_input(err, "%s: holds no samples%s", path,
                         list->left_out ? ": no record has a reply, or other tokens that count"
                                        : "");
}

baton_status bt_open_records(bt_loader *loader, const char *container, bt_row_reader *read,
                             baton_error *err)
{
    bt_tokenized encoded;
    loader->has_records = true;
    baton_status status = bt_encode_records(&encoded, loader, container, read, err);
    if (status != BATON_OK)
        return status;
    records list = list_samples(loader, &encoded.tokens, NULL);
    if (list.sample_count == 0)
        return refuse_empty(loader, &list, err);
    int64_t *starts = BT_NEW(&loader->arena, int64_t, list.sample_count);
    if (!starts)
        return bt_fail_memory(err);
    list = list_samples(loader, &encoded.tokens, starts);
    describe(loader, &list, &encoded);
    return bt_add_part(loader,
                       (bt_part){.count = list.sample_count, .read = read_sample, .state = &list},
                       sizeof list, err);
}
