/* Short ways to set up a session in a test. */
#ifndef TEST_API_CALLS_H
#define TEST_API_CALLS_H

#include "base/common.h"
#include "baton/session.h"
#include "support/support.h"

#define FLOATS(name, array)                                                                        \
    {                                                                                              \
        name, BATON_FLOAT32, array, BT_COUNT(array)                                                \
    }
#define INTEGERS(name, array)                                                                      \
    {                                                                                              \
        name, BATON_INT32, array, BT_COUNT(array)                                                  \
    }

/* Writes JSON that is spelled with single quotes to a scratch file, and returns its path. */
const char *scratch_json(const char *name, const char *text);
/* The same for a graph, given the keys that follow "version". */
const char *scratch_graph(const char *body);

/* A session of one thread with SGD at a rate of 0.5. It stays reachable, with its model. */
baton_session *open_session(const char *model_path, int batch, int micro_batch);
baton_call call_of(const char *method, int samples, const baton_input *inputs,
                   const baton_output *outputs);

#endif
