/* Reads a command line, and the config file that it names, into a command's argument struct. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "base/names.h"
#include "base/text.h"
#include "base/units.h"
#include "cli.h"
#include "config_file.h"

typedef struct {
    const cli_flag *flag;
    void *field;
    const char *text;   /* the value in force, as it was written; NULL if none was given */
    bool is_overridden; /* by the command line */
    int line;           /* in the config file */
} slot;

/* Of the last command line that was parsed. Arguments point into the arena until the process ends.
 */
static slot slots[CLI_MAX_FLAGS + 1];
static bt_arena config_arena;

static baton_status read_switch(bool *out, const char *text, baton_error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (int i = 0; i < BT_COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return BATON_OK;
        }
    return bt_fail_input(err, "takes no value but true or false, not '%s'", text);
}

static baton_status read_int(int *out, const char *text, int min, baton_error *err)
{
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < min || value > INT_MAX)
        return bt_fail_input(err, "'%s' is not a whole number from %d to %d", text, min, INT_MAX);
    *out = (int)value;
    return BATON_OK;
}

static baton_status read_seed(uint64_t *out, const char *text, baton_error *err)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    if (end == text || *end || errno || strchr(text, '-'))
        return bt_fail_input(err, "'%s' is not a whole number of 0 or more", text);
    return BATON_OK;
}

static baton_status read_number(double *out, const char *text, baton_error *err)
{
    char *end;
    *out = bt_strtod(text, &end);
    if (end == text || *end || !isfinite(*out) || *out < 0)
        return bt_fail_input(err, "'%s' is not a number of 0 or more", text);
    return BATON_OK;
}

static baton_status read_positive(double *out, const char *text, bt_quantity quantity,
                                  baton_error *err)
{
    baton_status status = bt_parse_quantity(out, text, quantity, err);
    if (status == BATON_OK && *out == 0)
        return bt_fail_input(err, "must be above 0");
    return status;
}

static baton_status add_word(cli_words *list, const char *text, baton_error *err)
{
    if (list->count == CLI_MAX_WORDS)
        return bt_fail_input(err, "at most %d can be given", CLI_MAX_WORDS);
    list->words[list->count++] = text;
    return BATON_OK;
}

static baton_status read_value(void *field, cli_kind kind, const char *text, baton_error *err)
{
    switch (kind) {
    case CLI_SWITCH:
        return read_switch(field, text, err);
    case CLI_COUNT:
        return read_int(field, text, 1, err);
    case CLI_INDEX:
        return read_int(field, text, 0, err);
    case CLI_SEED:
        return read_seed(field, text, err);
    case CLI_NUMBER:
        return read_number(field, text, err);
    case CLI_AMOUNT:
        return read_positive(field, text, BT_AMOUNT, err);
    case CLI_BYTES:
        return read_positive(field, text, BT_BYTES, err);
    case CLI_RATE:
        return read_positive(field, text, BT_RATE, err);
    case CLI_SECONDS:
        return bt_parse_quantity(field, text, BT_SECONDS, err);
    case CLI_WORDS:
    case CLI_OTHERS:
    case CLI_REST:
        return add_word(field, text, err);
    case CLI_TEXT:
    case CLI_CONFIG:
        *(const char **)field = text;
        break;
    }
    return BATON_OK;
}

static baton_status find_flag(slot **out, const char *name, baton_error *err)
{
    bt_hint hint = {.typed = name};
    for (*out = slots; (*out)->flag; ++*out) {
        const cli_flag *flag = (*out)->flag;
        if (strcmp(flag->name, name) == 0 || (flag->alias && strcmp(flag->alias, name) == 0))
            return BATON_OK;
        bt_hint_offer(&hint, flag->name);
    }
    return bt_fail_input(err, "unknown flag '%s'%s", name, hint.text);
}

static baton_status find_positional(slot **out, const char *word, baton_error *err)
{
    for (*out = slots; (*out)->flag; ++*out)
        if (cli_is_positional((*out)->flag) && (!(*out)->text || (*out)->flag->kind == CLI_WORDS))
            return BATON_OK;
    return bt_fail_input(err, "unexpected argument '%s'", word);
}

static slot *find_kind(cli_kind kind)
{
    for (slot *at = slots; at->flag; at++)
        if (at->flag->kind == kind)
            return at;
    return NULL;
}

static baton_status pass_on(slot *to, const char *word, baton_error *err)
{
    to->text = word;
    return add_word(to->field, word, err);
}

/* Reads the argument at `*next`, with its value, and moves past them. */
static baton_status read_argument(int argc, char **argv, int *next, baton_error *err)
{
    const char *word = argv[(*next)++], *value = word;
    baton_status status = BATON_OK;
    slot *found, *rest = find_kind(CLI_REST), *others = find_kind(CLI_OTHERS);
    if (rest && strcmp(word, "--") == 0) {
        while (status == BATON_OK && *next < argc)
            status = pass_on(rest, argv[(*next)++], err);
        return status;
    }
    if (word[0] == '-' && word[1]) {
        char name[100];
        int length = (int)strcspn(word, "=");
        bt_format(name, sizeof name, "%.*s", length, word);
        value = word[length] ? word + length + 1 : NULL;
        status = find_flag(&found, name, err);
    } else {
        status = find_positional(&found, word, err);
    }
    if (others && (status != BATON_OK || cli_is_positional(found->flag)))
        return pass_on(others, word, err);
    if (status != BATON_OK)
        return status;

    if (!value && found->flag->kind != CLI_SWITCH) {
        if (*next == argc || bt_starts_with(argv[*next], "--"))
            return bt_fail_input(err, "%s needs a value", word);
        value = argv[(*next)++];
    }
    if (found->text && found->flag->kind == CLI_CONFIG)
        return bt_fail_input(err, "%s can be given only once", found->flag->name);
    found->text = value ? value : "true";
    found->is_overridden = true;
    slot *other;
    for (const char *const *name = found->flag->overrides; name && *name; name++)
        if (find_flag(&other, *name, NULL) == BATON_OK)
            other->is_overridden = true;
    status = read_value(found->field, found->flag->kind, found->text, err);
    if (status != BATON_OK)
        bt_error_prefix(err, "%s", found->flag->name);
    return status;
}

/* A key is a flag with or without its dashes, or the C API's name for the option, in any case. */
static baton_status find_key(slot **out, const char *key, baton_error *err)
{
    char option[100], name[sizeof option + 2];
    bt_format(option, sizeof option, "%s", key + strspn(key, "-"));
    for (char *c = option; *c; c++)
        *c = (char)(*c == '-' || *c == ' ' ? '_' : tolower((unsigned char)*c));
    cli_name_option(name, sizeof name, option);
    return find_flag(out, name, err);
}

static baton_status apply_setting(const cli_setting *setting, baton_error *err)
{
    slot *found;
    baton_status status = find_key(&found, setting->key, err);
    if (status != BATON_OK)
        return status;
    if (found->flag->kind == CLI_CONFIG)
        return bt_fail_input(err, "a config file cannot name another");
    if (found->line)
        return bt_fail_input(err, "%s: is also set on line %d", setting->key, found->line);
    found->line = setting->line;
    /* Blank is the default for other flags, but could mean either for a switch. */
    if (!setting->value && found->flag->kind == CLI_SWITCH)
        return bt_fail_input(err, "%s: needs true or false", setting->key);
    if (found->is_overridden || !setting->value)
        return BATON_OK;
    found->text = setting->value;
    status = read_value(found->field, found->flag->kind, found->text, err);
    if (status != BATON_OK)
        bt_error_prefix(err, "%s", setting->key);
    return status;
}

static baton_status apply_config(const char *path, baton_error *err)
{
    cli_settings settings = {0};
    baton_status status = cli_config_read(&settings, path, &config_arena, err);
    for (int i = 0; status == BATON_OK && i < settings.count; i++) {
        status = apply_setting(&settings.items[i], err);
        if (status != BATON_OK)
            bt_error_prefix(err, "%s:%d", path, settings.items[i].line);
    }
    return status;
}

baton_status cli_parse(const cli_command *command, void *arguments, int argc, char **argv,
                       baton_error *err)
{
    int count = 0;
    for (const cli_group *group = command->groups; group->flags; group++)
        for (const cli_flag *flag = group->flags; flag->name && count < CLI_MAX_FLAGS; flag++)
            slots[count++] =
                (slot){.flag = flag, .field = (char *)arguments + group->offset + flag->offset};
    slots[count] = (slot){0};

    baton_status status = BATON_OK;
    for (int next = 0; status == BATON_OK && next < argc;)
        status = read_argument(argc, argv, &next, err);
    for (int i = 0; status == BATON_OK && i < count; i++)
        if (slots[i].flag->kind == CLI_CONFIG && slots[i].text)
            status = apply_config(slots[i].text, err);
    if (status != BATON_OK)
        return status;
    for (int i = 0; i < count; i++)
        if (slots[i].flag->required && !slots[i].text)
            return bt_fail_input(err, "%s is required; see 'baton %s --help'", slots[i].flag->name,
                                 command->name);
    return BATON_OK;
}

int cli_list_flags(cli_given_flag out[CLI_MAX_FLAGS])
{
    int count = 0;
    for (const slot *at = slots; at->flag; at++)
        if (at->text)
            out[count++] = (cli_given_flag){at->flag, at->text, at->field};
    return count;
}

baton_status cli_save_flags(const char *path, baton_error *err)
{
    cli_given_flag given[CLI_MAX_FLAGS];
    cli_setting items[CLI_MAX_FLAGS];
    cli_settings settings = {.items = items};
    for (int i = 0, count = cli_list_flags(given); i < count; i++)
        if (!given[i].flag->is_unsaved)
            items[settings.count++] =
                (cli_setting){.key = given[i].flag->name + strlen("--"), .value = given[i].text};
    return cli_config_write(path, &settings, err);
}
