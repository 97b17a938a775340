#include "model/stats.h"

void bt_stats_add(bt_stats *stats, const void *values, bt_dtype dtype, int64_t count)
{
    bt_stats seen = stats->count ? *stats : (bt_stats){.min = INFINITY, .max = -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double value =
            dtype == BT_INT32 ? (double)((const int32_t *)values)[i] : ((const float *)values)[i];
        seen.min = value < seen.min ? value : seen.min;
        seen.max = value > seen.max ? value : seen.max;
        seen.sum += value;
        seen.sum_of_squares += value * value;
    }
    seen.count += count;
    *stats = seen;
}
