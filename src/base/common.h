/* Small helpers with no home of their own. */
#ifndef BT_BASE_COMMON_H
#define BT_BASE_COMMON_H

#include <stdint.h>
#include <string.h>
#include <time.h>

#define BT_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define BT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define BT_SWAP(a, b)                                                                              \
    do {                                                                                           \
        __typeof__(a) swapped_ = (a);                                                              \
        (a) = (b);                                                                                 \
        (b) = swapped_;                                                                            \
    } while (0)

#define BT_ALWAYS_INLINE inline __attribute__((always_inline))

/* fmax and fmin are calls, which the planner's inner loops cannot afford. */
static inline double bt_max(double a, double b)
{
    return a > b ? a : b;
}

static inline double bt_min(double a, double b)
{
    return a < b ? a : b;
}

static inline int64_t bt_ceil_div(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t bt_round_up(int64_t value, int64_t multiple)
{
    return bt_ceil_div(value, multiple) * multiple;
}

/* Seconds on a clock that never steps. */
static inline double bt_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The processor time that the calling thread has used. */
static inline double bt_thread_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* Copies between two releases' layouts of one option struct: the fields that both have, less the
 * leading `size`. An `_init` function copies defaults out; an entry point copies the caller's
 * options over its defaults. */
static inline void bt_options_copy(void *to, const void *from)
{
    size_t shared = BT_MIN(*(size_t *)to, *(const size_t *)from);
    if (shared > sizeof(size_t))
        memcpy((size_t *)to + 1, (const size_t *)from + 1, shared - sizeof(size_t));
}

/* The body of an `_init` function. */
static inline void bt_options_init(void *options, size_t size, const void *defaults)
{
    memset(options, 0, size);
    *(size_t *)options = size;
    bt_options_copy(options, defaults);
}

#endif
