/* Replays each target's seeds without libFuzzer. Those named refused-* once were findings. */
#include <glob.h>

#include "base/file.h"
#include "fuzz.h"
#include "support/support.h"

static void replay(const char *name, fuzz_target *target)
{
    glob_t seeds;
    cr_assert_eq(glob(source_path(test_format("tests/fuzz/seeds/%s/*", name)), 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        const char *path = seeds.gl_pathv[i];
        bt_mapping seed;
        assert_ok(bt_file_map(&seed, path, &test_error));
        bool accepted = target(seed.data, seed.size);
        cr_expect_eq(accepted, !strstr(path, "/refused-"), "%s: %s", path, fuzz_error.message);
        bt_file_unmap(&seed);
    }
    globfree(&seeds);
}

#define REPLAY(name)                                                                               \
    Test(seeds, name)                                                                              \
    {                                                                                              \
        replay(#name, fuzz_##name);                                                                \
    }

REPLAY(bundle)
REPLAY(calibration)
REPLAY(cluster)
REPLAY(config)
REPLAY(data)
REPLAY(hub)
REPLAY(inventory)
REPLAY(jinja)
REPLAY(launch)
REPLAY(model)
REPLAY(plan)
REPLAY(profile)
REPLAY(safetensors)
REPLAY(text)
REPLAY(tokenizer)
