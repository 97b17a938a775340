/* The kernel set for NEON, which every AArch64 CPU has. */
#include "kernels/set.h"

#ifdef __aarch64__
#include <arm_neon.h>

static bool is_supported(void)
{
    return true;
}

#define TARGET
#define LANES 4
#define TILE_VECTORS 4
#include "kernels/simd/types.h"

INLINE vec load_partial(const float *from, int count)
{
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void store_partial(float *to, vec value, int count)
{
    UNROLLED
    for (int i = 0; i < LANES - 1; i++)
        if (i < count)
            to[i] = value[i];
}

INLINE vec splat(float value)
{
    return vdupq_n_f32(value);
}

INLINE vec fused(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vec larger(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

INLINE vec root(vec x)
{
    return vsqrtq_f32(x);
}

INLINE vec if_less(vec a, vec b, vec then, vec otherwise)
{
    return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

INLINE float sum_of(vec x)
{
    return vaddvq_f32(x);
}

INLINE float largest_of(vec x)
{
    return vmaxvq_f32(x);
}

INLINE void transpose_square(vec rows[LANES])
{
    vec low02 = vzip1q_f32(rows[0], rows[2]), high02 = vzip2q_f32(rows[0], rows[2]);
    vec low13 = vzip1q_f32(rows[1], rows[3]), high13 = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(low02, low13);
    rows[1] = vzip2q_f32(low02, low13);
    rows[2] = vzip1q_f32(high02, high13);
    rows[3] = vzip2q_f32(high02, high13);
}

#include "kernels/simd/all.h"

const bt_kernel_set bt_neon_set = {.name = "neon", SIMD_KERNELS};
#endif
