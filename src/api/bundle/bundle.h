/* A loaded bundle, and the plans that it is verified under. */
#ifndef BT_API_BUNDLE_BUNDLE_H
#define BT_API_BUNDLE_BUNDLE_H

#include "api/bundle/suite.h"
#include "baton/bundle.h"
#include "plan/plan.h"

struct baton_bundle {
    baton_model *model;
    bt_suite suite;
    const char *made_by; /* what wrote the file */
};

/* The plan that the options ask for, complete and with room for `samples`. `*out` is NULL if they
 * ask for none. Not collective, but the same on every rank. */
baton_status bt_verification_plan(baton_plan **out, const baton_model *model, int ranks,
                                  int samples, const baton_verify_options *options,
                                  baton_error *err);

#endif
