/* Direct preference optimization. A pair is two samples in a row, the chosen and the rejected.
 * Batches and plans count pairs, so no plan can part the two. */
#ifndef BT_RUNTIME_PREFERENCE_H
#define BT_RUNTIME_PREFERENCE_H

#include "data/dataset.h"
#include "plan/plan.h"

#define BT_DEFAULT_DPO_BETA 0.1 /* as in TRL */

enum { BT_CHOSEN, BT_REJECTED, BT_SIDES };

/* What the loss of a data set's pairs needs besides their samples. */
typedef struct {
    double beta;
    double *reference; /* the log-probability of each of the data set's samples; NaN until known */
    int64_t *batch;    /* the pairs that the present batch holds */
} bt_preference;

/* Refuses a beta that is out of range or has no use, and a loss that cannot score samples. */
baton_status bt_preference_check(const baton_model *model, int method, bool has_pairs, double beta,
                                 baton_error *err);

/* Gives NULL for a data set that is NULL or has no pairs. */
baton_status bt_preference_create(bt_preference **out, const bt_dataset *dataset, int batch,
                                  double beta, bt_arena *arena, baton_error *err);

static inline int64_t *bt_pairs_in_batch(const bt_preference *preference)
{
    return preference ? preference->batch : NULL;
}

bool bt_has_reference(const bt_preference *preference, int64_t pair);

/* An example is what a batch counts: a pair where the data has them, and else a sample. */
int bt_example_samples(const bt_dataset *dataset);
int64_t bt_example_count(const bt_dataset *dataset);

/* A plan for pairs, counted in samples. It borrows all that `plan` points to. */
baton_plan bt_plan_in_samples(const baton_plan *plan);

typedef struct {
    double loss, rewards[BT_SIDES];
    double slope; /* of the loss, by the chosen sample's summed cross-entropy */
} bt_pair_score;

/* For the pair at `place` in the batch, from its two summed cross-entropies. */
bt_pair_score bt_score_pair(const bt_preference *preference, int place, const double *losses);
/* Takes those as the reference's. */
void bt_set_reference(bt_preference *preference, int place, const double *losses);

#endif
