/* Profiles, as JSON or as PipeDream's text, and estimates from a config. */
#include "baton/profile.h"

#include "fuzz.h"

bool fuzz_profile(const uint8_t *data, size_t size)
{
    baton_profile *profile, *again;
    const char *path = fuzz_file("config.json", data, size), *saved = fuzz_path("saved.json");
    if (!fuzz_accepts(baton_profile_load(&profile, path, 0, &fuzz_error)) &&
        !fuzz_accepts(baton_profile_load(&profile, path, 4, &fuzz_error)) &&
        !fuzz_accepts(baton_profile_estimate(&profile, path, NULL, &fuzz_error)))
        return false;
    char *text;
    fuzz_require(baton_profile_describe(&text, profile, false, &fuzz_error) == BATON_OK);
    fuzz_require(baton_profile_save(profile, saved, &fuzz_error) == BATON_OK);
    fuzz_require(baton_profile_load(&again, saved, 0, &fuzz_error) == BATON_OK);
    fuzz_require(baton_profile_node_count(again) == baton_profile_node_count(profile));
    baton_string_free(text);
    baton_profile_free(again);
    baton_profile_free(profile);
    return true;
}
