#include "launch/hostfile.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/common.h"
#include "base/names.h"
#include "base/text.h"

enum { LARGEST_FILE = 1 << 20, MOST_SLOTS = 1 << 16, MOST_HOSTS = 1 << 12 };

#define BLANKS " \t\v\f"

typedef enum { SLOTS, MAX_SLOTS, FOR_MPIRUN } key_kind;

static const struct {
    const char *name;
    key_kind kind;
} keys[] = {
    {"slots", SLOTS},         {"cpu", SLOTS},           {"count", SLOTS},
    {"max_slots", MAX_SLOTS}, {"max-slots", MAX_SLOTS}, {"port", FOR_MPIRUN},
    {"username", FOR_MPIRUN}, {"user", FOR_MPIRUN},     {"ifhn", FOR_MPIRUN},
    {"binding", FOR_MPIRUN},
};

static baton_status read_slots(int *out, const char *text, baton_error *err)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < 1 || value > MOST_SLOTS)
        return bt_fail_input(err, "'%s' is not a number of slots from 1 to %d", text, MOST_SLOTS);
    *out = (int)value;
    return BATON_OK;
}

/* mpirun puts these words into a shell's command line, and after ssh's flags. */
static bool is_plain(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-:@,", *c))
            return false;
    return *word && *word != '-';
}

static baton_status read_name(cli_host_line *host, char *word, baton_error *err)
{
    /* An IPv6 address has several colons. */
    char *colon = strchr(word, ':');
    if (colon && colon == strrchr(word, ':')) {
        *colon = '\0';
        baton_status status = read_slots(&host->slots, colon + 1, err);
        if (status != BATON_OK)
            return status;
    }
    if (!is_plain(word) || strchr(word, ',') || strlen(word) >= sizeof host->name)
        return bt_fail_input(err, "'%s' is not the name of a host", word);
    bt_format(host->name, sizeof host->name, "%s",
              strcasecmp(word, "localhost") == 0 ? "localhost" : word);
    return BATON_OK;
}

static baton_status read_option(cli_host_line *host, const char *key, const char *value,
                                baton_error *err)
{
    bt_hint hint = {.typed = key};
    for (int i = 0; i < BT_COUNT(keys); i++) {
        bt_hint_offer(&hint, keys[i].name);
        if (strcasecmp(key, keys[i].name) != 0)
            continue;
        if (keys[i].kind != FOR_MPIRUN)
            return read_slots(keys[i].kind == SLOTS ? &host->slots : &host->max_slots, value, err);
        size_t used = strlen(host->options), room = sizeof host->options - used;
        if (!is_plain(value) ||
            bt_format(host->options + used, room, " %s=%s", keys[i].name, value) >= room)
            return bt_fail_input(err, "'%s' is not a value for %s", value, keys[i].name);
        return BATON_OK;
    }
    return bt_fail_input(err, "unknown key '%s'%s", key, hint.text);
}

/* Cuts the next word out of `*cursor`; it is empty at the end. */
static char *next_word(char **cursor)
{
    char *word = *cursor + strspn(*cursor, BLANKS);
    *cursor = word + strcspn(word, BLANKS);
    if (**cursor)
        *(*cursor)++ = '\0';
    return word;
}

static baton_status read_line(cli_host_line *host, char *line, baton_error *err)
{
    baton_status status = read_name(host, next_word(&line), err);
    while (status == BATON_OK && *line) {
        char *key = strsep(&line, "=");
        if (!line)
            return bt_fail_input(err,
                                 "'%s' is not KEY=VALUE; a line has one host, as in node1 slots=2",
                                 bt_trim(key));
        status = read_option(host, bt_trim(key), next_word(&line), err);
    }
    if (!host->slots)
        host->slots = host->max_slots;
    if (status == BATON_OK && host->max_slots && host->slots > host->max_slots)
        return bt_fail_input(err, "slots is above max_slots");
    return status;
}

/* The lines of one host add up, as schedulers write a line for each slot. */
static baton_status add_host(cli_hostfile *hostfile, const cli_host_line *host, baton_error *err)
{
    for (int i = 0; i < hostfile->count; i++) {
        cli_host_line *known = &hostfile->hosts[i];
        if (strcasecmp(known->name, host->name) != 0)
            continue;
        known->slots = BT_MAX(known->slots, 1) + BT_MAX(host->slots, 1);
        known->max_slots = 0;
        return known->slots <= MOST_SLOTS
                   ? BATON_OK
                   : bt_fail_input(err, "%s has more than %d slots", host->name, MOST_SLOTS);
    }
    if (hostfile->count == MOST_HOSTS)
        return bt_fail_input(err, "there are more than %d hosts", MOST_HOSTS);
    cli_host_line *added = BT_PUSH(&hostfile->arena, hostfile->hosts, hostfile->count);
    if (!added)
        return bt_fail_memory(err);
    *added = *host;
    return BATON_OK;
}

baton_status cli_hostfile_read(cli_hostfile *out, const char *path, baton_error *err)
{
    char *text = NULL;
    *out = (cli_hostfile){0};
    baton_status status = bt_text_read(&text, path, LARGEST_FILE, err);
    char *cursor = text, *line;
    for (int number = 1; status == BATON_OK && (line = bt_next_line(&cursor)); number++) {
        cli_host_line host = {0};
        line[strcspn(line, "#")] = '\0';
        line = bt_trim(line);
        if (!*line)
            continue;
        status = read_line(&host, line, err);
        if (status == BATON_OK)
            status = add_host(out, &host, err);
        if (status != BATON_OK)
            bt_error_prefix(err, "%s:%d", path, number);
    }
    free(text);
    if (status == BATON_OK && !out->count)
        return bt_fail_input(err, "%s: lists no host", path);
    return status;
}

void cli_hostfile_free(cli_hostfile *hostfile)
{
    bt_arena_free(&hostfile->arena);
    *hostfile = (cli_hostfile){0};
}
