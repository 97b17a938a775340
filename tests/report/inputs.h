/* Small profiles and plans in the scratch folder. */
#ifndef TEST_REPORT_INPUTS_H
#define TEST_REPORT_INPUTS_H

#include "support/support.h"

/* Writes p.json: "embed", "model.layers.N.attn" and ".mlp" for each layer, and "head", in a chain.
 * `extra_head_input` may name a further node that the head reads, and `tied` ties it to "embed". */
void write_transformer(int layers, const char *extra_head_input, bool tied);

/* Writes a hand-written plan.json over p.json's nodes with a batch of 8. `stages` is like
 * "3:0,1 5:2,3": each stage's number of nodes, and its devices. */
void write_plan(const char *schedule, const char *stages);

/* Runs baton, which must succeed, and returns what it printed. */
#define baton_output(...) checked_output(run_baton(0, __VA_ARGS__))
const char *checked_output(command_result result);

/* The value at a path such as "by_batch.0.methods". */
json_t *at_path(json_t *root, const char *path);
double number_at(json_t *root, const char *path);

int count_of(const char *text, const char *part);

#endif
