#include "runtime/saving/background.h"

#include <errno.h>
#include <signal.h>

#include "base/common.h"

/* Jobs keep paths and one block of values there. The default would count against `ulimit -d`. */
enum { STACK_BYTES = 1 << 20 };

static void *run(void *context)
{
    bt_background *background = context;
    double start = bt_now(), used = bt_thread_seconds();
    bt_transport_set_background(background->team->transport, true);
    background->status = background->job(background, background->context, &background->failure);
    bt_transport_set_background(background->team->transport, false);
    background->seconds = bt_now() - start;
    background->processor_seconds = background->has_thread ? bt_thread_seconds() - used : 0;
    bt_background_give_back(background);
    background->has_ended = true;
    return NULL;
}

/* The program's signals are not for this thread. */
static bool start_thread(bt_background *background)
{
    sigset_t all, before;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&background->thread, &attributes, run, background) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void bt_background_start(bt_background *background, baton_team *team, bt_background_job *job,
                         void *context)
{
    *background = (bt_background){.is_started = true,
                                  .team = team,
                                  .job = job,
                                  .context = context,
                                  .has_thread = true,
                                  .is_lent = true};
    sem_init(&background->given_back, 0, 0);
    if (bt_transport_allows_threads(team->transport) && start_thread(background))
        return;
    background->has_thread = false;
    run(background);
}

void bt_background_give_back(bt_background *background)
{
    sem_post(&background->given_back);
}

void bt_background_reclaim(bt_background *background)
{
    background->is_reclaimed = true;
    while (background->is_lent && sem_wait(&background->given_back) != 0 && errno == EINTR)
        continue;
    background->is_lent = false;
}

baton_status bt_background_finish(bt_background *background, baton_error *err)
{
    if (!background->is_started)
        return BATON_OK;
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    sem_destroy(&background->given_back);
    background->is_started = background->is_lent = false;
    if (background->status != BATON_OK)
        bt_error_set(err, background->status, "%s", background->failure.message);
    return background->status;
}
