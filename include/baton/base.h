/* What every part of the API shares: status codes, errors, and the rule for option structs.
 *
 * The library never prints, exits or aborts. A call that can fail returns a status and, if `err`
 * is not NULL, says why there. On failure an output handle is NULL. Every `_free` accepts NULL.
 *
 * An option struct begins with `size`. Fill it with its `_init` function, passing `sizeof` the
 * struct, and then change the fields that you need. Later releases only append fields. */
#ifndef BATON_BASE_H
#define BATON_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BATON_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    BATON_OK = 0,
    BATON_EINPUT = 1,   /* a bad argument or file, or a job that cannot fit */
    BATON_ENOMEM = 2,   /* an allocation failed */
    BATON_ESYSTEM = 3,  /* the system refused: a full disk, a lost rank */
    BATON_ENUMERIC = 4, /* a loss or gradient is not finite, or a result is not the expected one */
} baton_status;

typedef struct {
    baton_status status;
    char message[1024];
} baton_error;

/* The library's version, such as "0.1.0". */
BATON_API const char *baton_version(void);

/* Releases a string that the library returned through a `char **`. */
BATON_API void baton_string_free(char *text);

#ifdef __cplusplus
}
#endif
#endif
