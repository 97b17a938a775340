/* For the layers that soft-cap their own scores. */
#ifndef BT_LAYERS_SOFTCAP_H
#define BT_LAYERS_SOFTCAP_H

#include "base/json.h"

/* A positive cap, or 0 if absent. */
float bt_read_softcap(bt_json at);

#endif
