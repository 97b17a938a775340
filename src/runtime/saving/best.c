#include "runtime/saving/best.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

void bt_best_note(bt_best *best, int64_t step, double loss, double min_improvement)
{
    double gain = !isfinite(loss) ? 0 : best->step ? best->loss - loss : INFINITY;
    best->stale = gain > min_improvement ? 0 : best->stale + 1;
    if (gain > 0) {
        best->step = step;
        best->loss = loss;
    }
}

json_t *bt_best_to_json(const bt_best *best)
{
    return json_pack("{s:I, s:f, s:I, s:o}", "step", (json_int_t)best->step, "eval_loss",
                     best->loss, "stale", (json_int_t)best->stale, "samples",
                     json_sprintf("%016" PRIx64, best->samples));
}

bt_best bt_best_from_json(bt_json at)
{
    return (bt_best){
        .step = bt_json_int(bt_json_get(at, "step"), 0, INT32_MAX, 0),
        .loss = bt_json_number(bt_json_get(at, "eval_loss"), -DBL_MAX, DBL_MAX, 0),
        .stale = bt_json_int(bt_json_get(at, "stale"), 0, INT32_MAX, 0),
        .samples = strtoull(bt_json_string(bt_json_get(at, "samples"), "0"), NULL, 16),
    };
}
