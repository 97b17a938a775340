/* A model as the planner sees it, before anything is measured. */
#ifndef BT_RUNTIME_OUTLINE_H
#define BT_RUNTIME_OUTLINE_H

#include "model/model.h"
#include "profile/profile.h"

/* A finished profile with the model's nodes in their order, their edges, weights and ties, and
 * costs of 0 at the given batch sizes. */
baton_status bt_model_outline(baton_profile **out, const baton_model *model, const int *batch_sizes,
                              int batch_size_count, baton_error *err);

#endif
