#include "runtime/planning/run_plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "model/weights/frozen.h"
#include "runtime/measure/cache.h"
#include "runtime/measure/speeds.h"
#include "runtime/optimizer.h"
#include "runtime/outline.h"
#include "runtime/preference.h"
#include "runtime/program/plan_sharing.h"
#include "runtime/ranks/resources.h"
#include "runtime/routine.h"

/* The largest micro-batch in the profile; larger ones are priced by scaling. A higher limit makes
 * the start slower for nothing, since products reach their full rate at some hundred rows. */
enum { MEASURED_TOKENS = 4096, MEASURED_SAMPLES = 1024 };

/* Whoever quantizes puts memory first. Past this many tokens in a micro-batch, products gain some
 * percent, while the activations grow to several times the weights. */
enum { TOKENS_BESIDE_QUANTIZED = 256 };

/* What a rank takes for gradients on their way and for writing files, unless the model is smaller:
 * about a flow's window of buckets. */
#define BUFFER_BYTES 8e6

/* A plan with this many micro-batches for each rank is preferred if it takes at most this much
 * longer, which is about the noise between two sizes in a profile. With a rank at half speed, 1, 2
 * and 4 of them allow gains of about 1.1, 1.3 and 1.4. */
enum { BATCHES_TO_DEAL = 4 };
#define DEALING_PRICE 1.03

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

baton_plan_options bt_run_search_options(const baton_train_options *options)
{
    baton_plan_options search;
    baton_plan_options_init(&search, sizeof search);
    search.optimizer_scale = 2 + bt_optimizer_state_count(options->optimizer);
    search.global_batch = options->global_batch;
    search.micro_batch = options->micro_batch;
    search.stages = options->stages;
    search.use_all_devices = options->stages > 0;
    search.schedule = options->schedule ? options->schedule : search.schedule;
    search.recompute = options->recompute ? options->recompute : search.recompute;
    return search;
}

static int sample_tokens(const bt_run_setting *run)
{
    return run->typical_length * (run->has_pairs ? BT_SIDES : 1);
}

/* A larger micro-batch is taken only if no plan has this one. */
static int largest_wanted(const bt_run_setting *run)
{
    const baton_train_options *options = run->options;
    if (options->micro_batch || !run->typical_length || !bt_model_trains_quantized(run->model))
        return options->global_batch;
    int size = BT_MAX(TOKENS_BESIDE_QUANTIZED / sample_tokens(run), 1);
    while (options->global_batch % size != 0)
        size--;
    return size;
}

static baton_measure_options what_to_measure(const bt_run_setting *run)
{
    int tokens = sample_tokens(run);
    int worth_measuring = tokens ? BT_MAX(MEASURED_TOKENS / tokens, 2) : MEASURED_SAMPLES;
    return (baton_measure_options){
        .size = sizeof(baton_measure_options),
        .largest_batch = BT_MIN(largest_wanted(run), worth_measuring),
        .only_batch = run->options->micro_batch,
        .typical_length = run->typical_length,
        .pairs = run->has_pairs,
        .optimizer_state = bt_optimizer_state_count(run->options->optimizer),
    };
}

/* Collective. A step waits for whichever rank is the slowest just then, so the slowest of those
 * that have measured sets the profile's pace. */
static baton_status take_slowest_pace(baton_profile *profile, baton_team *team,
                                      const bt_reading *readings, baton_error *err)
{
    double *work = calloc((size_t)bt_team_collected(team), sizeof *work), slowest = 0;
    baton_status status = baton_team_agree(team, work ? BATON_OK : bt_fail_memory(err), err);
    for (int node = 0; work && profile && node < profile->node_count; node++)
        *work += bt_cost_seconds(profile->nodes[node].costs[0]);
    if (status == BATON_OK)
        status = bt_team_collect(team, work, sizeof *work, err);
    if (status == BATON_OK && work && profile && team->rank == 0 && *work > 0) {
        for (int rank = 0; rank < team->size; rank++)
            slowest = fmax(slowest,
                           work[rank] * bt_relative_speed(readings[rank].flops, readings[0].flops));
        bt_profile_scale_times(profile, slowest / *work);
    }
    free(work);
    return status;
}

/* Where memory allows, the other ranks on rank 0's machine measure too: in training they will
 * compete for its caches and memory just the same. */
static baton_status get_profile(bt_run_plan *run_plan, const bt_reading *readings, baton_error *err)
{
    bt_run_setting *run = &run_plan->setting;
    baton_team *team = run->team;
    baton_measure_options measuring = what_to_measure(run);
    run->cache_key = bt_profile_key(team, run->model, &measuring);
    if (team->rank == 0)
        run_plan->profile = bt_recall_profile(run->cache_key, &run->unit_flops);
    bool recalled = run_plan->profile != NULL;
    /* The profile's own long timings say more than the ratio of two short probes. */
    if (!recalled || bt_speed_unchanged(readings[0].flops, run->unit_flops))
        run->unit_flops = readings[0].flops;
    baton_status status = bt_team_broadcast(team, &recalled, sizeof recalled, 0, err);
    if (status != BATON_OK || recalled)
        return status;

    bt_team_log(team, "measuring the model's layers");
    if (team->rank == 0)
        status = baton_profile_measure(&run_plan->profile, team, run->model, &measuring, err);
    else if (measures_alongside(team, run->model, readings[0].machine_room))
        baton_profile_measure(&run_plan->profile, team, run->model, &measuring, NULL);
    status = baton_team_agree(team, status, err);
    if (status == BATON_OK)
        status = take_slowest_pace(run_plan->profile, team, readings, err);
    if (status == BATON_OK && team->rank == 0)
        bt_remember_profile(run->cache_key, run_plan->profile, run->unit_flops);
    return status;
}

static void take_if_within(bt_run_plan *run_plan, const baton_plan_options *search, double seconds)
{
    baton_plan *other;
    if (baton_plan_search(&other, run_plan->profile, run_plan->cluster, search, NULL) == BATON_OK &&
        baton_plan_step_seconds(other) <= seconds)
        BT_SWAP(other, run_plan->plan);
    baton_plan_free(other);
}

/* The micro-batch stays for the whole run, and work can move off a slow rank only in whole ones. */
static void leave_room_to_deal(bt_run_plan *run_plan, baton_plan_options *search)
{
    int ranks = bt_plan_used_devices(run_plan->plan), size = run_plan->plan->micro_batch;
    double limit = DEALING_PRICE * baton_plan_step_seconds(run_plan->plan);
    while (ranks > 1 && size > 1 && search->global_batch / size < ranks * BATCHES_TO_DEAL) {
        for (size /= 2; search->global_batch % size != 0;)
            size--;
        search->micro_batch = size;
        if (size >= search->min_micro_batch)
            take_if_within(run_plan, search, limit);
    }
}

static baton_status find_plan(bt_run_plan *run_plan, int min_micro_batch, baton_error *err)
{
    baton_plan_options search = bt_run_search_options(run_plan->setting.options);
    if (run_plan->setting.options->plan)
        return baton_plan_price(run_plan->plan, run_plan->profile, run_plan->cluster, &search, err);
    search.min_micro_batch = min_micro_batch;
    baton_plan_free(run_plan->plan);
    double start = bt_now();
    baton_status status =
        baton_plan_search(&run_plan->plan, run_plan->profile, run_plan->cluster, &search, err);
    run_plan->search_seconds = bt_now() - start;
    if (status != BATON_OK || run_plan->setting.options->micro_batch)
        return status;
    search.micro_batch = largest_wanted(&run_plan->setting);
    if (run_plan->plan->micro_batch > search.micro_batch)
        take_if_within(run_plan, &search, INFINITY);
    leave_room_to_deal(run_plan, &search);
    return BATON_OK;
}

baton_status bt_run_plan_place(bt_layer_placement *out, const bt_run_plan *run_plan,
                               bt_arena *arena, baton_error *err)
{
    const baton_model *model = run_plan->setting.model;
    int ranks = run_plan->setting.team->size;
    int *stage_of = BT_NEW(arena, int, model->node_count);
    baton_status status =
        stage_of ? bt_plan_locate(stage_of, run_plan->plan, run_plan->profile, ranks, err)
                 : bt_fail_memory(err);
    baton_plan counted =
        run_plan->setting.has_pairs ? bt_plan_in_samples(run_plan->plan) : *run_plan->plan;
    const baton_plan *plan = bt_arena_copy(arena, &counted, 1, sizeof counted);
    if (status == BATON_OK &&
        (!plan || !bt_layer_placement_create(out, model, plan, stage_of, arena)))
        status = bt_fail_memory(err);
    return status;
}

/* Rounded weights only save time, so they take memory that every rank has to spare, and never
 * decide whether a plan fits. */
static baton_status add_rounded_weights(bt_run_plan *run_plan, baton_error *err)
{
    const double fullest = 0.8; /* of a rank's memory; the rest is for what predictions miss */
    bt_arena arena = {0};
    bt_layer_placement placement;
    int count = run_plan->plan->program_count;
    double *peaks = run_plan->plan->predicted.peak_memory_bytes;
    double *added = BT_NEW(&arena, double, count);
    baton_status status = bt_run_plan_place(&placement, run_plan, &arena, err);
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
static baton_status price_with_tapes(double *tape_bytes, bt_run_plan *run_plan, baton_error *err)
{
    bt_arena arena = {0};
    bt_layer_placement placement;
    baton_status status = bt_run_plan_place(&placement, run_plan, &arena, err);
    *tape_bytes = 0;
    for (int rank = 0; status == BATON_OK && rank < run_plan->plan->program_count; rank++)
        *tape_bytes = fmax(*tape_bytes, bt_estimate_tape_bytes(&placement, rank));
    bt_arena_free(&arena);
    if (status != BATON_OK)
        return status;
    run_plan->profile->device_overhead_bytes = run_plan->setting.process_bytes + *tape_bytes;
    return baton_plan_price(run_plan->plan, run_plan->profile, run_plan->cluster, NULL, err);
}

baton_plan *bt_plan_copy(const baton_plan *plan)
{
    bt_buffer text = {0};
    baton_plan bare = *plan, *copy = NULL;
    bare.profile_json = bare.cluster_json = NULL;
    bt_plan_print(&text, &bare);
    if (!text.failed)
        bt_plan_parse(&copy, text.data, "the plan", NULL);
    bt_buffer_free(&text);
    return copy;
}

baton_status bt_run_plan_derive(bt_run_plan *out, const bt_run_plan *like, const baton_plan *plan,
                                const baton_profile *profile, const baton_cluster *cluster,
                                baton_error *err)
{
    *out = (bt_run_plan){like->setting, bt_plan_copy(plan), bt_profile_copy(profile),
                         bt_cluster_copy(cluster), .search_seconds = like->search_seconds};
    if (!out->plan || !out->profile || !out->cluster)
        return bt_fail_memory(err);
    baton_status status = price_with_tapes(&(double){0}, out, err);
    return status == BATON_OK ? add_rounded_weights(out, err) : status;
}

static baton_status describe_cluster(bt_run_plan *run_plan, bt_reading *readings, baton_error *err)
{
    const baton_team *team = run_plan->setting.team;
    double memory_limit = run_plan->setting.options->memory_limit;
    bt_read_memory(&readings[0], team);
    baton_cluster_free(run_plan->cluster);
    baton_status status = bt_cluster_from_readings(&run_plan->cluster, team, readings,
                                                   run_plan->setting.unit_flops, err);
    for (int rank = 0; status == BATON_OK && memory_limit > 0 && rank < team->size; rank++) {
        bt_device *device = &run_plan->cluster->devices[rank];
        device->memory = fmin(device->memory, memory_limit);
    }
    return status;
}

/* Two things are known only after a search: the address space that it has used up on this rank, and
 * the size of its plan's tapes. So the plan is checked, and the search repeated with both. Where
 * the tapes then leave no room, larger micro-batches shorten them. */
static baton_status plan_on_first_rank(bt_run_plan *run_plan, bt_reading *readings,
                                       baton_error *err)
{
    const baton_train_options *options = run_plan->setting.options;
    double tape_bytes = 0;
    baton_status status = describe_cluster(run_plan, readings, err);
    run_plan->setting.process_bytes =
        readings[0].resident_bytes +
        fmin(BUFFER_BYTES, bt_profile_parameter_bytes(run_plan->profile));
    baton_error shortfall = {.status = BATON_OK}; /* of the last plan that was found */
    int left = options->plan ? 1 : SEARCHES, micro_batch = 0, min_micro_batch = 0;
    while (status == BATON_OK && left > 0) {
        run_plan->profile->device_overhead_bytes = run_plan->setting.process_bytes + tape_bytes;
        status = find_plan(run_plan, min_micro_batch, err);
        if (status == BATON_EINPUT && shortfall.status != BATON_OK) {
            if (options->micro_batch || micro_batch > options->global_batch / 2)
                return bt_fail_input(err, "%s", shortfall.message);
            min_micro_batch = micro_batch *= 2;
            tape_bytes /= 2;
            status = BATON_OK;
            continue;
        }
        if (status == BATON_OK)
            status = describe_cluster(run_plan, readings, err);
        if (status == BATON_OK)
            status = price_with_tapes(&tape_bytes, run_plan, err);
        if (status != BATON_OK ||
            baton_plan_check_memory(run_plan->plan, run_plan->cluster, &shortfall) == BATON_OK)
            return status;
        micro_batch = run_plan->plan->micro_batch;
        left--;
    }
    return status != BATON_OK ? status : bt_fail_input(err, "%s", shortfall.message);
}

/* The plan comes from the first figures, so that a repeated run gets the same one. Its price comes
 * from what such a run has measured since. */
static baton_status price_as_corrected(bt_run_plan *run_plan, baton_error *err)
{
    run_plan->probed = bt_cluster_copy(run_plan->cluster);
    if (!run_plan->probed)
        return bt_fail_memory(err);
    baton_profile *corrected = bt_recall_correction(run_plan->setting.cache_key, run_plan->cluster);
    run_plan->is_searched = !corrected && !run_plan->setting.options->plan;
    if (!corrected)
        return BATON_OK;
    corrected->device_overhead_bytes = run_plan->profile->device_overhead_bytes;
    baton_profile_free(run_plan->profile);
    run_plan->profile = corrected;
    return baton_plan_price(run_plan->plan, run_plan->profile, run_plan->cluster, NULL, err);
}

baton_status bt_run_plan_share(bt_run_plan *run_plan, baton_status status, baton_error *err)
{
    baton_team *team = run_plan->setting.team;
    status = bt_share_plan(&run_plan->plan, team, status, err);
    return status == BATON_OK
               ? bt_team_broadcast(team, &run_plan->keeps_rounded, sizeof(bool), 0, err)
               : status;
}

static baton_status measure_and_plan(bt_run_plan *run_plan, bt_reading *readings, baton_error *err)
{
    bt_run_setting *run = &run_plan->setting;
    baton_team *team = run->team;
    if (team->rank == 0)
        bt_reuse_earlier_readings(readings, team, run->model->precision);
    baton_status status = get_profile(run_plan, readings, err);
    if (status == BATON_OK && team->rank == 0)
        status = plan_on_first_rank(run_plan, readings, err);
    if (status == BATON_OK && team->rank == 0)
        status = price_as_corrected(run_plan, err);
    if (status == BATON_OK && team->rank == 0)
        status = add_rounded_weights(run_plan, err);
    status = bt_run_plan_share(run_plan, status, err);
    return status == BATON_OK ? bt_team_broadcast(team, &run->unit_flops, sizeof(double), 0, err)
                              : status;
}

baton_status bt_run_plan_settle(bt_run_plan *run_plan, baton_error *err)
{
    baton_team *team = run_plan->setting.team;
    bt_reading *readings = calloc((size_t)team->size, sizeof *readings);
    baton_status status = baton_team_agree(team, readings ? BATON_OK : bt_fail_memory(err), err);
    if (status == BATON_OK && readings)
        status = bt_probe(readings, team, run_plan->setting.model->precision, err);
    if (status == BATON_OK && readings)
        status = measure_and_plan(run_plan, readings, err);
    free(readings);
    return status;
}

void bt_log_plan(const bt_run_plan *run_plan)
{
    const baton_team *team = run_plan->setting.team;
    char *text, *rest;
    if (team->rank > 0 ||
        baton_plan_describe(&text, run_plan->plan, run_plan->profile, run_plan->cluster,
                            BATON_PLAN_BRIEF, NULL) != BATON_OK)
        return;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        bt_team_log(team, "%s", line);
    baton_string_free(text);
}

void bt_run_plan_free(bt_run_plan *run_plan)
{
    baton_plan_free(run_plan->plan);
    baton_profile_free(run_plan->profile);
    baton_cluster_free(run_plan->cluster);
    baton_cluster_free(run_plan->probed);
    *run_plan = (bt_run_plan){.plan = NULL};
}
