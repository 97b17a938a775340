#include "layers/dropping.h"

#include "base/common.h"
#include "base/random.h"
#include "kernels/kernels.h"
#include "kernels/set.h"

double bt_read_rate(bt_json at)
{
    double rate = bt_json_number(at, 0, 1, 0);
    if (rate < 1)
        return rate;
    bt_json_fail(at, "a dropout rate must be below 1");
    return 0;
}

typedef struct {
    const bt_mask *mask;
    float *y;
    const float *x, *addend;
    int64_t first;
} drop_job;

static void drop_share(const void *context, bt_share share)
{
    const drop_job *job = context;
    const bt_mask *mask = job->mask;
    int64_t at = share.begin, start = 0;
    for (int sample = 0; at < share.end; sample++) {
        int64_t next = bt_elements_before(mask->shape, mask->batch->offsets, sample + 1);
        int64_t count = BT_MIN(next - job->first, share.end) - at;
        if (count > 0) {
            uint64_t key = bt_sample_key(mask->layer, mask->batch, sample);
            bt_dropout dropout = bt_dropout_at(mask->rate, bt_random(key, (uint64_t)mask->stream));
            bt_kernels()->dropout(job->y + at, job->x + at, job->addend ? job->addend + at : NULL,
                                  count, job->first + at - start, &dropout);
            at += count;
        }
        start = next;
    }
}

void bt_drop(const bt_mask *mask, float *y, const float *x, const float *addend, int64_t first,
             int64_t count)
{
    bt_parallel(drop_share, &(drop_job){mask, y, x, addend, first}, count, 2);
}
