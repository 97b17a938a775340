#include "runtime/measure/cache.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

#include "base/common.h"
#include "base/file.h"
#include "base/random.h"
#include "kernels/kernels.h"
#include "model/model.h"
#include "model/weights/frozen.h"
#include "profile/profile.h"
#include "runtime/measure/speeds.h"

static const char format[] = "baton-measurement";
enum { VERSION = 1 };

/* A rank's figures in a stored list of readings. */
enum { FLOPS, INNER_BANDWIDTH, INNER_LATENCY, OUTER_BANDWIDTH, OUTER_LATENCY, FIGURES };

/* A link's earlier figure stays until a new one is off by this factor: a wider one repeats more
 * plans, and misses more real changes. Judgements: shared memory and latencies vary far more than
 * networks' rates, and matter less. */
static const double link_noise[FIGURES] = {
    [INNER_BANDWIDTH] = 3, [INNER_LATENCY] = 10, [OUTER_BANDWIDTH] = 1.3, [OUTER_LATENCY] = 10};

static bool entry_path(char path[PATH_MAX], uint64_t key)
{
    char folder[PATH_MAX], name[64];
    bt_format(name, sizeof name, "measured-%016" PRIx64 ".json", key);
    return bt_cache_folder(folder) && bt_path_join(path, folder, name);
}

static json_t *recall(uint64_t key)
{
    char path[PATH_MAX];
    json_t *entry = NULL;
    if (entry_path(path, key))
        bt_json_load(&entry, path, BT_PROFILE_MAX_FILE_BYTES, NULL);
    return entry;
}

/* Takes `content`. */
static void remember(uint64_t key, json_t *content)
{
    char path[PATH_MAX];
    json_t *entry =
        json_pack("{s:s, s:i, s:o}", "format", format, "version", VERSION, "content", content);
    if (entry && entry_path(path, key))
        bt_json_save(path, entry, 0, NULL);
    json_decref(entry);
}

static bt_json content_of(bt_json_reader *reader, json_t *entry)
{
    bt_json root = bt_json_root(reader, entry);
    bt_json_format(root, format, VERSION);
    return bt_json_need(root, "content");
}

static uint64_t team_key(const baton_team *team, bt_precision precision)
{
    uint64_t key = bt_hash_text(precision, "readings");
    for (const bt_member *member = team->members; member < team->members + team->size; member++)
        key = bt_random(bt_hash_text(key, member->host_name), (uint64_t)member->share.threads);
    return bt_hash_text(key, precision == BT_PRECISION_MIXED ? bt_mixed_kernels_name()
                                                             : bt_kernels_name());
}

static double stored_figure(bt_json readings, int rank, int figure)
{
    return bt_json_number(bt_json_at(readings, rank * FIGURES + figure), 0, 1e30, NAN);
}

static bool speeds_stay(const bt_reading *readings, bt_json earlier, int count)
{
    for (int rank = 0; rank < count; rank++)
        if (!bt_speed_unchanged(readings[rank].flops, stored_figure(earlier, rank, FLOPS)))
            return false;
    return true;
}

void bt_reuse_earlier_readings(bt_reading *readings, const baton_team *team, bt_precision precision)
{
    uint64_t key = team_key(team, precision);
    json_t *entry = recall(key), *updated = json_array();
    bt_json_reader reader = {.file = format};
    bt_json earlier = content_of(&reader, entry);
    /* All or none, since a mix of old and new speeds would part ranks that are equal. */
    bool keeps_speeds = speeds_stay(readings, earlier, team->size), changed = false;
    for (int rank = 0; rank < team->size; rank++) {
        bt_reading *r = &readings[rank];
        double *figures[FIGURES] = {&r->flops, &r->inner.bandwidth, &r->inner.latency,
                                    &r->outer.bandwidth, &r->outer.latency};
        for (int i = 0; i < FIGURES; i++) {
            double before = stored_figure(earlier, rank, i);
            if (i == FLOPS ? keeps_speeds : bt_within_factor(*figures[i], before, link_noise[i]))
                *figures[i] = before;
            else
                changed = true;
            json_array_append_new(updated, bt_json_real(*figures[i]));
        }
    }
    if (changed)
        remember(key, json_incref(updated));
    json_decref(updated);
    json_decref(entry);
}

uint64_t bt_profile_key(const baton_team *team, const baton_model *model,
                        const baton_measure_options *options)
{
    /* A rebuilt program may have other kernels under the same version. */
    struct stat program = {0};
    stat("/proc/self/exe", &program);
    const bt_core_share *share = &team->members[0].share;
    int64_t numbers[] = {options->largest_batch,   options->only_batch, options->typical_length,
                         options->optimizer_state, share->threads,      team->size,
                         model->sequence_length,   program.st_mtime,    model->precision};
    const char *texts[] = {baton_version(), share->processor, bt_kernels_name(),
                           bt_gemm_name(),  bt_blas_name(),   bt_mixed_kernels_name()};
    uint64_t key = bt_hash(model->fingerprint, numbers, sizeof numbers);
    key = bt_random(key, options->pairs);
    for (int i = 0; i < BT_COUNT(texts); i++)
        key = bt_hash_text(key, texts[i]);
    for (int param = 0; param < model->param_count; param++)
        key = bt_random(key, bt_form_in_training(&model->params[param]));
    return key;
}

baton_profile *bt_recall_profile(uint64_t key, double *flops)
{
    baton_profile *profile = NULL;
    json_t *entry = recall(key);
    bt_json_reader reader = {.file = "the cached profile"};
    bt_json content = content_of(&reader, entry);
    *flops = bt_json_number(bt_json_need(content, "flops"), 1, 1e30, 1);
    if (entry && reader.status == BATON_OK)
        bt_profile_from_json(&profile, bt_json_need(content, "profile"), 0);
    json_decref(entry);
    return profile;
}

void bt_remember_profile(uint64_t key, const baton_profile *profile, double flops)
{
    remember(key, json_pack("{s:f, s:o}", "flops", flops, "profile", bt_profile_to_json(profile)));
}

static uint64_t correction_key(uint64_t key, const baton_cluster *cluster)
{
    key = bt_hash_text(key, "corrected");
    for (int host = 0; host < cluster->host_count; host++)
        key = bt_hash_text(key, cluster->hosts[host].name);
    return key;
}

/* Each host's, and then each device's. */
static double *rate_at(const baton_cluster *cluster, int index)
{
    return index < cluster->host_count
               ? &cluster->hosts[index].port.bandwidth
               : &cluster->devices[index - cluster->host_count].port.bandwidth;
}

void bt_remember_correction(uint64_t key, const baton_profile *profile,
                            const baton_cluster *corrected, const baton_cluster *probed)
{
    json_t *factors = json_array();
    for (int i = 0; i < probed->host_count + probed->device_count; i++)
        bt_json_push(&factors, bt_json_real(*rate_at(corrected, i) / *rate_at(probed, i)));
    remember(correction_key(key, probed),
             json_pack("{s:o, s:o}", "links", factors, "profile", bt_profile_to_json(profile)));
}

baton_profile *bt_recall_correction(uint64_t key, baton_cluster *cluster)
{
    baton_profile *profile = NULL;
    json_t *entry = recall(correction_key(key, cluster));
    bt_json_reader reader = {.file = "the cached profile"};
    bt_json content = content_of(&reader, entry), factors = bt_json_need(content, "links");
    if (entry && reader.status == BATON_OK)
        bt_profile_from_json(&profile, bt_json_need(content, "profile"), 0);
    for (int i = 0; profile && i < cluster->host_count + cluster->device_count; i++)
        *rate_at(cluster, i) *= bt_json_number(bt_json_at(factors, i), 1e-6, 1e6, 1);
    json_decref(entry);
    return profile;
}
