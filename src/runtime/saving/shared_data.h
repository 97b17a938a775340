/* Getting a data set's files, and the tokenizer that is named for it, to every host. */
#ifndef BT_RUNTIME_SAVING_SHARED_DATA_H
#define BT_RUNTIME_SAVING_SHARED_DATA_H

#include "baton/data.h"
#include "runtime/saving/inputs.h"

typedef struct {
    baton_data_options options; /* with this host's tokenizer */
    const bt_file_list *copies; /* for bt_dataset_use; NULL where the host has the files itself */
} bt_shared_data;

/* Collective. */
baton_status bt_share_data(bt_shared_data *out, const baton_data_options *options, bt_input_run run,
                           baton_team *team, bt_arena *arena, baton_error *err);

#endif
