#include "layers/by_samples.h"

#include "base/common.h"
#include "kernels/kernels.h"
#include "kernels/vector.h"

typedef struct {
    const bt_layer *layer;
    const bt_call *call;
    bt_pass_function *pass;
    size_t own_bytes;
    int parts;
} job;

typedef struct {
    void *scratch;
    float *dw[BT_MAX_WEIGHTS];
} workspace;

static workspace carve_workspace(bt_carver *carver, const bt_layer *layer, size_t own_bytes)
{
    workspace w = {.scratch = bt_carve(carver, bt_ceil_div((int64_t)own_bytes, BT_ELEMENT_BYTES))};
    for (int i = 0; i < layer->weight_count; i++)
        w.dw[i] = bt_carve(carver, bt_shape_elements(&layer->weights[i].shape));
    return w;
}

size_t bt_by_samples_scratch(const bt_layer *layer, int samples, size_t own_bytes)
{
    bt_carver one = {0};
    carve_workspace(&one, layer, own_bytes);
    return one.used * (size_t)BT_MIN(samples, bt_threads());
}

static workspace workspace_of(const job *j, int64_t part)
{
    bt_carver carver = {j->call->scratch,
                        (size_t)part * bt_by_samples_scratch(j->layer, 1, j->own_bytes)};
    return carve_workspace(&carver, j->layer, j->own_bytes);
}

static void run_part(const job *j, int64_t part)
{
    bt_call call = *j->call;
    bt_batch batch = *call.batch;
    int64_t first = batch.samples * part / j->parts;
    int64_t in = first * bt_shape_elements(&j->layer->input_shapes[0]);
    int64_t out = first * bt_shape_elements(&j->layer->shape);
    workspace own = workspace_of(j, part);
    batch.samples = (int)(batch.samples * (part + 1) / j->parts - first);
    call.batch = &batch;
    call.x[0] = call.x[0] ? (const float *)call.x[0] + in : NULL;
    call.dx[0] = call.dx[0] ? call.dx[0] + in : NULL;
    call.y = call.y ? (float *)call.y + out : NULL;
    call.dy = call.dy ? call.dy + out : NULL;
    call.scratch = own.scratch;
    for (int i = 0; part > 0 && i < j->layer->weight_count; i++) {
        call.dw[i] = call.dw[i] ? own.dw[i] : NULL;
        call.accumulate[i] = false;
    }
    j->pass(j->layer, &call);
}

static void run_parts(const void *context, bt_share parts)
{
    for (int64_t part = parts.begin; part < parts.end; part++)
        run_part(context, part);
}

void bt_by_samples(const bt_layer *layer, const bt_call *call, bt_pass_function *pass,
                   size_t own_bytes, bool writes_weights)
{
    job j = {layer, call, pass, own_bytes, BT_MIN(call->batch->samples, bt_threads())};
    int64_t each = bt_shape_elements(&layer->input_shapes[0]) + bt_shape_elements(&layer->shape);
    bt_parallel(run_parts, &j, j.parts, 4 * each * call->batch->samples / j.parts);
    for (int part = 1; writes_weights && part < j.parts; part++)
        for (int i = 0; i < layer->weight_count; i++)
            if (call->dw[i])
                bt_vector_add(call->dw[i], call->dw[i], workspace_of(&j, part).dw[i],
                              bt_shape_elements(&layer->weights[i].shape));
}
