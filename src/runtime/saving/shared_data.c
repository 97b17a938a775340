#include "runtime/saving/shared_data.h"

#include "base/common.h"
#include "data/sources.h"
#include "model/files/listing.h"

baton_status bt_share_data(bt_shared_data *out, const baton_data_options *options, bt_input_run run,
                           baton_team *team, bt_arena *arena, baton_error *err)
{
    *out = (bt_shared_data){.copies = NULL};
    baton_data_options_init(&out->options, sizeof out->options);
    bt_options_copy(&out->options, options);
    const char *name = out->options.path ? out->options.path : "";
    bt_input input = {"data", name, run, name, .files = {.arena = arena}};
    bool is_there = bt_list_data(&input.files, name, NULL) == BATON_OK;
    for (int i = 0; is_there && i < input.files.count; i++)
        is_there = bt_file_size(input.files.items[i].path) >= 0;
    if (!is_there)
        input.files = (bt_file_list){.arena = arena};
    baton_status status = bt_input_share(&input, team, err);
    if (status == BATON_OK && input.is_replaced)
        out->copies = bt_arena_copy(arena, &input.files, 1, sizeof input.files);
    if (status == BATON_OK)
        status = bt_input_share_path(&out->options.tokenizer, "tokenizer", bt_list_tokenizer, run,
                                     team, arena, err);
    return status;
}
