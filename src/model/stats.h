/* The minimum, mean, maximum and norm of a tensor that is seen a part at a time. */
#ifndef BT_MODEL_STATS_H
#define BT_MODEL_STATS_H

#include <math.h>

#include "layers/tensor.h"

/* Starts as {0}. A NaN shows in the mean and the norm. */
typedef struct {
    int64_t count;
    double min, max, sum, sum_of_squares;
} bt_stats;

void bt_stats_add(bt_stats *stats, const void *values, bt_dtype dtype, int64_t count);

static inline double bt_stats_mean(const bt_stats *stats)
{
    return stats->sum / (double)stats->count;
}

static inline double bt_stats_norm(const bt_stats *stats)
{
    return sqrt(stats->sum_of_squares);
}

#endif
