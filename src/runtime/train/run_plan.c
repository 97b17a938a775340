#include "runtime/train/run_plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "model/weights/frozen.h"
#include "runtime/measure/cache.h"
#include "runtime/measure/speeds.h"
#include "runtime/optimizer.h"
#include "runtime/outline.h"
#include "runtime/preference.h"
#include "runtime/program/plan_sharing.h"
#include "runtime/ranks/resources.h"
#include "runtime/routine.h"

/* The largest micro-batch that is timed; larger ones are priced by scaling. A higher limit makes
 * the start slower for nothing, since products reach their full rate at some hundred rows. */
enum { MEASURED_TOKENS = 4096, MEASURED_SAMPLES = 1024 };

/* Whoever quantizes puts memory first. Past this many tokens in a micro-batch, products gain some
 * percent, while the activations grow to several times the weights. */
enum { TOKENS_BESIDE_QUANTIZED = 256 };

/* What a rank takes for gradients on their way and for writing files, unless the model is smaller:
 * about a flow's window of buckets. */
#define BUFFER_BYTES 8e6

/* Searches that may end in a plan which does not fit. Each costs its time again; the second knows
 * what the first used up, and the third is a spare. */
enum { SEARCHES = 3 };

static baton_status check_flags(const baton_plan *plan, const baton_train_options *options,
                                baton_error *err)
{
    if (options->stages || options->schedule || options->recompute)
        return bt_fail_input(err,
                             "%s: a plan already fixes the stages, schedule and recomputation; "
                             "leave out either it or those options",
                             plan->source);
    if (options->global_batch && options->global_batch != plan->global_batch)
        return bt_fail_input(err, "%s: is for a global batch of %d, not %d", plan->source,
                             plan->global_batch, options->global_batch);
    if (options->micro_batch && options->micro_batch != plan->micro_batch)
        return bt_fail_input(err, "%s: is for micro-batches of %d, not %d", plan->source,
                             plan->micro_batch, options->micro_batch);
    return BATON_OK;
}

/* Finds a plan for another model or rank count before any time goes into measuring. */
static baton_status check_stages(const baton_plan *plan, const baton_model *model, int ranks,
                                 baton_error *err)
{
    if (plan->program_count && plan->program_count != ranks)
        return bt_fail_input(err, "%s: is for %d ranks, but the job has %d", plan->source,
                             plan->program_count, ranks);
    baton_profile *outline = NULL;
    int *stage_of = calloc((size_t)model->node_count, sizeof *stage_of);
    baton_status status =
        stage_of ? bt_model_outline(&outline, model, &(int){1}, 1, err) : bt_fail_memory(err);
    if (status == BATON_OK)
        status = bt_plan_locate(stage_of, plan, outline, ranks, err);
    baton_profile_free(outline);
    free(stage_of);
    return status;
}

baton_status bt_run_plan_read(bt_run_plan *run_plan, baton_team *team, const baton_model *model,
                              baton_train_options *options, baton_error *err)
{
    baton_status status = BATON_OK;
    int batches[] = {options->global_batch, options->micro_batch};
    if (options->plan && team->rank == 0) {
        status = baton_plan_load(&run_plan->plan, options->plan, err);
        if (status == BATON_OK)
            status = check_flags(run_plan->plan, options, err);
        if (status == BATON_OK)
            status = check_stages(run_plan->plan, model, team->size, err);
        if (status == BATON_OK) {
            batches[0] = run_plan->plan->global_batch;
            batches[1] = run_plan->plan->micro_batch;
        }
    }
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = bt_team_broadcast(team, batches, sizeof batches, 0, err);
    if (status == BATON_OK && options->plan) {
        options->global_batch = batches[0];
        options->micro_batch = batches[1];
    }
    return status;
}

static double heaviest_node_bytes(const baton_model *model)
{
    double heaviest = 0, bytes = 0;
    for (int i = 0; i < model->layer_count; i++) {
        const bt_layer *layer = &model->layers[i].layer;
        if (model->nodes[model->layers[i].node].first_layer == i)
            bytes = 0;
        for (int slot = 0; slot < layer->weight_count; slot++) {
            const bt_param *param = &model->params[layer->weights[slot].param];
            bytes += (double)bt_param_bytes(param, bt_form_in_training(param));
        }
        heaviest = fmax(heaviest, bytes);
    }
    return heaviest;
}

static bool measures_alongside(const baton_team *team, const baton_model *model,
                               double machine_room)
{
    /* A trial holds the weights and their gradients; the same again is a guess for the rest. */
    enum { WITH_GRADIENTS_AND_SLACK = 4 };
    const bt_member *own = &team->members[team->rank];
    return own->machine == team->members[0].machine && !own->share.shared &&
           WITH_GRADIENTS_AND_SLACK * heaviest_node_bytes(model) * (team->rank + 1) < machine_room;
}

/* Where memory allows, the other ranks on rank 0's machine measure too, and drop their results: in
 * training they will compete for its caches and memory just the same. */
static baton_status get_profile(bt_run_plan *run_plan, double *unit_flops, baton_team *team,
                                const baton_model *model, const baton_measure_options *measuring,
                                double machine_room, baton_error *err)
{
    uint64_t key = bt_profile_key(team, model, measuring);
    double flops_now = *unit_flops;
    if (team->rank == 0)
        run_plan->profile = bt_recall_profile(key, unit_flops);
    bool recalled = run_plan->profile != NULL;
    /* The profile's own long timings say more than the ratio of two short probes. */
    if (!recalled || bt_speed_unchanged(flops_now, *unit_flops))
        *unit_flops = flops_now;
    baton_status status = bt_team_broadcast(team, &recalled, sizeof recalled, 0, err);
    if (status != BATON_OK || recalled)
        return status;

    bt_team_log(team, "measuring the model's layers");
    if (team->rank == 0)
        status = baton_profile_measure(&run_plan->profile, team, model, measuring, err);
    else if (measures_alongside(team, model, machine_room))
        baton_profile_measure(&run_plan->profile, team, model, measuring, NULL);
    if (status == BATON_OK && team->rank == 0)
        bt_remember_profile(key, run_plan->profile, flops_now);
    return baton_team_agree(team, status, err);
}

static baton_status find_plan(bt_run_plan *run_plan, const baton_train_options *options,
                              int min_micro_batch, baton_error *err)
{
    baton_plan_options search;
    baton_plan_options_init(&search, sizeof search);
    search.optimizer_scale = 2 + bt_optimizer_state_count(options->optimizer);
    if (options->plan)
        return baton_plan_price(run_plan->plan, run_plan->profile, run_plan->cluster, &search, err);
    search.global_batch = options->global_batch;
    search.micro_batch = options->micro_batch;
    search.min_micro_batch = min_micro_batch;
    search.stages = options->stages;
    search.use_all_devices = options->stages > 0;
    search.schedule = options->schedule ? options->schedule : search.schedule;
    search.recompute = options->recompute ? options->recompute : search.recompute;
    baton_plan_free(run_plan->plan);
    baton_status status =
        baton_plan_search(&run_plan->plan, run_plan->profile, run_plan->cluster, &search, err);
    baton_plan *leaner;
    search.micro_batch = run_plan->largest_wanted;
    if (status == BATON_OK && run_plan->plan->micro_batch > run_plan->largest_wanted &&
        baton_plan_search(&leaner, run_plan->profile, run_plan->cluster, &search, NULL) ==
            BATON_OK) {
        baton_plan_free(run_plan->plan);
        run_plan->plan = leaner;
    }
    return status;
}

static baton_status place_layers(bt_layer_placement *out, const bt_run_plan *run_plan,
                                 const baton_model *model, int ranks, bt_arena *arena,
                                 baton_error *err)
{
    int *stage_of = BT_NEW(arena, int, model->node_count);
    baton_status status =
        stage_of ? bt_plan_locate(stage_of, run_plan->plan, run_plan->profile, ranks, err)
                 : bt_fail_memory(err);
    baton_plan counted = run_plan->has_pairs ? bt_plan_in_samples(run_plan->plan) : *run_plan->plan;
    const baton_plan *plan = bt_arena_copy(arena, &counted, 1, sizeof counted);
    if (status == BATON_OK &&
        (!plan || !bt_layer_placement_create(out, model, plan, stage_of, arena)))
        status = bt_fail_memory(err);
    return status;
}

/* Rounded weights only save time, so they take memory that every rank has to spare, and never
 * decide whether a plan fits. */
static baton_status add_rounded_weights(bt_run_plan *run_plan, const baton_model *model, int ranks,
                                        baton_error *err)
{
    const double fullest = 0.8; /* of a rank's memory; the rest is for what predictions miss */
    bt_arena arena = {0};
    bt_layer_placement placement;
    int count = run_plan->plan->program_count;
    double *peaks = run_plan->plan->predicted.peak_memory_bytes;
    double *added = BT_NEW(&arena, double, count);
    baton_status status = place_layers(&placement, run_plan, model, ranks, &arena, err);
    bool fits = status == BATON_OK && added;
    for (int rank = 0; fits && rank < count; rank++) {
        added[rank] = (double)bt_count_rounded_weights(&placement, rank, &arena);
        fits = added[rank] == 0 ||
               (added[rank] > 0 &&
                peaks[rank] + added[rank] <= fullest * run_plan->cluster->devices[rank].memory);
    }
    for (int rank = 0; fits && rank < count; rank++)
        peaks[rank] += added[rank];
    run_plan->keeps_rounded = fits;
    bt_arena_free(&arena);
    return status;
}

/* Prices the plan again, now with its own tapes. A profile has one overhead for all ranks, so the
 * longest tape counts. */
static baton_status price_with_tapes(double *tape_bytes, bt_run_plan *run_plan,
                                     const baton_model *model, int ranks, double overhead,
                                     baton_error *err)
{
    bt_arena arena = {0};
    bt_layer_placement placement;
    baton_status status = place_layers(&placement, run_plan, model, ranks, &arena, err);
    *tape_bytes = 0;
    for (int rank = 0; status == BATON_OK && rank < run_plan->plan->program_count; rank++)
        *tape_bytes = fmax(*tape_bytes, bt_estimate_tape_bytes(&placement, rank));
    bt_arena_free(&arena);
    if (status != BATON_OK)
        return status;
    run_plan->profile->device_overhead_bytes = overhead + *tape_bytes;
    return baton_plan_price(run_plan->plan, run_plan->profile, run_plan->cluster, NULL, err);
}

static baton_status describe_cluster(bt_run_plan *run_plan, const baton_team *team,
                                     bt_reading *readings, double unit_flops, double memory_limit,
                                     baton_error *err)
{
    bt_read_memory(&readings[0], team);
    baton_cluster_free(run_plan->cluster);
    baton_status status =
        bt_cluster_from_readings(&run_plan->cluster, team, readings, unit_flops, err);
    for (int rank = 0; status == BATON_OK && memory_limit > 0 && rank < team->size; rank++) {
        bt_device *device = &run_plan->cluster->devices[rank];
        device->memory = fmin(device->memory, memory_limit);
    }
    return status;
}

/* Two things are known only after a search: the address space that it has used up on this rank, and
 * the size of its plan's tapes. So the plan is checked, and the search repeated with both. Where
 * the tapes then leave no room, larger micro-batches shorten them. */
static baton_status plan_on_first_rank(bt_run_plan *run_plan, const baton_team *team,
                                       const baton_model *model, bt_reading *readings,
                                       double unit_flops, const baton_train_options *options,
                                       baton_error *err)
{
    double limit = options->memory_limit, tape_bytes = 0;
    baton_status status = describe_cluster(run_plan, team, readings, unit_flops, limit, err);
    double overhead = readings[0].resident_bytes +
                      fmin(BUFFER_BYTES, bt_profile_parameter_bytes(run_plan->profile));
    baton_error shortfall = {.status = BATON_OK}; /* of the last plan that was found */
    int left = options->plan ? 1 : SEARCHES, micro_batch = 0, min_micro_batch = 0;
    while (status == BATON_OK && left > 0) {
        run_plan->profile->device_overhead_bytes = overhead + tape_bytes;
        status = find_plan(run_plan, options, min_micro_batch, err);
        if (status == BATON_EINPUT && shortfall.status != BATON_OK) {
            if (options->micro_batch || micro_batch > options->global_batch / 2)
                return bt_fail_input(err, "%s", shortfall.message);
            min_micro_batch = micro_batch *= 2;
            tape_bytes /= 2;
            status = BATON_OK;
            continue;
        }
        if (status == BATON_OK)
            status = describe_cluster(run_plan, team, readings, unit_flops, limit, err);
        if (status == BATON_OK)
            status = price_with_tapes(&tape_bytes, run_plan, model, team->size, overhead, err);
        if (status != BATON_OK ||
            baton_plan_check_memory(run_plan->plan, run_plan->cluster, &shortfall) == BATON_OK)
            return status;
        micro_batch = run_plan->plan->micro_batch;
        left--;
    }
    return status != BATON_OK ? status : bt_fail_input(err, "%s", shortfall.message);
}

static int largest_wanted(const baton_model *model, const baton_train_options *options,
                          int typical_length)
{
    if (options->micro_batch || !typical_length || !bt_model_trains_quantized(model))
        return options->global_batch;
    int size = BT_MAX(TOKENS_BESIDE_QUANTIZED / typical_length, 1);
    while (options->global_batch % size != 0)
        size--;
    return size;
}

baton_status bt_run_plan_settle(bt_run_plan *run_plan, baton_team *team, const baton_model *model,
                                const baton_train_options *options, int typical_length,
                                baton_error *err)
{
    int tokens = typical_length * (run_plan->has_pairs ? BT_SIDES : 1);
    int worth_measuring = tokens ? BT_MAX(MEASURED_TOKENS / tokens, 2) : MEASURED_SAMPLES;
    run_plan->largest_wanted = largest_wanted(model, options, tokens);
    baton_measure_options measuring = {
        .size = sizeof measuring,
        .largest_batch = BT_MIN(run_plan->largest_wanted, worth_measuring),
        .only_batch = options->micro_batch,
        .typical_length = typical_length,
        .pairs = run_plan->has_pairs,
        .optimizer_state = bt_optimizer_state_count(options->optimizer),
    };
    bt_reading *readings = calloc((size_t)team->size, sizeof *readings);
    baton_status status = baton_team_agree(team, readings ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK && readings)
        status = bt_probe(readings, team, model->precision, err);
    if (status == BATON_OK && readings) {
        if (team->rank == 0)
            bt_reuse_earlier_readings(readings, team, model->precision);
        double unit_flops = readings[0].flops;
        status = get_profile(run_plan, &unit_flops, team, model, &measuring,
                             readings[0].machine_room, err);
        if (status == BATON_OK && team->rank == 0)
            status = plan_on_first_rank(run_plan, team, model, readings, unit_flops, options, err);
        if (status == BATON_OK && team->rank == 0)
            status = add_rounded_weights(run_plan, model, team->size, err);
        status = bt_share_plan(&run_plan->plan, team, status, err);
    }
    if (status == BATON_OK)
        status = bt_team_broadcast(team, &run_plan->keeps_rounded, sizeof(bool), 0, err);
    free(readings);
    return status;
}

/* Moves a file of the user's out of the way. */
static const char *make_room(char path[PATH_MAX], const char *folder, const char *name,
                             bool is_new_run)
{
    char aside[PATH_MAX];
    bt_format(aside, sizeof aside, "%s.orig", bt_path_join(path, folder, name));
    if (is_new_run && bt_path_exists(path) && !bt_path_exists(aside))
        bt_rename(path, aside, NULL);
    return path;
}

baton_status bt_run_plan_save(const bt_run_plan *run_plan, const char *folder, bool is_new_run,
                              baton_error *err)
{
    char path[PATH_MAX];
    baton_status status = baton_profile_save(
        run_plan->profile, make_room(path, folder, "profile.json", is_new_run), err);
    if (status == BATON_OK)
        status = baton_cluster_save(run_plan->cluster,
                                    make_room(path, folder, "cluster.json", is_new_run), err);
    if (status == BATON_OK)
        status =
            baton_plan_save(run_plan->plan, make_room(path, folder, "plan.json", is_new_run), err);
    return status;
}

void bt_run_plan_free(bt_run_plan *run_plan)
{
    baton_plan_free(run_plan->plan);
    baton_profile_free(run_plan->profile);
    baton_cluster_free(run_plan->cluster);
    *run_plan = (bt_run_plan){0};
}
