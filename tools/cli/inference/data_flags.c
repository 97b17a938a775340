#include "inference/data_flags.h"

#define FIELD(name) offsetof(baton_data_options, name)

const cli_flag cli_data_flags[] = {
    {.name = "--data",
     .value = "FILES",
     .kind = CLI_TEXT,
     .offset = FIELD(path),
     .help = "the samples: a file, a folder, or a list such as images=x.npy,labels=y.npy",
     .required = true},
    {.name = "--data-format",
     .value = "NAME",
     .kind = CLI_TEXT,
     .offset = FIELD(format),
     .help = "text, jsonl, shard, safetensors, csv, idx or npy (default: told from the file)"},
    {.name = "--tokenizer",
     .value = "FILE",
     .kind = CLI_TEXT,
     .offset = FIELD(tokenizer),
     .help = "a tokenizer.json, or 'bytes' (default: the model's, or bytes if it has none)"},
    {.name = "--label",
     .value = "COLUMNS",
     .kind = CLI_TEXT,
     .offset = FIELD(label),
     .help = "the CSV columns to predict (default: the one named like the model's target)"},
    {.name = "--skip-columns",
     .value = "COLUMNS",
     .kind = CLI_TEXT,
     .offset = FIELD(skip),
     .help = "CSV columns to leave out"},
    {0},
};
