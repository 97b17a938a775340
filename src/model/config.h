/* Reading the values of Hugging Face's config files. */
#ifndef BT_MODEL_CONFIG_H
#define BT_MODEL_CONFIG_H

#include "base/json.h"

enum { BT_CONFIG_MAX_BYTES = 16 << 20 };

int bt_config_size(bt_json config, const char *key, int fallback);
double bt_config_rate(bt_json config, const char *key, double fallback);
double bt_config_positive(bt_json config, const char *key, double fallback);
/* For a key where null switches something off: 0 if it is null, and `fallback` if absent. */
double bt_config_nullable(bt_json config, const char *key, double fallback);
/* The layer type of an activation that transformers names. */
const char *bt_config_activation(bt_json config, const char *key, const char *fallback);
/* Fails unless the key is absent, null, false or empty. */
void bt_config_refuse(bt_json config, const char *key);

#endif
