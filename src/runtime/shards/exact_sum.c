#include "runtime/shards/exact_sum.h"

#include <float.h>
#include <math.h>

enum {
    DIGIT_BITS = 32,
    LOWEST_EXPONENT = DBL_MIN_EXP - 2 * DBL_MANT_DIG, /* of the last bit of any frexp mantissa */
    DIGITS_PER_TERM = 3,
};
#define DIGIT_BASE ((int64_t)1 << DIGIT_BITS)

void bt_exact_add(bt_exact_sum *sum, double term)
{
    if (!isfinite(term)) {
        ++*(term > 0 ? &sum->infinite : &sum->undefined);
        return;
    }
    int exponent;
    uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(term), &exponent), DBL_MANT_DIG);
    int position = exponent - DBL_MANT_DIG - LOWEST_EXPONENT;
    unsigned __int128 bits = (unsigned __int128)mantissa << position % DIGIT_BITS;
    for (int i = 0; i < DIGITS_PER_TERM; i++, bits >>= DIGIT_BITS)
        sum->digits[position / DIGIT_BITS + i] += (term < 0 ? -1 : 1) * (int64_t)(uint32_t)bits;
}

void bt_exact_merge(bt_exact_sum *sum, const bt_exact_sum *other)
{
    for (int i = 0; i < BT_SUM_DIGITS; i++)
        sum->digits[i] += other->digits[i];
    sum->infinite += other->infinite;
    sum->undefined += other->undefined;
}

double bt_exact_value(const bt_exact_sum *sum)
{
    if (sum->undefined || sum->infinite)
        return sum->undefined ? NAN : INFINITY;
    /* Carrying towards zero first lets large terms cancel before anything is rounded. */
    int64_t digits[BT_SUM_DIGITS + 1] = {0};
    for (int i = 0; i < BT_SUM_DIGITS; i++) {
        digits[i + 1] = (digits[i] + sum->digits[i]) / DIGIT_BASE;
        digits[i] = (digits[i] + sum->digits[i]) % DIGIT_BASE;
    }
    long double value = 0;
    for (int i = BT_SUM_DIGITS; i >= 0; i--)
        if (digits[i])
            value += ldexpl((long double)digits[i], i * DIGIT_BITS + LOWEST_EXPONENT);
    return (double)value;
}
