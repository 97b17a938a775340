/* What a verification found, and its report. */
#ifndef BT_API_BUNDLE_VERDICT_H
#define BT_API_BUNDLE_VERDICT_H

#include "api/bundle/bundle.h"

typedef struct {
    const bt_case *owner; /* NULL if nothing has been compared */
    const bt_case_tensor *tensor;
    int64_t element; /* in the stored tensor */
    double expected, got, allowed;
    double excess; /* the error over what is allowed; above 1 fails */
} bt_difference;

typedef struct {
    int cases, failed_cases;
    int64_t values, mismatches;
    bt_difference furthest;
} bt_method_verdict;

typedef struct {
    const baton_bundle *bundle;
    const baton_verify_options *options;
    const baton_plan *plan;
    int ranks;
    bt_method_verdict *methods; /* those that were not run have no cases */
} bt_verdict;

/* Whether `a` is further off than `b`. */
bool bt_is_further(const bt_difference *a, const bt_difference *b);

baton_status bt_verdict_report(char **out, const bt_verdict *verdict, baton_error *err);
/* BATON_ENUMERIC, naming the value that is furthest off, if any is beyond the tolerance. */
baton_status bt_verdict_status(const bt_verdict *verdict, baton_error *err);

#endif
