#include "runtime/preference.h"

#include <math.h>

baton_status bt_preference_check(const baton_model *model, int method, bool has_pairs, double beta,
                                 baton_error *err)
{
    if (!has_pairs)
        return beta == BT_DEFAULT_DPO_BETA ? BATON_OK
                                           : bt_fail_input(err, "`dpo_beta` needs `pairs`");
    if (!(beta > 0) || !isfinite(beta))
        return bt_fail_input(err, "`dpo_beta` must be above 0");
    const bt_method *own = &model->methods[method];
    if (own->loss_count == 0 || !model->layers[own->losses[0]].layer.ops->scores_samples)
        return bt_fail_input(err, "%s: `pairs` needs a cross-entropy as the first loss of '%s'",
                             model->source, own->name);
    return BATON_OK;
}

baton_status bt_preference_create(bt_preference **out, const bt_dataset *dataset, int batch,
                                  double beta, bt_arena *arena, baton_error *err)
{
    *out = NULL;
    if (!dataset || !bt_dataset_has_pairs(dataset))
        return BATON_OK;
    bt_preference preference = {beta, BT_NEW(arena, double, bt_dataset_size(dataset)),
                                BT_NEW(arena, int64_t, batch)};
    if (preference.reference && preference.batch)
        *out = bt_arena_copy(arena, &preference, 1, sizeof preference);
    if (!*out)
        return bt_fail_memory(err);
    for (int64_t i = 0; i < bt_dataset_size(dataset); i++)
        preference.reference[i] = NAN;
    return BATON_OK;
}

bool bt_has_reference(const bt_preference *preference, int64_t pair)
{
    const double *sides = preference->reference + pair * BT_SIDES;
    return !isnan(sides[BT_CHOSEN]) && !isnan(sides[BT_REJECTED]);
}

int bt_example_samples(const bt_dataset *dataset)
{
    return dataset && bt_dataset_has_pairs(dataset) ? BT_SIDES : 1;
}

int64_t bt_example_count(const bt_dataset *dataset)
{
    return bt_dataset_size(dataset) / bt_example_samples(dataset);
}

baton_plan bt_plan_in_samples(const baton_plan *plan)
{
    baton_plan counted = *plan;
    counted.global_batch *= BT_SIDES;
    counted.micro_batch *= BT_SIDES;
    return counted;
}

bt_pair_score bt_score_pair(const bt_preference *preference, int place, const double *losses)
{
    const double *reference = preference->reference + preference->batch[place] * BT_SIDES;
    bt_pair_score score = {0};
    for (int side = 0; side < BT_SIDES; side++)
        score.rewards[side] = preference->beta * (-losses[side] - reference[side]);
    double margin = score.rewards[BT_CHOSEN] - score.rewards[BT_REJECTED];
    /* -log(sigmoid(margin)), in a form that cannot overflow. */
    score.loss = fmax(-margin, 0) + log1p(exp(-fabs(margin)));
    score.slope = preference->beta / (1 + exp(margin));
    return score;
}

void bt_set_reference(bt_preference *preference, int place, const double *losses)
{
    for (int side = 0; side < BT_SIDES; side++)
        preference->reference[preference->batch[place] * BT_SIDES + side] = -losses[side];
}
