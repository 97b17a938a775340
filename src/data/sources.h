/* From what the user typed to mapped files of one format. */
#ifndef BT_DATA_SOURCES_H
#define BT_DATA_SOURCES_H

#include "data/loader.h"

/* Adds the files that a list of files, folders and patterns stands for. A plain name is added
 * whether or not there is such a file. */
baton_status bt_list_data(bt_file_list *out, const char *typed, baton_error *err);

/* Maps the files that the options name, and finds the format that they share. */
baton_status bt_find_sources(bt_loader *loader, const bt_data_format **format, baton_error *err);

#endif
