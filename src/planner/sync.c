/* The simulator's gradient sync and optimizer step. */
#include <math.h>

#include "planner/simulation.h"

static void push_job(bt_simulation *sim, bt_sync_job job)
{
    bt_sync_job *heap = sim->memory->jobs;
    int at = sim->job_count++;
    for (; at && heap[(at - 1) / 2].time > job.time; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = job;
    sim->next_sync = heap[0].time;
}

static bt_sync_job pop_job(bt_simulation *sim)
{
    bt_sync_job *heap = sim->memory->jobs, first = heap[0], last = heap[--sim->job_count];
    int at = 0;
    for (int child; (child = 2 * at + 1) < sim->job_count; at = child) {
        child += child + 1 < sim->job_count && heap[child + 1].time < heap[child].time;
        if (heap[child].time >= last.time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    sim->next_sync = sim->job_count ? heap[0].time : INFINITY;
    return first;
}

/* A backward pass goes through its nodes from last to first. */
static double gradient_time(const bt_simulation *sim, int s, int position)
{
    const bt_stage_state *state = &sim->memory->states[s];
    const bt_sums *before = sim->pipeline->chain->before;
    const bt_sums *first = &before[sim->pipeline->stages[s].begin], *at = &before[position];
    double time = 0;
    for (int i = 0; i < 2; i++) {
        double rest =
            at->weight - first->weight + (state->last[i].whole ? at->input - first->input : 0);
        time = bt_max(time, state->last[i].end -
                                (sim->run->serial_sync ? 0 : rest * state->last[i].slowness));
    }
    return time;
}

static void queue_own_gradients(bt_simulation *sim, int s)
{
    const bt_stage_cost *stage = &sim->pipeline->stages[s];
    const bt_chain *chain = sim->pipeline->chain;
    int first = chain->trained_before[stage->begin];
    double bytes = 0;
    for (int i = chain->trained_before[stage->end] - 1; i >= first; i--) {
        int position = chain->trained[i];
        bytes += chain->before[position + 1].trainable - chain->before[position].trainable;
        if (i > first &&
            (sim->run->serial_sync || bytes < sim->run->bucket_share * stage->trainable))
            continue;
        push_job(sim, (bt_sync_job){gradient_time(sim, s, position), bytes, &stage->ring, s,
                                    stage->ring.inside == 0});
        bytes = 0;
    }
}

/* Queues the ties whose last unfinished user was in stage `s`. */
static void queue_ties(bt_simulation *sim, int s)
{
    const bt_pipeline *p = sim->pipeline;
    for (int t = 0; t < p->tie_count; t++) {
        const bt_tie_cost *tie = &p->ties[t];
        bool involved = false, finished = true;
        double time = 0;
        for (int i = 0; finished && i < tie->tie->node_count; i++) {
            int user = bt_tie_stage(p, tie, i);
            involved |= user == s;
            finished = sim->memory->states[user].gradients_left == 0;
            if (finished)
                time =
                    bt_max(time, gradient_time(sim, user, p->chain->position[tie->tie->nodes[i]]));
        }
        if (involved && finished)
            push_job(sim,
                     (bt_sync_job){time, tie->tie->bytes, &tie->ring, -1, tie->ring.inside == 0});
    }
}

void bt_queue_syncs(bt_simulation *sim, int s)
{
    if (sim->pipeline->stages[s].ring.width > 1)
        queue_own_gradients(sim, s);
    queue_ties(sim, s);
}

static void report_sync(const bt_simulation *sim, const bt_ring *ring, bt_event event)
{
    for (int k = 0; event.end > event.start && k < ring->width; k++) {
        event.device = event.peer = ring->devices[k];
        sim->run->observe(sim->run->context, &event);
    }
}

static void flush_sync(const bt_simulation *sim, int s)
{
    bt_stage_state *state = &sim->memory->states[s];
    report_sync(sim, &sim->pipeline->stages[s].ring,
                (bt_event){BT_EVENT_SYNC, .pass.stage = s, .start = state->sync_from,
                           .end = state->sync_until, .bytes = state->sync_bytes});
    state->sync_from = state->sync_until = state->sync_bytes = 0;
}

static void observe_sync(const bt_simulation *sim, const bt_sync_job *job, double start, double end,
                         bool ends)
{
    if (job->stage < 0) {
        report_sync(sim, job->ring,
                    (bt_event){BT_EVENT_SYNC, .pass.stage = -1, .start = start, .end = end,
                               .bytes = job->bytes});
        return;
    }
    bt_stage_state *state = &sim->memory->states[job->stage];
    if (start > state->sync_until) {
        flush_sync(sim, job->stage);
        state->sync_from = start;
    }
    state->sync_until = bt_max(state->sync_until, end);
    state->sync_bytes += ends ? job->bytes : 0;
}

/* A ring needs both directions of all its ports at once. */
static void run_job(bt_simulation *sim, bt_sync_job job)
{
    const bt_ring *ring = job.ring;
    double(*port_free)[2] = sim->memory->port_free, start = job.time;
    for (int k = 0; k < ring->width; k++) {
        int port = job.across ? bt_host_port(sim->cluster, ring->devices[k]) : ring->devices[k];
        start = bt_max(start, bt_max(port_free[port][BT_OUT], port_free[port][BT_IN]));
    }
    bool ends = job.across || ring->hosts == 1;
    double end = start + job.bytes * (job.across ? ring->across : ring->inside);
    double arrival = ends ? end + ring->latency : end;
    for (int k = 0; k < ring->width; k++) {
        int device = ring->devices[k];
        int port = job.across ? bt_host_port(sim->cluster, device) : device;
        port_free[port][BT_OUT] = port_free[port][BT_IN] = end;
        sim->memory->workers[device].synced = bt_max(sim->memory->workers[device].synced, arrival);
    }
    sim->events += 1 + ring->width / 8;
    if (sim->run->observe)
        observe_sync(sim, &job, start, arrival, ends);
    if (!ends)
        push_job(sim, (bt_sync_job){end, job.bytes, ring, job.stage, true});
}

void bt_run_syncs(bt_simulation *sim, double time)
{
    while (sim->job_count && sim->next_sync <= time)
        run_job(sim, pop_job(sim));
}

static void observe(const bt_simulation *sim, bt_event_kind kind, int d, double start, double end)
{
    bt_event event = {kind, d, d, .pass.stage = -1, .start = start, .end = end};
    if (sim->run->observe && end > start)
        sim->run->observe(sim->run->context, &event);
}

double bt_finish_step(bt_simulation *sim)
{
    const bt_pipeline *p = sim->pipeline;
    const bt_worker *workers = sim->memory->workers;
    int devices = sim->cluster->device_count;
    bt_run_syncs(sim, INFINITY);
    for (int s = 0; sim->run->observe && s < p->stage_count; s++)
        flush_sync(sim, s);

    /* Baton's own devices agree on the gradient's norm before any of them updates. */
    double barrier = 0, end = 0;
    for (int d = 0; p->problem->profile->native && d < devices; d++)
        barrier = bt_max(barrier,
                         bt_max(workers[d].synced, workers[d].finish + p->devices[d].copy_seconds));
    for (int d = 0; d < devices; d++) {
        if (!p->devices[d].stage_count)
            continue;
        double start = bt_max(barrier, bt_max(workers[d].finish, workers[d].synced)),
               stop = start + bt_update_seconds(p, d);
        observe(sim, BT_EVENT_UPDATE, d, start, stop);
        end = bt_max(end, stop);
    }
    for (int d = 0; d < devices; d++)
        if (p->port_sync[d] > 0 || p->port_sync[bt_host_port(sim->cluster, d)] > 0)
            observe(sim, BT_EVENT_SYNC, d, end, end + p->gather_seconds);
    return end + p->gather_seconds;
}
