/* The published layouts of conversations and preference pairs, as `baton data` shows them. */
#include <stdlib.h>

#include "data/parquet_config.h"
#include "fixtures.h"

#define TEMPLATE                                                                                   \
    "{{ bos_token }}{{ mood }}{% for tool in tools or [] %}({{ tool.name }}){% endfor %}"          \
    "{% for m in messages %}[{{ m.role }}]\n{{ m.content or '' }}"                                 \
    "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}</s>{{ '\\n' }}"  \
    "{% endfor %}{% if add_generation_prompt %}[assistant]{{ '\\n' }}{% endif %}"

#define USER(text) "{'role': 'user', 'content': '" text "'}"
#define ASSISTANT(text) "{'role': 'assistant', 'content': '" text "'}"
#define ASKED "Say, é\\n\\nnow"
#define SAID "It is \\\"é\\\"."
#define SAID_NEXT " Yes;\\nno"

static const baton_model *templated_model(int length)
{
    scratch_text("chat/chat_template.jinja", TEMPLATE);
    scratch_text("chat/tokenizer_config.json",
                 "{\"tokenizer_class\": \"PreTrainedTokenizerFast\", \"bos_token\": \"<s>\"}");
    return chat_model("llama3", length);
}

/* Writes ' as ". */
static const char *quoted(const char *name, const char *text)
{
    char *copy = freed_at_exit(strdup(text), free);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return scratch_text(name, copy);
}

static const char *show(const baton_model *model, baton_data_options data)
{
    char *text;
    data.size = sizeof data;
    setenv("BATON_CACHE", scratch_path("cache"), 1);
    baton_show_options options = {.size = sizeof options, .count = 9};
    assert_ok(baton_data_show(&text, model, &data, &options, &test_error));
    return freed_at_exit(text, baton_string_free);
}

#define expect_shown(model, part, ...)                                                             \
    do {                                                                                           \
        const char *shown = show(model, (baton_data_options){__VA_ARGS__});                        \
        assert_contains(shown, part);                                                              \
    } while (0)

static double loss_of(const char *path, const char *flags)
{
    command_result result = run_baton(0, "eval --model chat --data '%s' --json %s", path, flags);
    cr_assert_eq(result.status, 0, "%s", result.err);
    return json_real_value(json_object_get(parse_json(result.out), "loss"));
}

static const char *plain_messages(void)
{
    return quoted("messages.jsonl",
                  "{'messages': [" USER(ASKED) ", " ASSISTANT(
                      SAID) "]}\n"
                            "{'messages': [" USER("Two?") ", " ASSISTANT(SAID_NEXT) "]}\n");
}

Test(conversations, each_format_gives_the_same_loss)
{
    const baton_model *model = templated_model(64);
    expect_shown(model, "\n<s>[user]\nSay, é\n\nnow</s>\n[assistant]\n⟦It is \"é\".</s>⟧\n",
                 .path = plain_messages());
    const char *const files[][2] = {
        {quoted("sharegpt.json", "[{'conversations': [{'from': 'human', 'value': '" ASKED
                                 "'}, {'from': 'gpt', 'value': '" SAID "'}]},\n"
                                 " {'conversations': [{'from': 'Human', 'value': 'Two?'}, {'from': "
                                 "'gpt', 'value': '" SAID_NEXT "'}]}]"),
         ""},
        {quoted("alpaca.json", "[{'instruction': 'Say, é', 'input': 'now', 'output': '" SAID "'},\n"
                               " {'instruction': 'Two?', 'input': '', 'output': '" SAID_NEXT "'}]"),
         ""},
        {quoted("split.jsonl",
                "{'prompt': [" USER(ASKED) "], 'completion': [" ASSISTANT(
                    SAID) "]}\n"
                          "{'prompt': [{'role': 'user', 'content': [{'type': 'text', 'text': "
                          "'Two'}, {'text': '?'}]}], 'completion': '" SAID_NEXT "'}"),
         ""},
        {quoted("alpaca.csv",
                "Instruction,Input,Output\n'Say, é',now,'It is ''é''.'\nTwo?,,' Yes;\nno'\n"),
         ""},
        {quoted("other.tsv", "q\ta\n'Say, é\n\nnow'\tIt is 'é'.\nTwo?\t' Yes;\nno'\n"),
         "--column-map instruction=q,output=a"},
        {quoted("messages.csv",
                "messages\n'[{''role'': ''user'', ''content'': ''" ASKED
                "''}, {''role'': ''assistant'', ''content'': ''It is \\''é\\''.''}]'\n"
                "'[{''role'': ''user'', ''content'': ''Two?''}, {''role'': ''assistant'', "
                "''content'': ''" SAID_NEXT "''}]'\n"),
         ""},
        {source_path("tests/data/packed/messages.jsonl.zst"), ""},
    };
    double expected = loss_of(plain_messages(), "");
    cr_assert_gt(expected, 0);
    for (int i = 0; i < BT_COUNT(files); i++)
        cr_expect_eq(loss_of(files[i][0], files[i][1]), expected, "%s", files[i][0]);
}

Test(conversations, what_follows_the_last_reply_takes_no_room)
{
    enum { LENGTH = 128 };
    const baton_model *model = templated_model(LENGTH);
    const char *path = quoted(
        "open.jsonl", "{'messages': [" USER("A") ", " ASSISTANT("B") ", " USER(ASKED) "]}\n");
    const bt_dataset *data = open_data(model, (baton_data_options){.path = path});
    bt_arena arena = {0};
    bt_samples room;
    assert_ok(bt_samples_create(&room, model, 1, &arena, &test_error));
    int32_t *ids = memset(room.inputs[0], 0xff, LENGTH * sizeof *ids);
    bt_dataset_append(data, 0, &room);
    cr_expect_eq(room.offsets[1], bt_dataset_longest(data));
    cr_expect_neq(ids[room.offsets[1] - 1], -1);
    cr_expect_eq(ids[room.offsets[1]], -1);
    bt_arena_free(&arena);
}

Test(conversations, parquet_gives_the_same_loss)
{
    const baton_model *model = templated_model(128);
    const char *path = source_path("tests/data/packed/messages.parquet");
    if (!BATON_WITH_PARQUET) {
        expect_refused(model, "built without Parquet", .path = path);
        cr_skip_test("needs a build with -Dduckdb=PREFIX");
    }
    cr_expect_eq(loss_of(path, ""), loss_of(plain_messages(), ""));

    const char *calls = source_path("tests/data/packed/calls.parquet");
    expect_shown(model, "{\"name\": \"add\", \"arguments\": {\"a\": 1, \"b\": 0.5}}</s>⟧",
                 .path = calls);
    expect_shown(model, "{\"name\": \"ask\", \"arguments\": {\"sure\": true}}</s>⟧", .path = calls);
    expect_refused(model,
                   "row 1: with `column_map`, expected \"q\", but found \"id\", \"messages\"",
                   .path = path, .column_map = "text=q");

    /* A name is no pattern, and a folder names no column. */
    cr_assert_eq(run_shell("mkdir text=x && cp %s \"text=x/it's*[a]\" && cp %s \"text=x/it'sa\" && "
                           "(head -c 300 %s; tail -c 8 %s) > cut.parquet",
                           path, calls, path, path)
                     .status,
                 0);
    cr_expect_str_eq(show(model, (baton_data_options){.path = scratch_path("text=x/it's*[a]")}),
                     show(model, (baton_data_options){.path = plain_messages()}));
    expect_refused(model, "cut.parquet: cannot be read as Parquet",
                   .path = scratch_path("cut.parquet"));
}

Test(conversations, what_counts_depends_on_the_layout)
{
    static const char *const cases[][2] = {
        {"{'messages': [" USER("a") ", " ASSISTANT("b") ", " USER("c") ", " ASSISTANT(
             "d") ", " USER("e") "]}",
         "⟦b</s>⟧\n[user]\nc</s>\n[assistant]\n⟦d</s>⟧\n"},
        {"{'prompt': [" USER("a") ", " ASSISTANT("b") ", " USER("c") "], 'completion': [" ASSISTANT(
             "d") "]}",
         "\nb</s>\n[user]\nc</s>\n[assistant]\n⟦d</s>⟧\n"},
        {"{'system': 's', 'history': [['a', 'b']], 'instruction': 'c', 'output': 'd'}",
         "<s>[system]\ns</s>\n[user]\na</s>\n[assistant]\nb</s>\n[user]\nc</s>\n[assistant]\n⟦d</"
         "s>⟧"},
        {"{'messages': [" USER("a") ", " ASSISTANT(
             "b") "], 'tools': [{'name': 'f'}], 'chat_template_kwargs': {'mood': 'calm'}}",
         "<s>calm(f)[user]"},
        {"{'tools': '[{\\'name\\': \\'f\\'}]', 'conversations': [{'from': 'human', 'value': 'a'}, "
         "{'from': 'function_call', 'value': '{\\'name\\': \\'f\\'}'}, {'from': 'observation', "
         "'value': '1'}, {'from': 'gpt', 'value': 'b'}]}",
         "<s>(f)[user]\na</s>\n[assistant]\n⟦{\"name\": "
         "\"f\"}</s>⟧\n[tool]\n1</s>\n[assistant]\n⟦b</s>⟧"},
        {"{'text': 'z', 'messages': [" USER("a") ", " ASSISTANT("b") "]}",
         "1 of 1 records are read as conversations, and their \"text\" is not used"},
        {"{'messages': [" ASSISTANT("a") ", {'role': 'assistent', 'content': 'b'}]}",
         "1 of 1 records have a \"role\" other than"},
        {"{'text': 'z\\u001b', 'messages': 3}", "<s>⟦z\\x1b</s>⟧"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++)
        expect_shown(templated_model(128), cases[i][1], .path = quoted("a.jsonl", cases[i][0]));
}

Test(conversations, a_model_without_a_template_takes_alpaca_and_text)
{
    const baton_model *model = chat_model("llama3", 256);
    expect_shown(model,
                 "request.\n\n### Instruction:\na\n\n### Input:\nb\n\n### Response:\n⟦c</s>⟧",
                 .path = quoted("a.jsonl", "{'instruction': 'a', 'input': 'b', 'output': 'c'}"));
    expect_shown(model, "<s>⟦z</s>⟧",
                 .path = quoted("a.jsonl", "{'text': 'z', 'messages': [" USER("a") "]}"));
    expect_refused(model, "messages.jsonl:1: the model has no chat template",
                   .path = plain_messages());
}

Test(conversations, bad_ones_are_refused_with_their_place)
{
    static const char *const cases[][2] = {
        {"{'messages': [{'content': 'a'}]}", "a.jsonl:1: messages[0]: \"role\" is missing"},
        {"{'messages': [" USER("a") ", {'role': 'assistant', 'text': 'b'}]}",
         "messages[1]: \"content\" is missing"},
        {"{'messages': [{'role': 'user', 'content': 1}]}",
         "messages[0].content: expected a string"},
        {"{'messages': [{'role': 'user', 'content': [{'type': 'image'}]}]}", "of the type 'image'"},
        {"{'messages': ['a', 'b']}", "messages[0]: expected an object"},
        {"{'conversations': [{'from': 'Bob', 'value': 'a'}]}",
         "conversations[0].from: expected 'system'"},
        {"{'messages': [" USER("a") "]}", "no record has a reply"},
        {"{'chosen': 'a', 'rejected': 'b'}", "is a preference pair"},
        {"{'instruction': 'a', 'ouptut': 'b'}", "did you mean 'output'"},
    };
    for (int i = 0; i < BT_COUNT(cases); i++)
        expect_refused(templated_model(64), cases[i][1], .path = quoted("a.jsonl", cases[i][0]));
}

Test(conversations, those_that_lose_a_reply_are_counted)
{
    const char *path = quoted(
        "a.jsonl",
        "{'messages': [" USER("a") ", " ASSISTANT("b") ", " USER(
            "0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5") "]}\n"
                                               "{'messages': [" USER("a") ", " ASSISTANT(
                                                   "0 1 2 3 4 5 6 7 8 9 0 1 2 "
                                                   "3 4 5") "]}\n"
                                                            "{'messages': "
                                                            "[" USER(
                                                                "0 1 2 3 "
                                                                "4 5 6 7 "
                                                                "8 9 0 1 "
                                                                "2 3 4 5") ", " ASSISTANT("b") "]}"
                                                                                               "\n");
    templated_model(30);
    command_result result = run_baton(0, "data --model chat --data %s --sample 1 --json", path);
    cr_assert_eq(result.status, 0, "%s", result.err);
    const json_t *root = parse_json(result.out),
                 *shown = json_array_get(json_object_get(root, "shown"), 0);
    cr_expect_eq(json_integer_value(json_object_get(root, "samples")), 2);
    cr_expect_eq(json_integer_value(json_object_get(root, "truncated")), 2);
    cr_expect_eq(json_array_size(json_object_get(shown, "ids")), 31);
    result = run_baton(0, "data --model chat --data %s --sample 2", path);
    assert_contains(result.err, "--sample is 2, but the samples are 0 to 1");
}

Test(conversations, text_without_markup_draws_a_warning)
{
    const baton_model *model = templated_model(2);
    const char *const bare[] = {quoted("a.jsonl", "{'prompt': 'a', 'completion': 'b'}"),
                                scratch_text("a.txt", "a b c")};
    for (int i = 0; i < 4; i++) /* the last two come from the cache */
        expect_shown(model, "none of its markup", .path = bare[i % 2]);
    baton_data_options marked = {
        .path = quoted("b.jsonl", "{'text': 'a'}\n{'text': '[user]\\na</s>'}")};
    cr_expect_null(strstr(show(model, marked), "markup"));
    cr_expect_null(strstr(show(templated_model(64), (baton_data_options){.path = plain_messages()}),
                          "warning"));
}

Test(pairs, have_an_explicit_or_an_implicit_prompt)
{
    static const char *const plain[] = {
        "{'prompt': 'a', 'chosen': ' é', 'rejected': ' èb'}",
        "{'chosen': 'a é', 'rejected': 'a èb', 'text': 'z'}",
    };
    for (int i = 0; i < BT_COUNT(plain); i++)
        expect_samples(language_model(256, 8),
                       "97 32 195 169 / 32 195 169 0; 97 32 195 168 98 / 32 195 168 98 0",
                       .path = quoted("a.jsonl", plain[i]), .pairs = true);

    static const char *const conversational[] = {
        "{'prompt': [" USER("a") "], 'chosen': [" ASSISTANT("b") "], 'rejected': [" ASSISTANT(
            "c") "]}",
        "{'chosen': [" USER("a") ", " ASSISTANT("b") "], 'rejected': [" USER("a") ", " ASSISTANT(
            "c") "]}",
        "{'prompt': 'a', 'chosen': [" USER("a") ", " ASSISTANT("b") "], 'rejected': [" USER(
            "a") ", " ASSISTANT("c") "], 'messages': []}",
        "{'prompt': 'a', 'chosen': [" ASSISTANT("b") "], 'rejected': [" ASSISTANT("c") "]}",
        "{'conversations': [{'from': 'human', 'value': 'a'}], 'chosen': {'from': 'gpt', 'value': "
        "'b'}, 'rejected': {'from': 'gpt', 'value': 'c'}}",
        "{'instruction': 'a', 'chosen': 'b', 'rejected': 'c'}",
    };
    for (int i = 0; i < BT_COUNT(conversational); i++) {
        const char *text =
            show(templated_model(64),
                 (baton_data_options){.path = quoted("a.jsonl", conversational[i]), .pairs = true});
        assert_contains(text,
                        "count\n<s>[user]\na</s>\n[assistant]\n⟦b</s>\n⟧\n\nsample 0, rejected");
        assert_contains(text, "count\n<s>[user]\na</s>\n[assistant]\n⟦c</s>\n⟧\n");
    }
}

Test(pairs, stay_whole_or_are_left_out)
{
    const baton_model *model = language_model(256, 2);
    const char *path = quoted("a.jsonl", "{'prompt': 'abc', 'chosen': 'd', 'rejected': 'e'}\n"
                                         "{'prompt': 'a', 'chosen': 'b', 'rejected': 'cde'}\n");
    expect_samples(model, "97 98 / 98 0; 97 99 / 99 100", .path = path, .pairs = true);
    expect_shown(model, "2 of 2 records are truncated", .path = path, .pairs = true);
    expect_refused(model, "has no prompt", .pairs = true,
                   .path =
                       quoted("a.jsonl", "{'question': 'a', 'chosen': 'bb', 'rejected': 'cc'}"));
    expect_refused(model, "expected \"chosen\" and \"rejected\"", .pairs = true,
                   .path = quoted("a.jsonl", "{'text': 'a'}"));
}
