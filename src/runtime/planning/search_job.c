#include "runtime/planning/search_job.h"

#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/common.h"

struct bt_search_job {
    baton_profile *profile;
    baton_cluster *cluster;
    baton_plan_options options;
    pthread_t thread;
    atomic_bool is_done;
    baton_plan *plan;
    double seconds;
};

static void *search(void *context)
{
    bt_search_job *job = context;
    struct timespec used;
    omp_set_num_threads(1); /* the others are training */
    baton_plan_search(&job->plan, job->profile, job->cluster, &job->options, NULL);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    job->seconds = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
    job->is_done = true;
    return NULL;
}

static void free_job(bt_search_job *job)
{
    baton_profile_free(job->profile);
    baton_cluster_free(job->cluster);
    free(job);
}

/* The program's signals are not for this thread. */
static bool start_thread(bt_search_job *job)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&job->thread, NULL, search, job) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bt_search_job *bt_search_job_start(const baton_profile *profile, const baton_cluster *cluster,
                                   const baton_plan_options *options, double overhead_bytes)
{
    bt_search_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->profile = bt_profile_copy(profile);
    job->cluster = bt_cluster_copy(cluster);
    job->options = *options;
    if (job->profile)
        job->profile->device_overhead_bytes = overhead_bytes;
    if (job->profile && job->cluster && start_thread(job))
        return job;
    free_job(job);
    return NULL;
}

bool bt_search_job_is_done(const bt_search_job *job)
{
    return job->is_done;
}

baton_plan *bt_search_job_end(bt_search_job *job, double *seconds)
{
    pthread_join(job->thread, NULL);
    baton_plan *plan = job->plan;
    if (seconds)
        *seconds = job->seconds;
    free_job(job);
    return plan;
}
