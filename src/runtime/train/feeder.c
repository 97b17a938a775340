#include "runtime/train/feeder.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/random.h"

struct baton_sample {
    const baton_model *model;
    bt_samples *samples; /* it is the one after their last */
    int length;
};

static void *next_part(const bt_samples *samples, const baton_model *model, int input)
{
    int64_t at = bt_elements_before(&model->inputs[input].shape, samples->offsets, samples->count);
    return (char *)samples->inputs[input] + at * BT_ELEMENT_BYTES;
}

void *baton_sample_input(baton_sample *sample, const char *name)
{
    for (int i = 0; name && i < sample->model->input_count; i++)
        if (strcmp(sample->model->inputs[i].name, name) == 0)
            return next_part(sample->samples, sample->model, i);
    return NULL;
}

void baton_sample_set_length(baton_sample *sample, int length)
{
    sample->length = length;
}

static void clear_sample(const baton_sample *sample)
{
    for (int i = 0; i < sample->model->input_count; i++) {
        const bt_model_input *input = &sample->model->inputs[i];
        void *values = next_part(sample->samples, sample->model, i);
        memset(values, 0, (size_t)bt_shape_elements(&input->shape) * BT_ELEMENT_BYTES);
        if (input->has_default && input->shape.dtype == BT_INT32)
            *(int32_t *)values = (int32_t)input->default_value;
        else if (input->has_default)
            *(float *)values = (float)input->default_value;
    }
}

static baton_status check_sample(const baton_sample *sample, baton_error *err)
{
    const baton_model *model = sample->model;
    if (model->sequence_length && (sample->length < 1 || sample->length > model->sequence_length))
        return bt_fail_input(err, "its length is %d, not from 1 to %d", sample->length,
                             model->sequence_length);
    for (int i = 0; i < model->input_count; i++) {
        const bt_model_input *input = &model->inputs[i];
        const int32_t *values = next_part(sample->samples, model, i);
        int64_t count = bt_elements_before(&input->shape, (int32_t[]){0, sample->length}, 1);
        for (int64_t e = 0; input->index_limit && e < count; e++)
            if ((values[e] < 0 || values[e] >= input->index_limit) &&
                !(input->is_target && values[e] == BT_IGNORED))
                return bt_fail_input(err, "%s[%" PRId64 "] is %d, not from 0 to %" PRId64,
                                     input->name, e, values[e], input->index_limit - 1);
    }
    return BATON_OK;
}

static baton_status append_from_callback(const bt_feeder *feeder, int64_t index,
                                         bt_samples *samples, baton_error *err)
{
    baton_sample sample = {feeder->model, samples, feeder->model->sequence_length};
    baton_error cause = {.message = "the data callback failed"};
    clear_sample(&sample);
    baton_status status =
        feeder->options->get_sample(feeder->options->context, index, &sample, &cause);
    if (status == BATON_OK)
        status = check_sample(&sample, &cause);
    if (status != BATON_OK)
        return bt_fail(err, status, "sample %" PRId64 ": %s", index, cause.message);
    samples->offsets[samples->count + 1] =
        samples->offsets[samples->count] + (feeder->model->sequence_length ? sample.length : 0);
    samples->count++;
    return BATON_OK;
}

int64_t bt_feeder_size(const bt_feeder *feeder)
{
    return feeder->dataset ? bt_example_count(feeder->dataset) : feeder->options->sample_count;
}

int64_t bt_feeder_index(const bt_feeder *feeder, int64_t position)
{
    int64_t size = bt_feeder_size(feeder);
    if (size == 0 || feeder->options->no_shuffle)
        return size ? position % size : position;
    uint64_t key = bt_hash_text(feeder->options->seed, "order");
    return bt_random_permute(bt_random(key, (uint64_t)(position / size)), position % size, size);
}

baton_status bt_feeder_fill(const bt_feeder *feeder, int64_t position, int count,
                            bt_samples *samples, baton_error *err)
{
    baton_status status = BATON_OK;
    samples->count = 0;
    for (int i = 0; status == BATON_OK && i < count; i++) {
        int64_t index = bt_feeder_index(feeder, position + i);
        int sides = bt_example_samples(feeder->dataset);
        for (int side = 0; feeder->dataset && side < sides; side++)
            bt_dataset_append(feeder->dataset, index * sides + side, samples);
        if (!feeder->dataset)
            status = append_from_callback(feeder, index, samples, err);
    }
    return status;
}

uint64_t bt_samples_hash(const bt_samples *samples, const baton_model *model)
{
    uint64_t hash = XXH3_64bits(samples->offsets, (size_t)(samples->count + 1) * sizeof(int32_t));
    for (int i = 0; i < model->input_count; i++) {
        const char *start = samples->inputs[i], *end = next_part(samples, model, i);
        hash = XXH3_64bits_withSeed(start, (size_t)(end - start), hash);
    }
    return hash;
}
