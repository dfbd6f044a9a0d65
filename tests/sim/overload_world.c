#include "overload_world.h"

#include <math.h>
#include <stdlib.h>

#include "curfew/base/random.h"
#include "overload_events.h"
#include "testing.h"

constexpr double MARGIN = 0.005;
constexpr double STALL_PERIOD = 4.0;
constexpr int SLICES = 4;

enum event_kind {
    AT_PROXY_ARRIVAL,
    AT_PROXY_REVIEW,
    AT_PROXY_DEADLINE,
    AT_PROXY_ANSWER,
    AT_PROXY_BODY_END,
    AT_UPSTREAM_ARRIVAL,
    AT_UPSTREAM_SLICE_END,
};

struct request {
    struct ticket ticket;
    struct list backlog_link;
    const struct flow *flow;
    struct fate *fate;
    struct pool *pool; /* nullptr if it needs no slot */
    double service;
    unsigned slices_left;
    bool running;
};

struct pool {
    unsigned busy;
    struct list backlog;
};

struct world {
    const struct scenario *scenario;
    uint64_t seed;
    struct random noise;
    double now;
    struct events events;
    struct request *requests;
    struct history history;
    struct admission admission;
    struct admission_lane lanes[MOST_LANES];
    struct pool pools[MOST_QUEUES];
};

static struct instant instant_at(double time)
{
    return (struct instant){(int64_t)ceil((time + 1000) * 1e9)};
}

/* The proxy wakes on a coarse grid, and once in each period it is not scheduled for 20 to 50 ms. */
static double proxy_wakes_at(const struct world *world, double time)
{
    if (world->scenario->quiet)
        return time;
    double period = floor(time / STALL_PERIOD);
    struct random random = {world->seed * 1000003 + (uint64_t)period};
    double stall = (period + 0.98 * random_fraction(&random)) * STALL_PERIOD;
    double resume = stall + 0.02 + 0.03 * random_fraction(&random);
    return time >= stall && time < resume ? resume + (time - stall) / 100 : ceil(time * 2000) / 2000;
}

static double transit(struct world *world)
{
    return 0.00005 + random_fraction(&world->noise) * (world->scenario->quiet ? 0.0001 : 0.0005);
}

static void schedule(struct world *world, enum event_kind kind, const struct request *request, double at)
{
    if (kind < AT_UPSTREAM_ARRIVAL)
        at = proxy_wakes_at(world, at);
    events_add(&world->events, (struct event){fmax(at, world->now), kind, (unsigned)(request - world->requests)});
}

static void start_slice(struct world *world, struct request *request)
{
    const struct span *hang = &world->scenario->hang;
    double end = world->now + request->service / (world->scenario->time_sliced ? SLICES : 1);
    if (world->now < hang->to && end > hang->from)
        end += hang->to - fmax(world->now, hang->from);
    request->running = true;
    schedule(world, AT_UPSTREAM_SLICE_END, request, end);
}

static void fill_slots(struct world *world, struct pool *pool)
{
    while (pool->busy < world->scenario->slots && !list_is_empty(&pool->backlog)) {
        pool->busy++;
        start_slice(world, CONTAINER_OF(list_pop_front(&pool->backlog), struct request, backlog_link));
    }
}

static void upstream_receive(struct world *world, struct request *request)
{
    if (!request->pool) {
        start_slice(world, request);
        return;
    }
    list_push_back(&request->pool->backlog, &request->backlog_link);
    fill_slots(world, request->pool);
}

static void upstream_stop(struct world *world, struct request *request)
{
    list_remove(&request->backlog_link);
    if (request->running && request->pool) {
        request->pool->busy--;
        fill_slots(world, request->pool);
    }
    request->running = false;
}

static void upstream_end_slice(struct world *world, struct request *request)
{
    if (!request->running)
        return;
    upstream_stop(world, request);
    if (--request->slices_left > 0)
        upstream_receive(world, request);
    else if (request->fate->kind == FATE_PENDING)
        schedule(world, AT_PROXY_ANSWER, request, world->now + transit(world));
}

static void settle(struct world *world, struct request *request, enum fate_kind kind)
{
    request->fate->kind = kind;
    request->fate->ended_at = world->now;
}

static void obey(struct world *world, struct request *request, enum admission_verdict verdict)
{
    if (verdict == ADMISSION_SHED) {
        settle(world, request, FATE_SHED);
    } else if (verdict == ADMISSION_WAIT) {
        struct instant due = admission_review_at(&world->admission, &request->ticket);
        schedule(world, AT_PROXY_REVIEW, request, duration_to_seconds(time_until(due, instant_at(0))) + 1e-6);
    } else if (isfinite(request->service)) {
        schedule(world, AT_UPSTREAM_ARRIVAL, request, world->now + transit(world));
    }
}

static void proxy_receive(struct world *world, struct request *request)
{
    const struct flow *flow = request->flow;
    double budget = flow->route_budget > 0 ? flow->route_budget : flow->deadline;
    request->ticket.useless_at = instant_at(world->now + budget - MARGIN);
    schedule(world, AT_PROXY_DEADLINE, request, request->fate->arrived_at + flow->deadline);
    obey(world, request, admission_arrive(&world->admission, &request->ticket, instant_at(world->now)));
    if (request + 1 < world->requests + world->history.count)
        schedule(world, AT_PROXY_ARRIVAL, request + 1, request[1].fate->arrived_at);
}

static void proxy_give_up(struct world *world, struct request *request)
{
    enum ticket_outcome outcome = request->flow->route_budget > 0 ? TICKET_ABANDONED : TICKET_MISSED;
    settle(world, request, FATE_MISSED);
    admission_leave(&world->admission, &request->ticket, outcome, instant_at(world->now));
    if (world->scenario->obeys_cancellation)
        upstream_stop(world, request);
}

static void proxy_relay(struct world *world, struct request *request)
{
    settle(world, request, FATE_ANSWERED);
    admission_answered(&world->admission, &request->ticket, instant_at(world->now));
    if (request->flow->stream > 0)
        schedule(world, AT_PROXY_BODY_END, request, world->now + request->flow->stream);
    else
        admission_leave(&world->admission, &request->ticket, TICKET_ANSWERED, instant_at(world->now));
}

static void proxy_handle(struct world *world, enum event_kind kind, struct request *request)
{
    struct admission *admission = &world->admission;
    struct instant now = instant_at(world->now);
    if (kind == AT_PROXY_BODY_END)
        admission_leave(admission, &request->ticket, TICKET_ANSWERED, now);
    else if (request->fate->kind != FATE_PENDING)
        return;
    else if (kind == AT_PROXY_ARRIVAL)
        proxy_receive(world, request);
    else if (kind == AT_PROXY_DEADLINE)
        proxy_give_up(world, request);
    else if (kind == AT_PROXY_ANSWER)
        proxy_relay(world, request);
    else if (ticket_verdict(&request->ticket) == ADMISSION_WAIT)
        obey(world, request, admission_review(admission, &request->ticket, now));

    for (struct ticket *ticket; (ticket = admission_next(admission, now));)
        obey(world, CONTAINER_OF(ticket, struct request, ticket), ticket_verdict(ticket));
    if (admission->rules.mode == CONCURRENCY_FIXED)
        assert_in_range(admission->limit.in_flight, 0, admission->rules.limit);
}

static const struct flow *draw_flow(const struct flow *flows, struct random *random)
{
    double total = 0;
    for (int index = 0; index < MOST_FLOWS; index++)
        total += flows[index].share;
    for (double drawn = random_fraction(random) * total; drawn > flows->share; flows++)
        drawn -= flows->share;
    return flows;
}

static double draw_service(const struct flow *flow, struct random *random)
{
    if (flow->spread == 0)
        return flow->service;
    double normal = sqrt(-2 * log(1 - random_fraction(random))) * cos(2 * M_PI * random_fraction(random));
    return flow->service * exp(flow->spread * (normal - flow->spread / 2));
}

static void add_request(struct world *world, double at, double slowdown, struct random *random)
{
    const struct scenario *scenario = world->scenario;
    const struct flow *flow = draw_flow(scenario->flows, random);
    struct fate *fate = &world->history.fates[world->history.count];
    struct request *request = &world->requests[world->history.count++];
    *fate = (struct fate){.flow = (unsigned)(flow - scenario->flows), .arrived_at = at};
    *request = (struct request){
        .ticket = {.lane = &world->lanes[flow->lane + random_below(random, flow->routes)],
                   .priority = (enum priority)(PRIORITY_NORMAL + flow->priority),
                   .repeat = flow->repeat},
        .flow = flow,
        .fate = fate,
        .service = draw_service(flow, random) * slowdown,
        .slices_left = scenario->time_sliced ? SLICES : 1,
    };
    list_init(&request->backlog_link);

    double kind = random_fraction(random);
    if (kind < flow->stuck) {
        request->service = INFINITY;
    } else if (kind < flow->stuck + flow->instant) {
        request->service = 0;
    } else if (scenario->slots > 0 && !flow->own_pool) {
        request->pool = &world->pools[random_below(random, scenario->queues)];
        fate->work = request->service;
    }
}

static void add_requests(struct world *world)
{
    struct random random = {world->seed};
    double start = 0, before = 1;
    for (int index = 0; index < MOST_PHASES; index++) {
        const struct phase *phase = &world->scenario->phases[index];
        double after = phase->slowdown > 0 ? phase->slowdown : 1;
        for (unsigned count = 0; count < phase->burst; count++)
            add_request(world, start, after, &random);
        for (double time = 0; (time -= log(1 - random_fraction(&random)) / phase->rate) < phase->length;) {
            double slowdown = time < phase->ramp ? before + (after - before) * time / phase->ramp : after;
            add_request(world, start + time, slowdown, &random);
        }
        start += phase->length;
        before = after;
    }
}

static void world_init(struct world *world)
{
    size_t room = 1000;
    for (int index = 0; index < MOST_PHASES; index++) {
        const struct phase *phase = &world->scenario->phases[index];
        room += (size_t)(1.1 * phase->rate * phase->length) + phase->burst;
    }
    world->requests = calloc(room, sizeof *world->requests);
    world->history.fates = calloc(room, sizeof *world->history.fates);
    assert_true(world->requests && world->history.fates);

    admission_init(&world->admission, world->scenario->rules);
    for (int index = 0; index < MOST_LANES; index++)
        admission_lane_init(&world->lanes[index]);
    for (int index = 0; index < MOST_QUEUES; index++)
        list_init(&world->pools[index].backlog);
    add_requests(world);
}

struct history simulate(const struct scenario *scenario, uint64_t seed)
{
    struct world world = {.scenario = scenario, .seed = seed, .noise = {~seed}};
    world_init(&world);
    schedule(&world, AT_PROXY_ARRIVAL, world.requests, world.history.fates->arrived_at);
    for (struct event event; events_take(&world.events, &event);) {
        struct request *request = &world.requests[event.subject];
        world.now = event.at;
        if (event.kind == AT_UPSTREAM_ARRIVAL)
            upstream_receive(&world, request);
        else if (event.kind == AT_UPSTREAM_SLICE_END)
            upstream_end_slice(&world, request);
        else
            proxy_handle(&world, event.kind, request);
    }
    assert_int_equal(world.admission.limit.all_in_flight + world.admission.queued, 0);
    free(world.events.heap);
    free(world.requests);
    return world.history;
}
