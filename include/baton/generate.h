/* Continuing a prompt with a language model, alone or split over a team. */
#ifndef BATON_GENERATE_H
#define BATON_GENERATE_H

#include "baton/model.h"
#include "baton/team.h"
#include "baton/tokenizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Loads a model's tokenizer, with the end tokens that its configs name. `path` may be NULL, or name
 * another tokenizer as for baton_tokenizer_load. Not collective. */
BATON_API baton_status baton_model_tokenizer(baton_tokenizer **out, const baton_model *model,
                                             const char *path, baton_error *err);

/* The longest sequence length that the model can be loaded with. A prompt and its reply must fit in
 * the length that it was loaded with, and memory grows with that. */
BATON_API int baton_model_position_limit(const baton_model *model);

/* A model's weights, and a cache of keys and values for one sequence. */
typedef struct baton_generator baton_generator;

/* Collective. Borrows `team`, `model` and `tokenizer`. Without a tokenizer there is no text, and no
 * end token but those of the options. `seed` draws the weights that no file holds. */
BATON_API baton_status baton_generator_create(baton_generator **out, baton_team *team,
                                              const baton_model *model,
                                              const baton_tokenizer *tokenizer, uint64_t seed,
                                              baton_error *err);
/* Collective. */
BATON_API void baton_generator_free(baton_generator *generator);

typedef struct {
    size_t size;
    int max_tokens; /* 64 */
    /* 0 always takes the likeliest token. The default, -1, means 1 with `top_k` or `top_p`, and 0
     * without. */
    double temperature;
    int top_k;    /* draw among so many of the likeliest; 0 for all */
    double top_p; /* and then among the fewest that hold this much of the probability; 1 */
    uint64_t seed;
    /* Generation stops after one of these. NULL takes the tokenizer's. */
    const int32_t *end_tokens;
    int end_token_count;
    bool keep_special; /* special tokens, end tokens too, appear in the text */
    /* Gets each token on rank 0, with the text that it completes: whole UTF-8 characters, perhaps
     * none. Returning false stops all ranks. May be NULL. */
    bool (*on_token)(void *context, int32_t token, const char *text, size_t length);
    void *context;
} baton_generate_options;

BATON_API void baton_generate_options_init(baton_generate_options *options, size_t size);

typedef enum {
    BATON_STOP_END_TOKEN = 0,
    BATON_STOP_MAX_TOKENS = 1,
    BATON_STOP_SEQUENCE_LENGTH = 2,
    BATON_STOP_CALLBACK = 3,
} baton_stop_reason;

/* Set `size` to the size of the struct. The pointers last until the generator is used again. */
typedef struct {
    size_t size;
    const int32_t *tokens; /* the reply, with its end token if it has one */
    int token_count;
    const char *text; /* ends with a zero byte, and may hold others */
    size_t text_length;
    baton_stop_reason stop;
    double prompt_seconds; /* until the first token */
    double reply_seconds;  /* for the others */
} baton_reply;

/* Collective, with the same prompt and options on every rank; all get the reply. An empty prompt
 * stands for the tokenizer's end token. `reply` and `options` may be NULL. */
BATON_API baton_status baton_generate(baton_reply *reply, baton_generator *generator,
                                      const int32_t *prompt, size_t count,
                                      const baton_generate_options *options, baton_error *err);

#ifdef __cplusplus
}
#endif
#endif
