/* Folding builds a plain twin of the model, and saves it with values from the original. */
#include <stdlib.h>

#include "base/table.h"
#include "model/graph/graph.h"
#include "model/lora/residual.h"

/* Where one of the twin's parameters comes from. */
typedef struct {
    bool known;
    int param;
    const bt_projection *projection; /* whose residual is added; may be NULL */
} origin;

typedef struct {
    const baton_model *model;
    baton_fold_options options;
    bt_projections list;
    bool *untied; /* for each parameter: its users part ways, since their residuals differ */
    baton_model *twin;
    origin *origins;
    baton_residual *residual; /* of the parameter being written */
    const bt_projection *residual_of;
} folding;

static const baton_fold_options defaults = {.size = sizeof defaults};

void baton_fold_options_init(baton_fold_options *options, size_t size)
{
    bt_options_init(options, size, &defaults);
}

static void find_untied(folding *f)
{
    const baton_model *model = f->model;
    const char **first_user = BT_NEW(&f->list.arena, const char *, model->param_count);
    bool *shared = BT_NEW(&f->list.arena, bool, model->param_count);
    f->untied = BT_NEW(&f->list.arena, bool, model->param_count);
    if (f->list.arena.failed)
        return;
    for (int i = 0; i < model->layer_count; i++)
        for (int w = 0; w < model->layers[i].layer.weight_count; w++) {
            int param = model->layers[i].layer.weights[w].param;
            if (!first_user[param])
                first_user[param] = model->layers[i].module;
            shared[param] |= strcmp(first_user[param], model->layers[i].module) != 0;
        }
    for (int i = 0; i < f->list.count; i++)
        f->untied[f->list.items[i].weight] |=
            f->list.items[i].rank && shared[f->list.items[i].weight];
}

/* Edits the twin's graph: no factors, and a weight of its own for each user of an untied one. */
static void strip_graph(const folding *f)
{
    bool had_factors = false;
    for (int i = 0; i < f->twin->layer_count; i++) {
        const bt_model_layer *entry = &f->twin->layers[i];
        json_t *parts = json_object_get(entry->description, "parts");
        json_t *renamed = json_object_get(entry->description, "weights");
        json_object_del(entry->description, "lora");
        for (size_t k = 0; k < json_array_size(parts); k++)
            json_object_del(json_array_get(parts, k), "lora");
        for (int w = 0; w < entry->layer.weight_count; w++) {
            const bt_weight_slot *slot = &entry->layer.weights[w];
            bool is_factor = strstr(slot->role, "lora_") != NULL;
            had_factors |= is_factor;
            if (is_factor || f->untied[bt_names_find(&f->model->param_names, slot->name)])
                json_object_del(renamed, slot->role);
        }
    }
    if (had_factors) { /* these lists may name them */
        json_object_del(f->twin->graph, "train_only");
        json_object_del(f->twin->graph, "freeze");
    }
}

static baton_status build_twin(folding *f, baton_error *err)
{
    const baton_model *model = f->model;
    baton_status status =
        bt_model_from_json(&f->twin, model->document, model->source, NULL, NULL, err);
    if (status != BATON_OK)
        return status;
    json_t *document = json_incref(model->architecture ? model->document : f->twin->graph);
    strip_graph(f);
    status = bt_graph_rebuild(&f->twin, err);
    if (status != BATON_OK) {
        json_decref(document);
        return status;
    }
    f->twin->document = document;
    f->twin->architecture = model->architecture;
    f->twin->source = model->source;
    return BATON_OK;
}

static baton_status trace_slot(folding *f, const bt_layer *twin, const bt_weight_slot *slot,
                               origin found, baton_error *err)
{
    for (int i = 0; i < twin->weight_count; i++) {
        if (strcmp(twin->weights[i].role, slot->role) != 0)
            continue;
        origin *entry = &f->origins[twin->weights[i].param];
        int factor = found.projection ? found.projection->a : -1;
        if (entry->known && factor != (entry->projection ? entry->projection->a : -1))
            return bt_fail_input(err, "%s: the layers that share '%s' differ in their LoRA factors",
                                 f->model->source, slot->name);
        *entry = found;
    }
    return BATON_OK;
}

static baton_status trace_origins(folding *f, baton_error *err)
{
    bt_names layers = {0};
    f->origins = BT_NEW(&f->list.arena, origin, f->twin->param_count);
    baton_status status = f->origins ? BATON_OK : bt_fail_memory(err);
    for (int i = 0; i < f->twin->layer_count && status == BATON_OK; i++)
        if (!bt_names_put(&layers, f->twin->layers[i].layer.name, i))
            status = bt_fail_memory(err);

    const bt_projection *next = f->list.items, *end = next + f->list.count;
    for (int i = 0; i < f->model->layer_count; i++) {
        const bt_layer *layer = &f->model->layers[i].layer;
        int twin = bt_names_find(&layers, layer->name);
        for (int w = 0; w < layer->weight_count && status == BATON_OK; w++) {
            const bt_projection *here =
                next != end && next->layer == i && next->slot == w ? next++ : NULL;
            origin found = {true, layer->weights[w].param, here && here->rank ? here : NULL};
            if (twin >= 0)
                status =
                    trace_slot(f, &f->twin->layers[twin].layer, &layer->weights[w], found, err);
        }
    }
    bt_names_free(&layers);
    return status;
}

static baton_status choose_types(folding *f, baton_error *err)
{
    static const char *const names[] = {[BT_STORED_F32] = "float32",
                                        [BT_STORED_F16] = "float16",
                                        [BT_STORED_BF16] = "bfloat16",
                                        NULL};
    int chosen = -1;
    if (f->options.dtype && bt_choose(&chosen, f->options.dtype, names, "dtype", err) != BATON_OK)
        return BATON_EINPUT;
    for (int p = 0; p < f->twin->param_count; p++) {
        const bt_stored_tensor *stored = f->model->params[f->origins[p].param].stored;
        bt_param *param = &f->twin->params[p];
        if (param->shape.dtype != BT_FLOAT32)
            continue;
        if (chosen >= 0)
            param->saved_as = chosen;
        else if (stored && (stored->type == BT_STORED_F16 || stored->type == BT_STORED_BF16))
            param->saved_as = stored->type;
    }
    return BATON_OK;
}

static baton_status add_residual(folding *f, const bt_projection *projection, int64_t first,
                                 int64_t count, float *values, baton_error *err)
{
    baton_status status = BATON_OK;
    if (f->residual_of != projection) {
        baton_residual_free(f->residual);
        f->residual_of = projection;
        status = bt_residual_read(&f->residual, f->model, projection, f->options.seed, err);
    }
    if (status != BATON_OK)
        return status;
    int64_t width = projection->is_in_out ? projection->out : projection->in;
    int64_t first_row = first / width, rows = bt_ceil_div(first + count, width) - first_row;
    float *delta = malloc((size_t)(rows * width) * sizeof *delta);
    if (!delta)
        return bt_fail_memory(err);
    status = bt_residual_slice(f->residual, !projection->is_in_out, first_row, rows, delta, err);
    for (int64_t i = 0; i < count && status == BATON_OK; i++)
        values[i] += delta[first % width + i];
    free(delta);
    return status;
}

static baton_status read_folded(void *context, int param, int64_t first, int64_t count, void *out,
                                baton_error *err)
{
    folding *f = context;
    const origin *from = &f->origins[param];
    baton_status status =
        bt_model_read_range(f->model, from->param, f->options.seed, first, count, out, err);
    if (status == BATON_OK && from->projection)
        status = add_residual(f, from->projection, first, count, out, err);
    return status;
}

typedef struct {
    int folded, rounded, drawn, untied; /* counts of parameters */
} tally;

static tally count_changes(const folding *f)
{
    tally counts = {0};
    for (int p = 0; p < f->twin->param_count; p++) {
        const bt_param *from = &f->model->params[f->origins[p].param];
        bt_stored_type type = f->twin->params[p].saved_as;
        bool changes = f->origins[p].projection || !from->stored || from->stored->type != type;
        counts.folded += f->origins[p].projection != NULL;
        counts.rounded += changes && bt_stored_bytes(type) == 2;
        counts.drawn += !from->stored && from->init.kind != BT_INIT_CONSTANT;
        counts.untied += f->untied[f->origins[p].param];
    }
    return counts;
}

static void print_summary(bt_buffer *out, const folding *f, const char *folder, tally counts)
{
    char note[256];
    if (counts.folded)
        bt_buffer_printf(out, "Folded %d LoRA residual%s; wrote %s\n", counts.folded,
                         counts.folded == 1 ? "" : "s", folder);
    else
        bt_buffer_printf(out, "The model has no LoRA factors to fold; wrote %s\n", folder);
    if (counts.rounded)
        bt_print_wrapped(out, "note: ",
                         "Weights were summed in float32 and rounded once to 16 bits. That "
                         "rounding changes the outputs a little; --dtype float32 avoids it.");
    if (counts.untied)
        bt_print_wrapped(
            out, "note: ", "Tied weights had different residuals, so they are now separate.");
    bt_format(note, sizeof note,
              "No file holds the base weights, so they were drawn from seed %llu. It must be the "
              "seed that the adapter was trained with.",
              (unsigned long long)f->options.seed);
    if (counts.drawn && counts.folded)
        bt_print_wrapped(out, "note: ", note);
}

static baton_status summarise(char **out, const folding *f, const char *folder, baton_error *err)
{
    tally counts = count_changes(f);
    bt_buffer text = {0};
    if (f->options.json) {
        json_t *root = json_pack("{s:s, s:i, s:i, s:i, s:i, s:i}", "format", "baton-fold",
                                 "version", 1, "folded", counts.folded, "rounded", counts.rounded,
                                 "untied", counts.untied, "drawn_from_seed", counts.drawn);
        bt_json_print(&text, root, 1);
        json_decref(root);
    } else {
        print_summary(&text, f, folder, counts);
    }
    return bt_buffer_take(&text, out, err);
}

baton_status baton_model_fold(char **summary, const baton_model *model, const char *folder,
                              const baton_fold_options *options, baton_error *err)
{
    folding f = {.model = model, .options = defaults};
    if (options)
        bt_options_copy(&f.options, options);
    if (summary)
        *summary = NULL;
    baton_status status = bt_projections_list(&f.list, model, err);
    find_untied(&f);
    if (status == BATON_OK)
        status = f.list.arena.failed ? bt_fail_memory(err) : build_twin(&f, err);
    if (status == BATON_OK)
        status = trace_origins(&f, err);
    if (status == BATON_OK)
        status = choose_types(&f, err);
    if (status == BATON_OK)
        status = bt_model_save(f.twin, folder, read_folded, &f, err);
    if (status == BATON_OK && summary)
        status = summarise(summary, &f, folder, err);
    baton_residual_free(f.residual);
    baton_model_free(f.twin);
    bt_arena_free(&f.list.arena);
    return status;
}
