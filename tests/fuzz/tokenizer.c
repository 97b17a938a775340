/* The parts are a tokenizer.json, a tokenizer_config.json and a text to encode. */
#include "data/tokenizer/tokenizer.h"

#include "fuzz.h"

static void decode(const baton_tokenizer *tokenizer, const int32_t *ids, size_t count)
{
    char *text;
    size_t length;
    fuzz_require(baton_tokenizer_decode(tokenizer, ids, count, true, &text, &length, &fuzz_error) ==
                 BATON_OK);
    fuzz_require(bt_utf8_valid_length(text, length) == length);
    baton_string_free(text);
}

bool fuzz_tokenizer(const uint8_t *data, size_t size)
{
    fuzz_part rest = {data, size}, file = fuzz_next_part(&rest), config = fuzz_next_part(&rest);
    baton_tokenizer *tokenizer;
    fuzz_file("tokenizer_config.json", config.data, config.size);
    if (!fuzz_accepts(baton_tokenizer_load(
            &tokenizer, fuzz_file("tokenizer.json", file.data, file.size), &fuzz_error)))
        return false;
    int32_t *ids;
    size_t count;
    bool encoded = fuzz_accepts(baton_tokenizer_encode(tokenizer, (const char *)rest.data,
                                                       rest.size, true, &ids, &count, &fuzz_error));
    decode(tokenizer, ids, count);
    for (size_t i = 0; i < count && i < rest.size; i++)
        ids[i] = rest.data[i] % 32 - 1;
    decode(tokenizer, ids, count);
    baton_tokens_free(ids);
    baton_tokenizer_free(tokenizer);
    return encoded;
}
