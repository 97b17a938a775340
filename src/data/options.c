#include "base/common.h"
#include "baton/data.h"

void baton_data_options_init(baton_data_options *options, size_t size)
{
    static const baton_data_options defaults = {.size = sizeof defaults};
    bt_options_init(options, size, &defaults);
}
