/* Small models that start from random weights, as text. */
#ifndef TEST_RUNTIME_MODELS_H
#define TEST_RUNTIME_MODELS_H

/* Tied embeddings and dropout, over bytes. */
#define GPT_CONFIG                                                                                 \
    "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 16, \"n_embd\": 32,"         \
    " \"n_layer\": 2, \"n_head\": 2, \"attn_pdrop\": 0.1, \"embd_pdrop\": 0.1,"                    \
    " \"resid_pdrop\": 0.1}"

/* Tensors that skip stages and have three readers, a weight that three nodes use, a frozen start,
 * and two losses. */
#define BRANCHY_GRAPH                                                                              \
    "{\"format\": \"baton-graph\", \"version\": 1, \"freeze\": [\"frozen\"], \"inputs\": ["        \
    " {\"name\": \"x\", \"shape\": [20]}, {\"name\": \"class\", \"dtype\": \"int32\"},"            \
    " {\"name\": \"y\", \"shape\": [3]}], \"layers\": ["                                           \
    " {\"name\": \"frozen\", \"type\": \"linear\", \"out\": 96},"                                  \
    " {\"name\": \"a\", \"type\": \"linear\", \"out\": 96},"                                       \
    " {\"name\": \"b\", \"type\": \"linear\", \"out\": 96, \"module\": \"shared\"},"               \
    " {\"name\": \"b_act\", \"type\": \"tanh\"},"                                                  \
    " {\"name\": \"drop\", \"type\": \"dropout\", \"rate\": 0.2},"                                 \
    " {\"name\": \"c\", \"type\": \"linear\", \"out\": 96, \"module\": \"shared\"},"               \
    " {\"name\": \"gate\", \"type\": \"multiply\", \"inputs\": [\"c\", \"a\"]},"                   \
    " {\"name\": \"norm\", \"type\": \"layer_norm\"},"                                             \
    " {\"name\": \"guess\", \"type\": \"linear\", \"out\": 3},"                                    \
    " {\"name\": \"side\", \"type\": \"mean_squared_error\", \"inputs\": [\"guess\", \"y\"]},"     \
    " {\"name\": \"d\", \"type\": \"linear\", \"out\": 96, \"module\": \"shared\","                \
    "  \"inputs\": [\"norm\"]},"                                                                   \
    " {\"name\": \"sum\", \"type\": \"add\", \"inputs\": [\"d\", \"a\", \"frozen\", \"d\"]},"      \
    " {\"name\": \"scores\", \"type\": \"linear\", \"out\": 5},"                                   \
    " {\"name\": \"loss\", \"type\": \"cross_entropy\", \"inputs\": [\"scores\", \"class\"]}]}"

#endif
