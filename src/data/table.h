/* Samples as rows of arrays, with an array for each of the model's inputs. */
#ifndef BT_DATA_TABLE_H
#define BT_DATA_TABLE_H

#include "data/array.h"

/* `arrays` has an entry for each of the model's inputs, with NULL `data` where there is none.
 * Checks their shapes and values, and adds a part. */
baton_status bt_add_table(bt_loader *loader, const bt_array *arrays, baton_error *err);
/* The same for arrays whose shapes and values are known to be right. */
baton_status bt_add_checked_table(bt_loader *loader, const bt_array *arrays, baton_error *err);

typedef baton_status bt_array_parser(bt_array *out, const bt_source *source, baton_error *err);

/* Opens a format that has one array in each file: for an input by name, or the next in order. */
baton_status bt_open_array_files(bt_loader *loader, bt_array_parser *parse, baton_error *err);

#endif
