#include "layers/arrays.h"

#include <string.h>

#include "kernels/kernels.h"
#include "kernels/set.h"

typedef struct {
    float *out;
    const float *x, *addend;
    float factor;
} scale_job;

static void scale_share(const void *context, bt_share share)
{
    const scale_job *job = context;
    bt_kernels()->scale(job->out + share.begin, job->x + share.begin, job->factor,
                        job->addend ? job->addend + share.begin : NULL, share.end - share.begin);
}

void bt_array_scale(float *out, const float *x, float factor, const float *addend, int64_t count)
{
    bt_parallel(scale_share, &(scale_job){out, x, addend, factor}, count, 1);
}

static void clear_share(const void *context, bt_share share)
{
    float *const *out = context;
    memset(*out + share.begin, 0, (size_t)(share.end - share.begin) * sizeof(float));
}

void bt_array_clear(float *out, int64_t count)
{
    bt_parallel(clear_share, &out, count, 1);
}
