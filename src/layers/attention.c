/* The attention layer: its attributes, and dealing its groups of heads among the threads. */
#include <math.h>

#include "base/common.h"
#include "base/random.h"
#include "kernels/kernels.h"
#include "kernels/set.h"
#include "layers/attention_group.h"
#include "layers/dropping.h"
#include "layers/softcap.h"

enum { QUERIES, KEYS, VALUES };
enum { MAX_HEADS = 1 << 16 };

/* The input that holds the queries, keys or values. */
static int input_of(const bt_layer *layer, int role)
{
    return layer->input_count == 1 ? 0 : role;
}

static bool read_heads(const bt_layer *layer, bt_json attributes, bt_attention *config)
{
    if (layer->input_count != 1 && layer->input_count != 3)
        bt_json_fail(attributes, "attention takes 1 or 3 inputs, not %d", layer->input_count);
    for (int i = 0; i < layer->input_count; i++)
        if (bt_expect_dtype(layer, attributes, i, BT_FLOAT32) && layer->input_shapes[i].rank != 2)
            bt_json_fail(attributes, "input %d must have shape [positions, width], not %s", i + 1,
                         bt_shape_describe(&layer->input_shapes[i]).text);
    int heads = (int)bt_json_int(bt_json_need(attributes, "heads"), 1, MAX_HEADS, 1);
    int kv_heads = (int)bt_json_int(bt_json_get(attributes, "kv_heads"), 1, heads, heads);
    if (bt_setup_failed(attributes))
        return false;

    const bt_shape *first = &layer->input_shapes[0];
    int first_heads = layer->input_count == 1 ? heads + 2 * kv_heads : heads;
    if (heads % kv_heads != 0)
        bt_json_fail(attributes, "%d heads cannot share %d key and value heads evenly", heads,
                     kv_heads);
    if (bt_width(first) % first_heads != 0)
        bt_json_fail(attributes, "input 1 has shape %s, which does not split into %d heads",
                     bt_shape_describe(first).text, first_heads);
    *config = (bt_attention){heads, kv_heads, .width = bt_width(first) / first_heads};
    return !bt_setup_failed(attributes);
}

static void setup(bt_layer *layer, bt_json attributes, bt_arena *arena)
{
    bt_attention *config = bt_layer_configure(layer, attributes, arena, sizeof *config);
    if (!config || !read_heads(layer, attributes, config))
        return;
    config->causal = bt_json_bool(bt_json_get(attributes, "causal"), false);
    config->window = bt_json_int(bt_json_get(attributes, "window"), 1, BT_MAX_DIM, 0);
    config->scale = (float)bt_json_number(bt_json_get(attributes, "scale"), -1e20, 1e20,
                                          1 / sqrt((double)config->width));
    config->softcap = bt_read_softcap(bt_json_get(attributes, "softcap"));
    config->dropout = bt_read_rate(bt_json_get(attributes, "dropout"));
    config->rope = bt_rope_read(bt_json_get(attributes, "rope"), config->width, arena);
    if (config->window && !config->causal)
        bt_json_fail(attributes, "'window' needs 'causal'");

    layer->shape = layer->input_shapes[0];
    layer->shape.dims[1] = config->heads * config->width;
    bool same_length = config->causal || config->rope.pairs;
    bt_shape keys = layer->input_shapes[same_length ? 0 : input_of(layer, KEYS)];
    keys.dims[1] = config->kv_heads * config->width;
    config->most_keys = keys.dims[0];
    for (int i = 1; i < layer->input_count; i++)
        bt_expect_shape(layer, attributes, i, &keys);
}

/* The scratch buffer holds each thread's workspace, and then the angles. */
static size_t angles_offset(const bt_attention *config)
{
    return (size_t)bt_threads() * bt_attention_scratch_bytes(config);
}

static void needs(const bt_layer *layer, int samples, bt_layer_needs *needs)
{
    const bt_attention *config = layer->config;
    needs->input_pass_reads = BT_READS_DY | (BT_READS_INPUT(layer->input_count) - 1);
    needs->scratch_bytes = angles_offset(config) +
                           (size_t)(config->most_keys * 2 * config->rope.pairs) * sizeof(float);
    if (config->causal)
        needs->state_bytes =
            (size_t)samples * (size_t)config->kv_heads * bt_attention_cache_bytes(config);
}

typedef struct {
    const bt_layer *layer;
    const bt_call *call;
    bool backward;
    float *angles;
} attention_job;

static int64_t rows_before(const bt_shape *shape, const bt_batch *batch, int sample)
{
    return shape->ragged ? batch->offsets[sample] : shape->dims[0] * sample;
}

static int64_t length_of(const bt_shape *shape, const bt_batch *batch, int sample)
{
    return rows_before(shape, batch, sample + 1) - rows_before(shape, batch, sample);
}

static bt_heads heads_of(const attention_job *job, int role, int sample, int group)
{
    const bt_attention *config = job->layer->config;
    int input = input_of(job->layer, role);
    const bt_shape *shape = &job->layer->input_shapes[input];
    int64_t head = role == QUERIES ? group * (config->heads / config->kv_heads) : group;
    if (role != input)
        head += config->heads + (role == VALUES ? config->kv_heads : 0);
    int64_t at =
        rows_before(shape, job->call->batch, sample) * bt_width(shape) + head * config->width;
    float *dx = job->backward ? job->call->dx[input] : NULL;
    return (bt_heads){(const float *)job->call->x[input] + at, dx ? dx + at : NULL,
                      bt_width(shape)};
}

static void run_group(const attention_job *job, int sample, int index, void *scratch)
{
    const bt_layer *layer = job->layer;
    const bt_call *call = job->call;
    const bt_attention *config = layer->config;
    bt_attention_group group = {
        .config = config,
        .queries = length_of(&layer->shape, call->batch, sample),
        .keys = length_of(&layer->input_shapes[input_of(layer, KEYS)], call->batch, sample),
        .q = heads_of(job, QUERIES, sample, index),
        .k = heads_of(job, KEYS, sample, index),
        .v = heads_of(job, VALUES, sample, index),
        .y_stride = bt_width(&layer->shape),
        .angles = job->angles,
        .drops = config->dropout > 0 && call->batch->training,
        .dropout_key = bt_random(bt_sample_key(layer, call->batch, sample), (uint64_t)index),
        .scratch = scratch,
    };
    int64_t at = rows_before(&layer->shape, call->batch, sample) * group.y_stride +
                 group.y_stride / config->kv_heads * index;
    if (job->backward) {
        group.dy = call->dy + at;
        bt_attention_backward(&group);
        return;
    }
    if (call->state && config->causal) {
        size_t slot = (size_t)sample * (size_t)config->kv_heads + (size_t)index;
        group.cache = (char *)call->state + slot * bt_attention_cache_bytes(config);
        group.past = call->batch->past;
    }
    group.y = (float *)call->y + at;
    bt_attention_forward(&group);
}

/* Samples vary fastest, so that every thread gets both long and short ones. */
static void groups_share(const void *context, bt_share share)
{
    const attention_job *job = context;
    int samples = job->call->batch->samples;
    char *scratch = job->call->scratch;
    scratch += (size_t)share.thread * bt_attention_scratch_bytes(job->layer->config);
    for (int64_t i = share.begin; i < share.end; i++)
        run_group(job, (int)(i % samples), (int)(i / samples), scratch);
}

static void angles_share(const void *context, bt_share share)
{
    const attention_job *job = context;
    const bt_rope *rope = &((const bt_attention *)job->layer->config)->rope;
    for (int64_t i = share.begin; i < share.end; i++)
        bt_kernels()->angles(job->angles + 2 * rope->pairs * i, rope->frequencies,
                             (float)(job->call->batch->past + i), rope->pairs);
}

static void run(const bt_layer *layer, const bt_call *call, bool backward)
{
    const bt_attention *config = layer->config;
    const bt_batch *batch = call->batch;
    attention_job job = {layer, call, backward,
                         (void *)((char *)call->scratch + angles_offset(config))};
    int64_t longest = 0;
    for (int sample = 0; sample < batch->samples; sample++)
        longest = BT_MAX(longest, length_of(&layer->shape, batch, sample));
    if (config->rope.pairs)
        bt_parallel(angles_share, &job, longest, 8 * config->rope.pairs);
    int64_t keys = config->causal ? batch->past + longest : config->most_keys;
    bt_parallel(groups_share, &job, (int64_t)batch->samples * config->kv_heads,
                (1 + longest / 8) * 2 * keys * config->width);
}

static void forward(const bt_layer *layer, const bt_call *call)
{
    run(layer, call, false);
}

static void backward_input(const bt_layer *layer, const bt_call *call)
{
    run(layer, call, true);
}

const bt_layer_ops bt_attention_ops = {
    .type = "attention",
    .attributes = (const char *const[]){"heads", "kv_heads", "causal", "window", "scale", "softcap",
                                        "dropout", "rope", NULL},
    .setup = setup,
    .needs = needs,
    .forward = forward,
    .backward_input = backward_input,
};
