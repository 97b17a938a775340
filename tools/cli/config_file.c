#include "config_file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/common.h"
#include "base/file.h"
#include "base/text.h"

enum { LARGEST_CONFIG = 1 << 20 };

static const char heading[] = "# The flags of a run, for `baton train --config`.\n";
static const char expected_form[] = "write each flag on a line of its own, as in 'lr: 0.001'";

typedef struct {
    const char *path, *text;
    yaml_parser_t parser;
    yaml_event_t event;
    bt_arena *arena;
    baton_error *err;
} config_reader;

static int line_of(const config_reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

static baton_status refuse(const config_reader *reader, const char *cause)
{
    return bt_fail_input(reader->err, "%s:%d: %s", reader->path, line_of(reader), cause);
}

static baton_status advance(config_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return BATON_OK;
    if (parser->error == YAML_MEMORY_ERROR)
        return bt_fail_memory(reader->err);
    if (parser->error == YAML_READER_ERROR) {
        int line = 1;
        for (size_t i = 0; i < parser->problem_offset && reader->text[i]; i++)
            line += reader->text[i] == '\n';
        return bt_fail_input(reader->err, "%s:%d: %s; save the file as UTF-8 text", reader->path,
                             line, parser->problem);
    }
    /* The scanner finds a missing colon or quote only on a later line. */
    bool began_earlier = parser->error == YAML_SCANNER_ERROR && parser->context;
    return bt_fail_input(reader->err, "%s:%zu: is not YAML: %s; %s", reader->path,
                         (began_earlier ? parser->context_mark : parser->problem_mark).line + 1,
                         parser->problem, expected_form);
}

static bool means_null(const char *text)
{
    return !text[0] || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

static const char *scalar_of(const config_reader *reader)
{
    return (const char *)reader->event.data.scalar.value;
}

static bool is_plain(const config_reader *reader)
{
    return reader->event.type == YAML_SCALAR_EVENT &&
           reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static bool is_null(const config_reader *reader)
{
    return is_plain(reader) && means_null(scalar_of(reader));
}

/* Refuses what YAML would take, but hardly as its writer meant. */
static baton_status check_scalar(const config_reader *reader)
{
    static const char *const pasted[] = {"\u201c", "\u2018", "\u201e", "\u00a0"};
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return refuse(reader, "aliases are not read; put a value that begins with * in quotes");
    if (event->type != YAML_SCALAR_EVENT)
        return refuse(reader, "flags do not nest: each takes one value, or a list of values");
    const char *text = scalar_of(reader);
    if (strlen(text) != event->data.scalar.length)
        return refuse(reader, "the value has a zero byte");
    if (is_plain(reader) && event->end_mark.line != event->start_mark.line)
        return refuse(reader, "the value runs on into the next line, which is indented");
    for (int i = 0; is_plain(reader) && i < BT_COUNT(pasted); i++)
        if (bt_starts_with(text, pasted[i]) || bt_ends_with(text, pasted[i]))
            return refuse(reader, "has a curly quote or a no-break space; type a plain one");
    return BATON_OK;
}

static baton_status append_item(bt_buffer *value, const config_reader *reader)
{
    baton_status status = check_scalar(reader);
    if (status != BATON_OK || is_null(reader))
        return status;
    const char *text = scalar_of(reader), *home = getenv("HOME");
    bool is_at_home = home && bt_starts_with(text, "~/");
    bt_buffer_printf(value, "%s%s%s", value->data ? "," : "", is_at_home ? home : "",
                     text + is_at_home);
    return BATON_OK;
}

static baton_status read_setting(cli_setting *out, config_reader *reader)
{
    bt_buffer value = {0};
    baton_status status = check_scalar(reader);
    if (status != BATON_OK)
        return status;
    *out = (cli_setting){bt_arena_strdup(reader->arena, scalar_of(reader)), NULL, line_of(reader)};
    status = advance(reader);
    if (status == BATON_OK && reader->event.type != YAML_SEQUENCE_START_EVENT)
        status = append_item(&value, reader);
    else
        while (status == BATON_OK && (status = advance(reader)) == BATON_OK &&
               reader->event.type != YAML_SEQUENCE_END_EVENT)
            status = append_item(&value, reader);
    if (value.data)
        out->value = bt_arena_strdup(reader->arena, value.data);
    if (status == BATON_OK && (value.failed || reader->arena->failed))
        status = bt_fail_memory(reader->err);
    bt_buffer_free(&value);
    return status;
}

static baton_status read_document(cli_settings *out, config_reader *reader)
{
    baton_status status = advance(reader);
    if (status != BATON_OK || is_null(reader))
        return status;
    if (reader->event.type != YAML_MAPPING_START_EVENT)
        return refuse(reader, expected_form);
    if (out->count)
        return refuse(reader, "a second document begins; a file holds one run");
    while (status == BATON_OK && (status = advance(reader)) == BATON_OK &&
           reader->event.type != YAML_MAPPING_END_EVENT) {
        cli_setting *setting = BT_PUSH(reader->arena, out->items, out->count);
        status = setting ? read_setting(setting, reader) : bt_fail_memory(reader->err);
    }
    return status;
}

static char copy_path[PATH_MAX];

void cli_config_use_copy(const char *path)
{
    bt_format(copy_path, sizeof copy_path, "%s", path);
}

bool cli_config_has_copy(void)
{
    return copy_path[0];
}

baton_status cli_config_read(cli_settings *out, const char *path, bt_arena *arena, baton_error *err)
{
    char *text;
    path = cli_config_has_copy() ? copy_path : path;
    baton_status status = bt_text_read(&text, path, LARGEST_CONFIG, err);
    if (status != BATON_OK)
        return status;
    config_reader reader = {.path = path, .text = text, .arena = arena, .err = err};
    if (yaml_parser_initialize(&reader.parser))
        yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    else
        status = bt_fail_memory(err);
    while (status == BATON_OK && (status = advance(&reader)) == BATON_OK &&
           reader.event.type != YAML_STREAM_END_EVENT)
        if (reader.event.type == YAML_DOCUMENT_START_EVENT)
            status = read_document(out, &reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    free(text);
    return status;
}

static int append_output(void *context, unsigned char *bytes, size_t size)
{
    bt_buffer_append(context, (const char *)bytes, size);
    return 1;
}

static int add_scalar(yaml_document_t *document, const char *text)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    means_null(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                     : YAML_ANY_SCALAR_STYLE);
}

static bool print_settings(bt_buffer *out, const cli_settings *settings)
{
    yaml_document_t document;
    yaml_emitter_t emitter;
    if (!yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1))
        return false;
    int root = yaml_document_add_mapping(&document, NULL, YAML_BLOCK_MAPPING_STYLE);
    bool ok = root;
    for (int i = 0; ok && i < settings->count; i++) {
        int key = add_scalar(&document, settings->items[i].key);
        int value = add_scalar(&document, settings->items[i].value);
        ok = key && value && yaml_document_append_mapping_pair(&document, root, key, value);
    }
    if (!ok || !yaml_emitter_initialize(&emitter)) {
        yaml_document_delete(&document);
        return false;
    }
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    ok = yaml_emitter_dump(&emitter, &document); /* which frees the document */
    yaml_emitter_delete(&emitter);
    return ok;
}

static baton_status set_aside_foreign(const char *path, baton_error *err)
{
    char *text, aside[PATH_MAX];
    bool is_own = false;
    if (bt_text_read(&text, path, LARGEST_CONFIG, NULL) == BATON_OK) {
        is_own = bt_starts_with(text, heading);
        free(text);
    }
    if (is_own || !bt_path_exists(path))
        return BATON_OK;
    bt_format(aside, sizeof aside, "%s.orig", path);
    return bt_path_exists(aside)
               ? bt_fail_input(err, "%s: is not a run's own, and %s is taken", path, aside)
               : bt_rename(path, aside, err);
}

baton_status cli_config_write(const char *path, const cli_settings *settings, baton_error *err)
{
    bt_buffer text = {0};
    bt_buffer_puts(&text, heading);
    baton_status status = !print_settings(&text, settings)
                              ? bt_fail_input(err, "%s: a flag's value is not UTF-8", path)
                          : text.failed ? bt_fail_memory(err)
                                        : set_aside_foreign(path, err);
    if (status == BATON_OK)
        status = bt_file_write(path, text.data, text.length, err);
    bt_buffer_free(&text);
    return status;
}
