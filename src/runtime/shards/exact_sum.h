/* A sum of doubles with no rounding, so that it does not matter which rank added which term. */
#ifndef BT_RUNTIME_SHARDS_EXACT_SUM_H
#define BT_RUNTIME_SHARDS_EXACT_SUM_H

#include <stdint.h>

enum { BT_SUM_DIGITS = 69 };

/* Starts as {0}, and holds 2^31 terms. Adding two field by field gives the sum of both. */
typedef struct {
    int64_t digits[BT_SUM_DIGITS]; /* fixed point in base 2^32, with carries put off */
    int64_t infinite, undefined;   /* how many terms were; -infinity counts as undefined */
} bt_exact_sum;

void bt_exact_add(bt_exact_sum *sum, double term);
void bt_exact_merge(bt_exact_sum *sum, const bt_exact_sum *other);
double bt_exact_value(const bt_exact_sum *sum);

#endif
