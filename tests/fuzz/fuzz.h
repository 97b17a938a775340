/* What the fuzz targets share. Target NAME is the function fuzz_NAME in NAME.c, with first inputs
 * in seeds/NAME/. A target aborts when a reader breaks its contract. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Returns whether the input was accepted. */
typedef bool fuzz_target(const uint8_t *data, size_t size);
fuzz_target fuzz_bundle, fuzz_calibration, fuzz_cluster, fuzz_config, fuzz_data, fuzz_hub,
    fuzz_inventory, fuzz_jinja, fuzz_launch, fuzz_model, fuzz_plan, fuzz_profile, fuzz_safetensors,
    fuzz_text, fuzz_tokenizer;

/* Pass `&fuzz_error` to the call that these check. */
extern baton_error fuzz_error;

/* Whether a call succeeded. A refusal must blame the input, and say why. */
bool fuzz_accepts(baton_status status);

#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_abort(#condition))
_Noreturn void fuzz_abort(const char *broken);

/* A path in a folder that is removed at exit. The last eight stay valid. */
const char *fuzz_path(const char *name);
/* Writes that file, and returns its path. */
const char *fuzz_file(const char *name, const void *data, size_t size);

typedef struct {
    const uint8_t *data;
    size_t size;
} fuzz_part;

/* Takes the input up to its next line of "====", for targets that read several things. */
fuzz_part fuzz_next_part(fuzz_part *rest);

#endif
