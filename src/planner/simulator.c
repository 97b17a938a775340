/* The simulator's passes and messages. Each device has one alarm: the end of its pass or, while it
 * idles, the next arrival. A message books its ports when it is sent, first come first served, so
 * its arrival is known at once and needs no event of its own. */
#include <math.h>

#include "base/common.h"
#include "planner/simulation.h"

/* The alarms form a tournament tree, in which each node holds the earliest below it. The bits of a
 * time that is not negative sort like the time, and the lowest make way for the device's number. */
enum { DEVICE_MASK = BT_CLUSTER_MAX_DEVICES - 1 };
_Static_assert((BT_CLUSTER_MAX_DEVICES & DEVICE_MASK) == 0, "a power of two");
static const double just_after = 1 + 1e-10; /* beyond what those bits can hide */

static inline uint64_t pack_alarm(int device, double time)
{
    uint64_t bits;
    memcpy(&bits, &time, sizeof bits);
    return (bits & ~(uint64_t)DEVICE_MASK) | (uint64_t)device;
}

static inline void set_alarm(bt_simulation *sim, int device, double time)
{
    uint64_t *tree = sim->memory->alarms, earliest = pack_alarm(device, time);
    sim->memory->workers[device].alarm = time;
    for (unsigned at = (unsigned)(sim->leaves + device); at; at /= 2) {
        tree[at] = earliest;
        earliest = BT_MIN(earliest, tree[at ^ 1]);
    }
}

static inline bt_cell *cell_of(const bt_simulation *sim, int stage, int batch)
{
    return &sim->memory->cells[stage * sim->batches + batch];
}

/* Points a lane's queue at its next micro-batch. */
static inline void load_head(const bt_simulation *sim, bt_lane *lane, int phase)
{
    const bt_stage_cost *stage = &sim->pipeline->stages[lane->stage];
    if (lane->done[phase] == lane->count) {
        lane->key[phase] = INFINITY;
        return;
    }
    int batch = lane->batches[lane->done[phase]];
    lane->head[phase] = cell_of(sim, lane->stage, batch);
    double tick = sim->memory->ticks[batch];
    lane->key[phase] = stage->key[phase] + stage->pace[phase] * tick;
    if (phase == BT_F && tick < stage->warm_up_ticks)
        lane->key[phase] -= stage->warm_up_lead;
}

/* The ports and speed of a message between two devices. */
typedef struct {
    int out, in;
    double seconds, latency;
} route;

static inline route find_route(const baton_cluster *cluster, int from, int to, double bytes)
{
    const bt_device *a = &cluster->devices[from], *b = &cluster->devices[to];
    bool near = a->host == b->host;
    const bt_port *out = near ? &a->port : &cluster->hosts[a->host].port;
    const bt_port *in = near ? &b->port : &cluster->hosts[b->host].port;
    return (route){
        near ? from : cluster->device_count + a->host, near ? to : cluster->device_count + b->host,
        bytes / bt_min(out->bandwidth, in->bandwidth), bt_max(out->latency, in->latency)};
}

/* Books the ports for a message that is ready at `now`, and returns its arrival. */
static inline double transmit(bt_simulation *sim, int from, int to, double bytes, double now)
{
    route way = find_route(sim->cluster, from, to, bytes);
    double *out = &sim->memory->port_free[way.out][BT_OUT];
    double *in = &sim->memory->port_free[way.in][BT_IN];
    double start = bytes > 0 ? bt_max(now, bt_max(*out, *in)) : now;
    if (bytes > 0)
        *out = *in = start + way.seconds;
    double arrival = start + way.seconds + way.latency;
    if (sim->run->observe)
        sim->run->observe(sim->run->context,
                          &(bt_event){BT_EVENT_MESSAGE, from, to, sim->memory->workers[from].pass,
                                      start, arrival, bytes});
    return arrival;
}

/* Hands a pass's result over a link. A pass that has only begun announces when it could arrive. */
static inline void send(bt_simulation *sim, int from, const bt_link *link, int way, double time,
                        bool ended)
{
    bool travels = way == BT_F || link->has_gradient;
    if (!travels && sim->run->programs)
        return;
    bt_cell *cell = cell_of(sim, way == BT_F ? link->to : link->from,
                            sim->memory->workers[from].pass.micro_batch);
    int to = cell->device;
    if (travels && to != from && ended) {
        time = transmit(sim, from, to, link->bytes[way], time);
    } else if (travels && to != from) {
        route unqueued = find_route(sim->cluster, from, to, link->bytes[way]);
        time += unqueued.seconds + unqueued.latency;
    }
    cell->ready[way] = bt_max(cell->ready[way], time);
    if (ended && --cell->waiting[way] == 0 && !sim->memory->workers[to].busy &&
        cell->ready[way] < sim->memory->workers[to].alarm)
        set_alarm(sim, to, cell->ready[way]);
}

static inline void send_all(bt_simulation *sim, int device, double time, bool ended)
{
    const bt_pipeline *p = sim->pipeline;
    bt_pass pass = sim->memory->workers[device].pass;
    const bt_stage_cost *stage = &p->stages[pass.stage];
    if (pass.kind == BT_FORWARD)
        for (int l = stage->first_out; l >= 0; l = p->links[l].next_out)
            send(sim, device, &p->links[l], BT_F, time, ended);
    else if (pass.kind != BT_BACKWARD_WEIGHT)
        for (int l = stage->first_in; l < stage->first_in + stage->in_count; l++)
            send(sim, device, &p->links[l], BT_I, time, ended);
}

static inline void note_gradient(bt_simulation *sim, bt_pass pass, double slowness, double end)
{
    bt_stage_state *state = &sim->memory->states[pass.stage];
    bt_gradient_pass own = {end, slowness, pass.kind == BT_BACKWARD};
    if (end >= state->last[1].end)
        state->last[1] = own;
    if (--state->gradients_left)
        return;
    state->last[0] = own;
    bt_queue_syncs(sim, pass.stage);
}

/* Starts a pass, and returns when it ends. */
static inline double begin_pass(bt_simulation *sim, int device, bt_pass pass, double now)
{
    const bt_stage_cost *stage = &sim->pipeline->stages[pass.stage];
    bt_worker *worker = &sim->memory->workers[device];
    double end = now + stage->pass_seconds[pass.kind] * worker->slowness;
    worker->busy = true;
    worker->remaining -= end - now;
    worker->pass = pass;
    worker->finish = end;

    /* What a pass frees counts from its end, but nothing else runs on the device until then. */
    double before = worker->used;
    worker->used += stage->pass_bytes[pass.kind];
    double *peak = &sim->memory->peak_bytes[device];
    *peak = bt_max(*peak, bt_max(before, worker->used) + stage->transient);

    if (pass.kind == BT_FORWARD)
        cell_of(sim, pass.stage, pass.micro_batch)->waiting[BT_I]--;
    else if (pass.kind != BT_BACKWARD_INPUT)
        note_gradient(sim, pass, worker->slowness, end);
    if (sim->run->observe)
        sim->run->observe(sim->run->context,
                          &(bt_event){BT_EVENT_PASS, device, device, pass, now, end, 0});
    return end;
}

/* The ways to go on return the device's next alarm. */
static double follow_program(bt_simulation *sim, int device, double now)
{
    bt_worker *worker = &sim->memory->workers[device];
    const bt_program *program = &sim->run->programs[device];
    if (worker->position == program->pass_count)
        return INFINITY;
    bt_pass pass = program->passes[worker->position];
    if (pass.kind != BT_BACKWARD_WEIGHT) {
        const bt_cell *cell = cell_of(sim, pass.stage, pass.micro_batch);
        int way = pass.kind == BT_FORWARD ? BT_F : BT_I;
        if (cell->waiting[way] || cell->ready[way] > now)
            return cell->waiting[way] ? INFINITY : cell->ready[way];
    }
    worker->position++;
    return begin_pass(sim, device, pass, now);
}

static inline double take_head(bt_simulation *sim, int device, bt_lane *lane, int phase, double now)
{
    const bt_stage_cost *stage = &sim->pipeline->stages[lane->stage];
    bt_pass pass = {lane->stage, lane->batches[lane->done[phase]++],
                    phase == BT_F   ? BT_FORWARD
                    : phase == BT_W ? BT_BACKWARD_WEIGHT
                    : stage->split  ? BT_BACKWARD_INPUT
                                    : BT_BACKWARD};
    load_head(sim, lane, phase);
    double kept = stage->split ? stage->deferred : 0;
    sim->memory->workers[device].committed += phase == BT_F   ? lane->charge
                                              : phase == BT_I ? kept - lane->charge
                                                              : -kept;
    return begin_pass(sim, device, pass, now);
}

/* The head of one of a device's queues. */
typedef struct {
    bt_lane *lane; /* NULL if there is none */
    int phase;
    double key;
} choice;

static inline choice lowest_key(const bt_worker *worker, int first_phase, int last_phase)
{
    choice best = {.key = INFINITY};
    for (bt_lane *lane = worker->lanes; lane < worker->lanes + worker->lane_count; lane++)
        for (int phase = first_phase; phase <= last_phase; phase++)
            if (lane->key[phase] < best.key &&
                (phase != BT_W || lane->done[BT_W] < lane->done[BT_I]))
                best = (choice){lane, phase, lane->key[phase]};
    return best;
}

/* When a pass can begin; INFINITY until all its inputs have been sent. */
static inline double ready_time(choice next)
{
    const bt_cell *cell = next.lane ? next.lane->head[next.phase] : NULL;
    return !cell || cell->waiting[next.phase] ? INFINITY : cell->ready[next.phase];
}

static double follow_keys(bt_simulation *sim, int device, double now)
{
    choice next = lowest_key(&sim->memory->workers[device], BT_F, BT_I);
    double ready = ready_time(next);
    return ready > now ? ready : take_head(sim, device, next.lane, next.phase, now);
}

static inline bool fits(const bt_worker *worker, const bt_lane *lane)
{
    return worker->committed + lane->charge <= worker->room;
}

static inline bool may_admit(const bt_worker *worker, const bt_lane *lane)
{
    return lane->done[BT_F] - lane->done[BT_I] < lane->window && fits(worker, lane);
}

/* Until when a device would rather idle than begin `filler`, for the sake of a more urgent pass. */
static inline double patience_ends(bt_simulation *sim, const bt_worker *worker, choice filler,
                                   double now)
{
    const bt_order *order = &sim->pipeline->order;
    double seconds =
        sim->pipeline->stages[filler.lane->stage].seconds[filler.phase] * worker->slowness;
    sim->horizon = bt_max(sim->horizon, now + worker->remaining);
    double spare =
        (filler.phase == BT_W ? order->generosity : 0) * (sim->horizon - now - worker->remaining);
    return now + bt_max(order->patience * seconds, bt_min(spare, seconds));
}

/* The alarm for a pass that is due before `deadline`; else INFINITY. It rings just after, so that
 * a message that takes no time has been sent. */
static inline double due_time(const bt_lane *lane, int way, double now, double deadline)
{
    double ready = lane->head[way]->ready[way];
    return ready >= now && ready > 0 && ready < deadline ? ready * just_after : INFINITY;
}

static inline double take_and_announce(bt_simulation *sim, int device, choice next, double now)
{
    double end = take_head(sim, device, next.lane, next.phase, now);

    send_all(sim, device, end, false);
    return end;
}

static double follow_pattern(bt_simulation *sim, int device, double now)
{
    const bt_worker *worker = &sim->memory->workers[device];
    choice next = lowest_key(worker, BT_F, BT_I), filler = lowest_key(worker, BT_W, BT_W);
    double ready = ready_time(next);
    if (filler.lane && (!next.lane || (next.phase == BT_F && !fits(worker, next.lane))))
        return take_and_announce(sim, device, filler, now);
    if (ready <= now)
        return take_and_announce(sim, device, next, now);
    if (!filler.lane)
        return ready;
    double due = due_time(next.lane, next.phase, now, patience_ends(sim, worker, filler, now));
    return due < INFINITY ? due : take_and_announce(sim, device, filler, now);
}

static double take_patiently(bt_simulation *sim, int device, choice best, double now)
{
    const bt_worker *worker = &sim->memory->workers[device];
    double deadline = patience_ends(sim, worker, best, now), due = INFINITY;
    for (const bt_lane *lane = worker->lanes; lane < worker->lanes + worker->lane_count; lane++)
        for (int way = BT_F; way <= BT_I; way++)
            if (lane->key[way] < best.key && (way == BT_I || may_admit(worker, lane)))
                due = bt_min(due, due_time(lane, way, now, deadline));
    return due < INFINITY ? due : take_and_announce(sim, device, best, now);
}

static double choose_greedily(bt_simulation *sim, int device, double now)
{
    const bt_worker *worker = &sim->memory->workers[device];
    choice best = {.key = INFINITY};
    double next_arrival = INFINITY;
    for (bt_lane *lane = worker->lanes; lane < worker->lanes + worker->lane_count; lane++) {
        for (int way = BT_F; way <= BT_I; way++) {
            const bt_cell *cell = lane->head[way];
            if (lane->key[way] >= best.key || cell->waiting[way] ||
                (way == BT_F && !may_admit(worker, lane)))
                continue;
            if (cell->ready[way] > now)
                next_arrival = bt_min(next_arrival, cell->ready[way]);
            else
                best = (choice){lane, way, lane->key[way]};
        }
        if (lane->key[BT_W] < best.key && lane->done[BT_W] < lane->done[BT_I])
            best = (choice){lane, BT_W, lane->key[BT_W]};
    }
    if (!best.lane)
        return next_arrival;
    const bt_order *order = &sim->pipeline->order;
    return order->patience > 0 || order->generosity > 0
               ? take_patiently(sim, device, best, now)
               : take_head(sim, device, best.lane, best.phase, now);
}

static inline double go_on(bt_simulation *sim, int device, double now)
{
    if (sim->run->programs)
        return follow_program(sim, device, now);
    if (!sim->pipeline->order.schedule->greedy)
        return follow_keys(sim, device, now);
    return sim->pipeline->order.patterned ? follow_pattern(sim, device, now)
                                          : choose_greedily(sim, device, now);
}

static bool reserve(bt_simulation *sim)
{
    bt_simulator *m = sim->memory;
    const bt_pipeline *p = sim->pipeline;
    int devices = sim->cluster->device_count, cells = p->stage_count * sim->batches;
    if (!m->workers) {
        m->workers = BT_NEW(&m->arena, bt_worker, devices);
        m->peak_bytes = BT_NEW(&m->arena, double, devices);
        m->alarms = BT_NEW(&m->arena, uint64_t, 2 * sim->leaves);
        m->port_free = bt_arena_alloc(&m->arena, (size_t)p->port_count, sizeof *m->port_free);
    }
    return !m->arena.failed && BT_RESERVE(&m->arena, m->cells, m->cell_capacity, cells) &&
           BT_RESERVE(&m->arena, m->batches, m->batch_capacity, cells + sim->batches) &&
           BT_RESERVE(&m->arena, m->ticks, m->tick_capacity, sim->batches) &&
           BT_RESERVE(&m->arena, m->lanes, m->lane_capacity, p->replica_count) &&
           BT_RESERVE(&m->arena, m->lane_of, m->lane_of_capacity, p->replica_count) &&
           BT_RESERVE(&m->arena, m->states, m->state_capacity, p->stage_count) &&
           BT_RESERVE(&m->arena, m->jobs, m->job_capacity, p->chain->length + p->tie_count);
}

static void reset_workers(bt_simulation *sim)
{
    bt_simulator *m = sim->memory;
    const bt_pipeline *p = sim->pipeline;
    memset(m->port_free, 0, (size_t)p->port_count * sizeof *m->port_free);
    for (int d = 0, lanes = 0; d < sim->cluster->device_count; d++) {
        m->workers[d] =
            (bt_worker){.lanes = &m->lanes[lanes],
                        .lane_count = p->devices[d].stage_count,
                        .remaining = p->devices[d].load,
                        .room = p->devices[d].room * (1 + 1e-12) + 0.25, /* sums are rounded */

                        .slowness = 1 / sim->cluster->devices[d].speed};
        m->peak_bytes[d] = 0;
        for (int r = p->devices[d].last_replica; r >= 0; r = p->replicas[r].previous)
            m->lane_of[r] = lanes++;
    }
    for (int d = 0; d < sim->leaves; d++)
        m->alarms[sim->leaves + d] = pack_alarm(d, d < sim->cluster->device_count ? 0 : INFINITY);
    for (int at = sim->leaves - 1; at >= 1; at--)
        m->alarms[at] = m->alarms[2 * at];
}

static void reset_cells(bt_simulation *sim, int s)
{
    const bt_pipeline *p = sim->pipeline;
    const bt_stage_cost *stage = &p->stages[s];
    /* Programs are written so that they also run where every link returns a gradient. */
    bt_cell fresh = {.waiting = {(int16_t)stage->in_count, 1}};
    for (int l = stage->first_out; l >= 0; l = p->links[l].next_out)
        fresh.waiting[BT_I] += p->links[l].has_gradient || !sim->run->programs;
    for (int batch = 0; batch < sim->batches; batch++)
        *cell_of(sim, s, batch) = fresh;
    sim->memory->states[s] = (bt_stage_state){.gradients_left = sim->batches};
}

static void deal_to_lanes(bt_simulation *sim, int s)
{
    bt_simulator *m = sim->memory;
    const bt_pipeline *p = sim->pipeline;
    const bt_stage_cost *stage = &p->stages[s];
    const int *lane_of = &m->lane_of[stage->first_replica];
    int *batches = &m->batches[s * sim->batches],
        *owners = &m->batches[p->stage_count * sim->batches];
    for (int k = 0; k < stage->ring.width; k++) {
        const bt_replica *replica = &p->replicas[stage->first_replica + k];
        m->lanes[lane_of[k]] = (bt_lane){.window = (int)replica->window,
                                         .stage = s,
                                         .batches = batches,
                                         .charge = bt_charge(stage)};
        batches += replica->count;
    }
    bt_deal_sequence(owners, p, s);
    for (int batch = 0; batch < sim->batches; batch++) {
        bt_lane *lane = &m->lanes[lane_of[owners[batch]]];
        lane->batches[lane->count++] = batch;
        cell_of(sim, s, batch)->device = stage->ring.devices[owners[batch]];
    }
    for (int k = 0; k < stage->ring.width; k++) {
        bt_lane *lane = &m->lanes[lane_of[k]];
        lane->done[BT_W] = stage->split ? 0 : lane->count;
        for (int phase = BT_F; phase < BT_PHASES; phase++)
            load_head(sim, lane, phase);
    }
}

static void reset(bt_simulation *sim)
{
    const bt_pipeline *p = sim->pipeline;
    const bt_program *programs = sim->run->programs;
    reset_workers(sim);
    for (int batch = 0; !programs && batch < sim->batches; batch++) {
        int turn = batch / p->tick_lanes, round = turn / p->tick_round;
        sim->memory->ticks[batch] = (double)round * p->tick_stride + turn % p->tick_round;
    }
    for (int s = 0; s < p->stage_count; s++) {
        reset_cells(sim, s);
        if (!programs)
            deal_to_lanes(sim, s);
    }
    for (int d = 0; programs && d < sim->cluster->device_count; d++)
        for (int i = 0; i < programs[d].pass_count; i++)
            cell_of(sim, programs[d].passes[i].stage, programs[d].passes[i].micro_batch)->device =
                d;
}

/* False if it gave up. */
static bool run_passes(bt_simulation *sim)
{
    bt_simulator *m = sim->memory;
    double give_up = sim->run->give_up > 0 ? sim->run->give_up : INFINITY;
    for (; m->alarms[1] < pack_alarm(0, INFINITY); sim->events++) {
        int device = (int)(m->alarms[1] & DEVICE_MASK);
        double now = m->workers[device].alarm;
        if (now + m->workers[device].remaining > give_up)
            return false;
        if (sim->next_sync < now)
            bt_run_syncs(sim, now);
        if (m->workers[device].busy)
            send_all(sim, device, now, true);
        m->workers[device].busy = false;
        set_alarm(sim, device, go_on(sim, device, now));
    }
    return true;
}

static void sum_up(bt_outcome *out, const bt_simulation *sim)
{
    const bt_pipeline *p = sim->pipeline;
    int devices = sim->cluster->device_count;
    double powers = 0;
    for (int d = 0; d < devices; d++) {
        double *peak = &sim->memory->peak_bytes[d], memory = sim->cluster->devices[d].memory;
        *peak = round(*peak + p->devices[d].weight_bytes + p->devices[d].buffer_bytes);
        if (*peak > memory && p->devices[d].stage_count)
            out->shortfall += *peak / memory - 1;
        powers += bt_pressure_term(
            bt_max(sim->memory->workers[d].finish, sim->memory->workers[d].synced) /
            (out->seconds + 1e-30));
    }
    out->pressure = out->seconds * bt_pressure_root(powers / devices);
}

bool bt_simulate(bt_outcome *out, bt_simulator *simulator, const bt_pipeline *pipeline,
                 const bt_run *run)
{
    bt_simulation sim = {.memory = simulator,
                         .pipeline = pipeline,
                         .cluster = pipeline->problem->cluster,
                         .run = run,
                         .batches = pipeline->chain->micro_batches,
                         .leaves = 1,
                         .next_sync = INFINITY};
    while (sim.leaves < sim.cluster->device_count)
        sim.leaves *= 2;
    if (!reserve(&sim))
        return false;
    reset(&sim);
    *out = (bt_outcome){.seconds = INFINITY, .pressure = INFINITY};
    if (run_passes(&sim)) {
        out->seconds = bt_finish_step(&sim);
        sum_up(out, &sim);
    }
    out->events = sim.events + pipeline->replica_count + sim.leaves;
    return true;
}
