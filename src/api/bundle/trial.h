/* Running one case. */
#ifndef BT_API_BUNDLE_TRIAL_H
#define BT_API_BUNDLE_TRIAL_H

#include "api/bundle/suite.h"
#include "baton/session.h"

typedef struct {
    bt_arena arena;
    baton_session *session;
    int repeats; /* the case's samples ran this many times over, in one batch */
    baton_output *outputs;
    float loss;
    float *gradient; /* room for the largest that the case has */
} bt_trial;

/* Creates a session for the suite, with dropout off. Of `options` it sets the optimizer, and raises
 * the batch to that of the largest case. */
baton_status bt_trial_session(baton_session **out, const bt_suite *suite,
                              baton_session_options options, baton_error *err);
int bt_suite_most_samples(const bt_suite *suite);

/* Collective. With `fills_batch`, the samples are repeated as often as the session's batch has room
 * for, so that every micro-batch and replica takes part; the mean loss and its gradients stay the
 * same. Free the trial after a failure too. */
baton_status bt_trial_run(bt_trial *out, baton_session *session, const bt_suite *suite,
                          const bt_case *c, bool fills_batch, baton_error *err);
void bt_trial_free(bt_trial *trial);

/* Collective. What the model gave for an expected tensor, with no padding. It is valid until the
 * next call. */
baton_status bt_trial_result(const void **out, bt_trial *trial, const bt_case_tensor *expected,
                             baton_error *err);

#endif
