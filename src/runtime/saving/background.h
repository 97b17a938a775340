/* A job that runs beside the training, on a thread of its own, and may make collective calls there.
 * It must not log. Where MPI allows no such thread, it has ended by the time it is started. */
#ifndef BT_RUNTIME_SAVING_BACKGROUND_H
#define BT_RUNTIME_SAVING_BACKGROUND_H

#include <pthread.h>
#include <semaphore.h>

#include "runtime/ranks/team.h"

typedef struct bt_background bt_background;
typedef baton_status bt_background_job(bt_background *background, void *context, baton_error *err);

/* Starts as {0}, and must stay put while a job `is_started`. */
struct bt_background {
    bool is_started;
    atomic_bool has_ended;
    atomic_bool is_reclaimed;          /* the training waits for what it has lent */
    double seconds, processor_seconds; /* that the last job took, once it has ended */

    baton_team *team;
    bt_background_job *job;
    void *context;
    pthread_t thread;
    bool has_thread, is_lent;
    sem_t given_back;
    baton_status status;
    baton_error failure;
};

/* Collective, and one job at a time for each team. */
void bt_background_start(bt_background *background, baton_team *team, bt_background_job *job,
                         void *context);

/* The job says that it is done with the memory that it was lent. Its end says so too. */
void bt_background_give_back(bt_background *background);
/* Waits for that. */
void bt_background_reclaim(bt_background *background);

/* Waits for the job, if one is started, and returns its status. */
baton_status bt_background_finish(bt_background *background, baton_error *err);

#endif
