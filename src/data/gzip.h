/* Any data file may be gzipped. It is unpacked once, into the cache. */
#ifndef BT_DATA_GZIP_H
#define BT_DATA_GZIP_H

#include "data/loader.h"

/* Points the source's bytes at its unpacked content. */
baton_status bt_unpack_if_gzipped(bt_loader *loader, bt_source *source, baton_error *err);

#endif
