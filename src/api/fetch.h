/* What the command needs beyond baton/fetch.h. */
#ifndef BT_API_FETCH_H
#define BT_API_FETCH_H

#include "baton/fetch.h"

/* As baton_adapter_base. Unless it `must_be_here`, the base may be a folder of another host. */
baton_status bt_adapter_base(char **out, const char *folder, bool must_be_here, baton_error *err);

#endif
