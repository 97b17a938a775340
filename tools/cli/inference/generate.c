/* baton generate */
#include "baton/generate.h"

#include <stdlib.h>

#include "base/common.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/tokenizer/tokenizer.h"
#include "inference/conversation.h"
#include "model/files/listing.h"
#include "models/model_flags.h"
#include "training/job.h"
#include "training/launcher.h"

enum { MAX_PROMPT_BYTES = 64 << 20 };
/* Defaults, in tokens. Memory grows with a conversation's length. */
enum { REPLY = 64, CHAT_REPLY = 512, CONVERSATION = 2048 };

typedef struct {
    cli_model_arguments model;
    baton_generate_options options;
    baton_team_options team;
    const char *tokenizer, *prompt, *prompt_file, *prompt_ids, *system, *end_tokens;
    bool chat, ignore_end, json;
} arguments;

#define FIELD(name) offsetof(arguments, name)

static const cli_flag prompt_flags[] = {
    {"--prompt", "TEXT", CLI_TEXT, FIELD(prompt), .help = "the text to continue"},
    {"--prompt-file", "FILE", CLI_TEXT, FIELD(prompt_file), .help = "or a file that holds it"},
    {"--prompt-ids", "A,B", CLI_TEXT, FIELD(prompt_ids),
     .help = "or its token ids; the reply is then printed as ids too"},
    {"--chat", NULL, CLI_SWITCH, FIELD(chat),
     .help = "put the prompt in the model's chat template; with no prompt, reply to each line of "
             "input"},
    {"--system", "TEXT", CLI_TEXT, FIELD(system), .help = "the system prompt of --chat"},
    {"--tokenizer", "FILE", CLI_TEXT, FIELD(tokenizer),
     .help = "a tokenizer.json, its folder, or 'bytes' (default: the model's, or else bytes)"},
    {0},
};

static const cli_flag reply_flags[] = {
    {"--max-tokens", "N", CLI_COUNT, FIELD(options.max_tokens),
     .help = "the longest reply (default: 64, or 512 with --chat)", .alias = "--max-new-tokens"},
    {"--temperature", "X", CLI_NUMBER, FIELD(options.temperature),
     .help = "0 takes the likeliest token (default: 0, or 1 with --top-k or --top-p)"},
    {"--top-k", "N", CLI_INDEX, FIELD(options.top_k), .help = "draw among the N likeliest tokens"},
    {"--top-p", "X", CLI_NUMBER, FIELD(options.top_p),
     .help = "draw among the likeliest tokens that hold this much of the probability"},
    {"--seed", "N", CLI_SEED, FIELD(options.seed), .help = "for the draws (default: 0)"},
    {"--end-tokens", "A,B", CLI_TEXT, FIELD(end_tokens),
     .help = "ids that end the reply (default: the model's)"},
    {"--ignore-end", NULL, CLI_SWITCH, FIELD(ignore_end), .help = "no token ends the reply"},
    {"--show-special", NULL, CLI_SWITCH, FIELD(options.keep_special),
     .help = "print special tokens too"},
    {"--json", NULL, CLI_SWITCH, FIELD(json),
     .help = "print text, ids and speed as JSON, at the end"},
    {0},
};

static void set_defaults(void *raw)
{
    arguments *args = raw;
    baton_generate_options_init(&args->options, sizeof args->options);
    args->options.max_tokens = 0;
    baton_team_options_init(&args->team, sizeof args->team);
}

typedef struct {
    int32_t *ids;
    int count;
} id_list;

typedef struct {
    arguments *args;
    bt_arena arena;
    baton_model *model;
    baton_tokenizer *tokenizer;
    cli_conversation conversation;
    id_list prompt;
    int printed;
} job;

static baton_status parse_ids(id_list *out, const char *text, const char *flag, bt_arena *arena,
                              baton_error *err)
{
    static const char separators[] = ", []"; /* so that a JSON array will do */
    for (const char *at = text + strspn(text, separators); *at; at += strspn(at, separators)) {
        char *end;
        long long id = strtoll(at, &end, 10);
        if (end == at || id < 0 || id > INT32_MAX)
            return bt_fail_input(err, "%s: '%.40s' is not a token id", flag, at);
        int32_t *slot = BT_PUSH(arena, out->ids, out->count);
        if (!slot)
            return bt_fail_memory(err);
        *slot = (int32_t)id;
        at = end;
    }
    return BATON_OK;
}

static baton_status encode_prompt(job *work, const char *text, baton_error *err)
{
    int32_t *ids;
    size_t count;
    baton_status status =
        baton_tokenizer_encode(work->tokenizer, text, strlen(text), true, &ids, &count, err);
    if (status != BATON_OK) {
        bt_error_prefix(err, "the prompt");
        return status;
    }
    size_t opening = bt_tokenizer_opening(work->tokenizer).count;
    bool doubled =
        opening && bt_has_opening(work->tokenizer, (bt_token_span){ids + opening, count - opening});
    size_t first = doubled ? opening : 0;
    work->prompt = (id_list){bt_arena_copy(&work->arena, ids + first, count - first, sizeof *ids),
                             (int)BT_MIN(count - first, INT32_MAX)};
    baton_tokens_free(ids);
    return work->prompt.ids ? BATON_OK : bt_fail_memory(err);
}

static baton_status add_turn(job *work, const char *text, size_t most, baton_error *err)
{
    bt_token_span prompt = {0};
    baton_status status =
        cli_conversation_add(&work->conversation, "user", text, strlen(text), err);
    if (status == BATON_OK)
        status = cli_conversation_prompt(&prompt, &work->conversation, most, err);
    work->prompt = (id_list){(int32_t *)prompt.ids, (int)BT_MIN(prompt.count, INT32_MAX)};
    return status;
}

static baton_status take_prompt(job *work, const char *text, baton_error *err)
{
    return work->args->chat ? add_turn(work, text, SIZE_MAX, err) : encode_prompt(work, text, err);
}

static bool converses(const arguments *args)
{
    return args->chat && !args->prompt && !args->prompt_file;
}

static baton_status read_prompt(job *work, baton_error *err)
{
    const arguments *args = work->args;
    if (converses(args))
        return BATON_OK;
    if (args->prompt_ids)
        return parse_ids(&work->prompt, args->prompt_ids, "--prompt-ids", &work->arena, err);
    if (!args->prompt_file)
        return take_prompt(work, args->prompt ? args->prompt : "", err);
    char *text;
    baton_status status = bt_text_read(&text, args->prompt_file, MAX_PROMPT_BYTES, err);
    if (status == BATON_OK)
        status = take_prompt(work, text, err);
    free(text);
    return status;
}

static baton_status read_end_tokens(job *work, baton_error *err)
{
    static const int32_t none[1];
    arguments *args = work->args;
    id_list list = {0};
    if (args->chat) {
        args->options.end_tokens = work->conversation.end_tokens;
        args->options.end_token_count = work->conversation.end_count;
    }
    if (!args->end_tokens && !args->ignore_end)
        return BATON_OK;
    baton_status status =
        args->ignore_end ? BATON_OK
                         : parse_ids(&list, args->end_tokens, "--end-tokens", &work->arena, err);
    args->options.end_tokens = list.ids ? list.ids : none;
    args->options.end_token_count = list.count;
    return status;
}

/* Memory grows with the sequence length, so take just what the prompt and its reply can need. */
static baton_status fit_sequence_length(job *work, baton_error *err)
{
    cli_model_arguments *model = &work->args->model;
    if (model->options.sequence_length)
        return BATON_OK;
    int64_t needed = (int64_t)work->args->options.max_tokens +
                     (converses(work->args) ? CONVERSATION - CHAT_REPLY : work->prompt.count);
    model->options.sequence_length = (int)BT_MIN(needed, baton_model_position_limit(work->model));
    baton_model_free(work->model);
    return cli_model_load(&work->model, model, err);
}

static baton_status prepare(job *work, baton_error *err)
{
    arguments *args = work->args;
    if (!args->options.max_tokens)
        args->options.max_tokens = args->chat ? CHAT_REPLY : REPLY;
    if (args->options.keep_special && converses(args))
        return bt_fail_input(
            err, "--show-special needs a prompt with --chat, or it would change the conversation");
    if (args->chat ? args->prompt_ids : args->system)
        return bt_fail_input(err, args->chat ? "--chat takes text, not --prompt-ids"
                                             : "--system needs --chat");
    if (!!args->prompt + !!args->prompt_file + !!args->prompt_ids > 1)
        return bt_fail_input(err, "give only one of --prompt, --prompt-file and --prompt-ids");
    baton_status status = cli_model_load(&work->model, &args->model, err);
    if (status == BATON_OK)
        status = baton_model_tokenizer(&work->tokenizer, work->model, args->tokenizer, err);
    if (status == BATON_OK && args->chat)
        status = cli_conversation_open(&work->conversation, work->tokenizer, args->system, err);
    if (status == BATON_OK)
        status = read_prompt(work, err);
    if (status == BATON_OK)
        status = read_end_tokens(work, err);
    return status == BATON_OK ? fit_sequence_length(work, err) : status;
}

static bool print_token(void *context, int32_t token, const char *text, size_t length)
{
    job *work = context;
    if (work->args->prompt_ids)
        printf(work->printed++ ? ",%d" : "%d", token);
    else
        fwrite(text, 1, length, stdout);
    return fflush(stdout) == 0;
}

static baton_status report(const job *work, const baton_reply *reply, baton_error *err)
{
    static const char *const stops[] = {"end_token", "max_tokens", "sequence_length", "callback"};
    double prompt_rate = BT_MAX(work->prompt.count, 1) / reply->prompt_seconds;
    double reply_rate = (reply->token_count - 1) / reply->reply_seconds;
    bt_buffer out = {0};
    if (work->args->json) {
        json_t *root =
            json_pack("{s:s, s:i, s:s%, s:o, s:o, s:s, s:o, s:o}", "format", "baton-reply",
                      "version", 1, "text", reply->text, reply->text_length, "tokens",
                      bt_json_ints(reply->tokens, reply->token_count), "prompt_tokens",
                      bt_json_ints(work->prompt.ids, work->prompt.count), "stop",
                      stops[reply->stop], "prompt_tokens_per_second", bt_json_real(prompt_rate),
                      "reply_tokens_per_second", bt_json_real(reply_rate));
        bt_json_print(&out, root, !converses(work->args));
        json_decref(root);
    } else {
        bt_buffer_puts(&out, "\n");
    }
    char *text;
    baton_status status = bt_buffer_take(&out, &text, err);
    if (status == BATON_OK)
        status = cli_print_result(text, err);
    /* The launcher may not have read the end of the reply yet. */
    if (status == BATON_OK && !work->args->json && !cli_launcher_mixes_streams())
        fprintf(stderr, "prompt: %d tokens, %.0f a second; reply: %d tokens, %.1f a second%s\n",
                work->prompt.count, prompt_rate, reply->token_count,
                reply->token_count > 1 ? reply_rate : 0,
                reply->stop == BATON_STOP_SEQUENCE_LENGTH ? "; stopped at the sequence length"
                                                          : "");
    return status;
}

static baton_status answer(baton_reply *reply, job *work, baton_team *team,
                           baton_generator *generator, baton_error *err)
{
    baton_status status = baton_generate(reply, generator, work->prompt.ids,
                                         (size_t)work->prompt.count, &work->args->options, err);
    if (status != BATON_OK)
        return status;
    return baton_team_agree(team, baton_team_rank(team) == 0 ? report(work, reply, err) : BATON_OK,
                            err);
}

static baton_status converse(job *work, baton_team *team, baton_generator *generator,
                             baton_error *err)
{
    int length = work->args->model.options.sequence_length;
    size_t most = (size_t)(length - BT_MIN(work->args->options.max_tokens, length / 2));
    baton_reply reply = {.size = sizeof reply};
    baton_status status;
    char *line;
    while ((status = cli_read_turn(&line, team, err)) == BATON_OK && line) {
        bool had_forgotten = work->conversation.forgotten;
        status = baton_team_agree(team, add_turn(work, line, most, err), err);
        free(line);
        if (!had_forgotten && work->conversation.forgotten && baton_team_rank(team) == 0)
            cli_warn("the earliest turns are forgotten from here on; --seq-len makes more room");
        if (status == BATON_OK)
            status = answer(&reply, work, team, generator, err);
        if (status == BATON_OK)
            status = baton_team_agree(team,
                                      cli_conversation_add(&work->conversation, "assistant",
                                                           reply.text, reply.text_length, err),
                                      err);
        if (status != BATON_OK)
            break;
    }
    return status;
}

static baton_status run(void *raw, baton_error *err)
{
    job work = {.args = raw};
    baton_generate_options *options = &work.args->options;
    options->on_token = work.args->json ? NULL : print_token;
    options->context = &work;

    char tokenizer[PATH_MAX], prompt_file[PATH_MAX];
    baton_team *team;
    baton_generator *generator = NULL;
    baton_reply reply = {.size = sizeof reply};
    baton_status status = cli_job_team(&team, &work.args->team, err);
    if (status == BATON_OK)
        status = cli_model_fetch(&work.args->model, team, err);
    if (status == BATON_OK)
        status = cli_share_file(&work.args->tokenizer, tokenizer, "tokenizer", bt_list_tokenizer,
                                (bt_input_run){0}, team, err);
    if (status == BATON_OK)
        status = cli_share_file(&work.args->prompt_file, prompt_file, "prompt",
                                bt_file_list_add_file, (bt_input_run){0}, team, err);
    if (status == BATON_OK)
        status = baton_team_agree(team, prepare(&work, err), err);
    if (status == BATON_OK && baton_team_rank(team) == 0 && !work.args->prompt_ids)
        cli_warn(baton_tokenizer_warning(work.tokenizer));
    if (status == BATON_OK)
        status = baton_generator_create(&generator, team, work.model, work.tokenizer, options->seed,
                                        err);
    if (status == BATON_OK)
        status = converses(work.args) ? converse(&work, team, generator, err)
                                      : answer(&reply, &work, team, generator, err);
    baton_generator_free(generator);
    cli_conversation_close(&work.conversation);
    baton_tokenizer_free(work.tokenizer);
    baton_model_free(work.model);
    bt_arena_free(&work.arena);
    return status;
}

const cli_command cli_command_generate = {
    .name = "generate",
    .summary = "Continue a prompt with a language model",
    .usage = "--model M --prompt TEXT [--chat] [--adapter DIR] [--max-tokens N] [--temperature X]",
    .description = "Prints the reply as it comes, without the prompt. Under mpirun the model is "
                   "split over the ranks.",
    .groups = (const cli_group[]){{"Model", cli_model_flags, FIELD(model)},
                                  {"Arithmetic", cli_compute_flags, FIELD(model)},
                                  {"Prompt", prompt_flags, 0},
                                  {"Reply", reply_flags, 0},
                                  {"Ranks", cli_team_flags, FIELD(team)},
                                  {0}},
    .arguments_size = sizeof(arguments),
    .set_defaults = set_defaults,
    .run = run,
    .join = cli_job_join,
    .leave = cli_job_leave,
};
