/* Cluster files. */
#include "baton/cluster.h"

#include "fuzz.h"

static baton_status load(baton_cluster **out, const char *path)
{
    baton_cluster_options options;
    baton_cluster_options_init(&options, sizeof options);
    options.file = path;
    return baton_cluster_create(out, &options, &fuzz_error);
}

bool fuzz_cluster(const uint8_t *data, size_t size)
{
    enum { QUICK_TO_SAVE = 256 };
    baton_cluster *cluster, *again = NULL;
    const char *saved = fuzz_path("saved.json");
    if (!fuzz_accepts(load(&cluster, fuzz_file("cluster.json", data, size))))
        return false;
    char *text = NULL;
    if (baton_cluster_device_count(cluster) <= QUICK_TO_SAVE) {
        fuzz_require(baton_cluster_describe(&text, cluster, false, &fuzz_error) == BATON_OK);
        fuzz_require(baton_cluster_save(cluster, saved, &fuzz_error) == BATON_OK);
        fuzz_require(load(&again, saved) == BATON_OK);
        fuzz_require(baton_cluster_device_count(again) == baton_cluster_device_count(cluster));
    }
    baton_string_free(text);
    baton_cluster_free(again);
    baton_cluster_free(cluster);
    return true;
}
