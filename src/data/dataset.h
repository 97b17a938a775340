/* A data set: numbered samples for one method of a model. */
#ifndef BT_DATA_DATASET_H
#define BT_DATA_DATASET_H

#include "data/loader.h"

typedef struct bt_dataset bt_dataset;

/* Recognises the format and checks every sample against the model, so that reading cannot fail.
 * Never empty. Borrows `model`. Several processes may open the same file at once. */
baton_status bt_dataset_open(bt_dataset **out, const baton_data_options *options,
                             const baton_model *model, int method, baton_error *err);

typedef struct {
    const char *held_out; /* the path of validation data, whose files are left out; may be NULL */
    /* Keeps the faults of baton 0.1, so that a run that it began can go on with the same samples:
     * doubled start and end tokens, completions labelled false, a CSV row taken for a header, and
     * a tokenizer without the settings beside it. */
    bool as_version_0_1;
    /* Read in place of the files that the two paths name, unless NULL. Borrowed. */
    const bt_file_list *copies, *held_out_copies;
} bt_dataset_use;

/* The same for the samples of a training run. */
baton_status bt_dataset_open_for(bt_dataset **out, const baton_data_options *options,
                                 const baton_model *model, int method, bt_dataset_use use,
                                 baton_error *err);
void bt_dataset_free(bt_dataset *dataset);

int64_t bt_dataset_size(const bt_dataset *dataset);
/* The positions in the longest sample; 0 if the model has no ragged input. A model whose
 * sequence length is this takes the same samples in less memory. */
int bt_dataset_longest(const bt_dataset *dataset);
/* Whether its targets are next tokens. */
bool bt_dataset_is_language(const bt_dataset *dataset);
const bt_language *bt_dataset_language(const bt_dataset *dataset);
/* Whether sample 2i is the chosen side of a preference pair, and sample 2i + 1 the rejected one. */
bool bt_dataset_has_pairs(const bt_dataset *dataset);
/* How many records or rows lose targets to the sequence length. */
int64_t bt_dataset_truncated(const bt_dataset *dataset);
/* If its samples are cut from running text, each going on where the last one ended: the model's
 * input that takes the ids. Otherwise -1. */
int bt_dataset_stream_input(const bt_dataset *dataset);
/* Whether a tokenizer made them from text. */
bool bt_dataset_is_tokenized(const bt_dataset *dataset);
/* A hash of the samples, not of the files: their names and line ends do not matter. */
uint64_t bt_dataset_fingerprint(const bt_dataset *dataset);
/* The CSV columns that feed the inputs, or NULL. As another data set's option `columns`, this keeps
 * it in step even if its file orders them differently. */
const char *bt_dataset_columns(const bt_dataset *dataset);
/* A line for people, such as "4357 sequences of 256 byte tokens". */
const char *bt_dataset_summary(const bt_dataset *dataset);
/* What the user should know, such as how many samples were cut short. NULL if nothing. */
const char *bt_dataset_warning(const bt_dataset *dataset);

/* Appends one sample to `samples`, which must have room. Does not allocate. */
void bt_dataset_append(const bt_dataset *dataset, int64_t index, bt_samples *samples);
/* Lets go of the pages that reading has brought in. */
void bt_dataset_release(const bt_dataset *dataset);

#endif
