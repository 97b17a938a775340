/* What a format is given to open its files, and what it gives back. A new format is one file in
 * formats/ and one name in the list in sources.c. */
#ifndef BT_DATA_LOADER_H
#define BT_DATA_LOADER_H

#include "base/file.h"
#include "base/file_list.h"
#include "baton/data.h"
#include "model/samples.h"

typedef struct {
    const char *path;
    const char *input; /* the INPUT of "INPUT=FILE", or NULL */
    bt_mapping bytes;  /* the content, unpacked if the file is packed */
    bool is_packed;    /* with gzip or Zstandard */
    bool matched;      /* by a folder or a pattern, and not named itself */
} bt_source;

/* A run of samples. */
typedef struct {
    int64_t first, count;
    /* Writes sample `index` of the part at `samples->count`, and returns its positions. */
    int (*read)(const void *state, int64_t index, bt_samples *samples);
    const void *state;
    bool is_stream; /* each sample goes on where the last one ended */
} bt_part;

/* The two inputs of a model that predicts the next token. */
typedef struct {
    int ids, targets; /* -1 if the model is of another kind */
    int length;
    bool ragged;
    int32_t vocabulary;
} bt_language;

typedef struct {
    bt_arena arena;
    baton_data_options options; /* its strings are borrowed, and only while opening */
    const char *held_out;       /* the validation data's path, or NULL */
    const bt_file_list *copies, *held_out_copies; /* as in bt_dataset_use */
    bool as_version_0_1;                          /* see bt_dataset_use */
    const baton_model *model;
    const bt_method *method; /* less its targets, for unlabelled data */
    bt_language language;
    bt_source *sources;
    int source_count;
    bt_mapping *mappings; /* unmapped with the data set */
    int mapping_count;

    /* Filled by the format. */
    bt_part *parts;
    int part_count;
    int64_t sample_count;
    int longest;
    bool has_records;
    int64_t truncated; /* records or rows that lose targets to the sequence length */
    bool is_tokenized;
    uint64_t fingerprint;
    const char *columns;
    bt_buffer summary, warning;
} bt_loader;

typedef struct {
    const char *name;
    const char *const *extensions;             /* ends with NULL; may be NULL */
    bool (*has_magic)(const bt_mapping *file); /* may be NULL */
    bool needs_language_model;
    /* Adds parts for all of the loader's sources, checking every value, and writes the summary. */
    baton_status (*open)(bt_loader *loader, baton_error *err);
} bt_data_format;

/* Keeps a mapping until the data set is freed. On failure it is unmapped. */
baton_status bt_keep_mapping(bt_loader *loader, bt_mapping mapping, baton_error *err);
/* Copies `size` bytes of state. */
baton_status bt_add_part(bt_loader *loader, bt_part part, size_t size, baton_error *err);
/* Starts a sentence of the warning, and returns the buffer to write it to. */
bt_buffer *bt_warn(bt_loader *loader);

#endif
