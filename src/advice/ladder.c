#include "curfew/advice/ladder.h"

#include "curfew/config/apply.h"
#include "curfew/config/rungs.h"
#include "curfew/http/head.h"
#include "curfew/policy/budget.h"
#include "curfew/policy/retry.h"

/* One request on its way past upstreams that never answer. */
struct walk {
    const struct route_config *route;
    struct ladder_request request;
    struct duration hedge_delay;
    struct buffer *rungs; /* or nullptr */

    struct instant now, deadline;
    unsigned sent;
    bool may_run_to_deadline;
};

struct ladder_request ladder_usual_request(const struct route_config *route)
{
    struct ladder_request request = {
        .allowed = budget_allow(&route->budget, FOREVER).allowed,
        .idempotent = route->idempotent || route->match.methods.count == 0,
        .has_key = true,
    };
    for (size_t i = 0; i < route->match.methods.count; i++)
        request.idempotent |= method_is_idempotent(route->match.methods.items[i]);
    return request;
}

bool ladder_may_hedge(const struct route_config *route, struct ladder_request request)
{
    return route_may_hedge(route, request.idempotent, request.websocket);
}

/* A limit as the proxy applies it. */
static struct duration enforced(const struct route_config *route, struct duration limit)
{
    return route->observe ? FOREVER : limit;
}

static unsigned most_tries(const struct route_config *route, struct ladder_request request)
{
    return ladder_may_hedge(route, request) ? retry_most_tries_with_hedge(&route->retry)
                                            : retry_most_tries(&route->retry);
}

unsigned ladder_most_deliveries(const struct route_config *route, struct ladder_request request)
{
    struct duration allowed = enforced(route, request.allowed);
    if (!route_fits_attempt(route, route->upstream, allowed))
        return 0;
    if (!retry_is_safe(&route->retry, request.idempotent, request.has_key))
        return 1;
    /* Once it has been delivered, only an idempotent request goes on to a fallback. */
    unsigned legs = 1;
    for (size_t i = 0; i < route->fallback.count && request.idempotent; i++)
        legs += route_fits_attempt(route, route->fallback.items[i], allowed) &&
                route_fits_attempt(route, route->fallback.items[i], enforced(route, route->retry.try_timeout));
    return legs * most_tries(route, request);
}

static struct duration told_at(const struct route_config *route, const struct upstream_config *upstream,
                               struct ladder_request request, struct instant start)
{
    struct instant deadline = {request.allowed.ns}, sent_at = {start.ns + SOONEST_SENDING.ns};
    return request.websocket ? FOREVER : route_time_to_tell(route, upstream, deadline, start, sent_at);
}

struct duration ladder_first_told(const struct route_config *route, const struct upstream_config *upstream,
                                  struct ladder_request request)
{
    return told_at(route, upstream, request, (struct instant){});
}

static struct duration silence_limit(const struct route_config *route)
{
    return enforced(route, duration_min(route->retry.try_timeout, route->first_byte));
}

static void add_rung(struct walk *walk, struct rung rung)
{
    if (walk->rungs)
        buffer_append(walk->rungs, (struct text){(const char *)&rung, sizeof rung});
    walk->now = rung.end;
}

static void add_attempt(struct walk *walk, enum rung_kind kind, const struct upstream_config *upstream,
                        struct instant start)
{
    struct instant end = instant_min(instant_add(start, silence_limit(walk->route)), walk->deadline);
    add_rung(walk, (struct rung){kind, upstream, start, end, told_at(walk->route, upstream, walk->request, start)});
    walk->sent++;
}

/* With shorter backoffs or fewer repeats before it, an attempt that does not fit here is made after all. */
static bool fits(struct walk *walk, const struct upstream_config *upstream, struct instant start)
{
    const struct route_config *route = walk->route;
    if (!route_fits_attempt(route, upstream, enforced(route, route->retry.try_timeout)))
        return false;
    bool has_time = route_fits_attempt(route, upstream, time_until(walk->deadline, start));
    walk->may_run_to_deadline |= !has_time && route_fits_attempt(route, upstream, walk->request.allowed) &&
                                 (walk->sent > 1 || route->hedge.mode == HEDGE_AUTO);
    return has_time;
}

static bool is_over(const struct walk *walk)
{
    /* Work under finish_within goes on after a timeout, so nothing is sent beside it. */
    return instant_reached(walk->deadline, walk->now) || duration_is_finite(walk->route->finish_within);
}

static bool back_off(struct walk *walk, const struct upstream_config *upstream, unsigned tries)
{
    const struct route_config *route = walk->route;
    struct retry_facts facts = {
        .cause = CAUSE_NO_ANSWER,
        .delivered = true,
        .idempotent = walk->request.idempotent,
        .has_key = walk->request.has_key,
        .replayable = true,
        .tries = tries,
        .deadline = NEVER,
    };
    if (retry_decide(&route->retry, &facts, walk->now, &(struct random){}).verdict != RETRY_AFTER_BACKOFF ||
        !fits(walk, upstream, walk->now))
        return false;
    struct duration spare = duration_subtract(time_until(walk->deadline, instant_add(walk->now, milliseconds(1))),
                                              route_shortest_attempt(route, upstream));
    struct duration longest = retry_longest_backoff(&route->retry, tries);
    walk->may_run_to_deadline |= duration_less(spare, longest);
    add_rung(walk, (struct rung){RUNG_BACKOFF, upstream, walk->now,
                                 instant_add(walk->now, duration_min(longest, spare)), FOREVER});
    return true;
}

static void walk_leg(struct walk *walk, const struct upstream_config *upstream)
{
    struct instant hedge_at = instant_add(walk->now, walk->hedge_delay);
    unsigned tries = 1;
    add_attempt(walk, RUNG_ATTEMPT, upstream, walk->now);
    if (!instant_reached(walk->now, hedge_at) && fits(walk, upstream, hedge_at)) {
        add_attempt(walk, RUNG_HEDGE, upstream, hedge_at);
        tries++;
    }
    for (; !is_over(walk) && back_off(walk, upstream, tries); tries++)
        add_attempt(walk, RUNG_ATTEMPT, upstream, walk->now);
}

/* Returns the longest that the caller can wait. */
static struct duration walk_route(const struct route_config *route, struct ladder_request request,
                                  struct duration hedge_delay, struct buffer *rungs)
{
    struct walk walk = {route, request, hedge_delay, rungs, .deadline = {enforced(route, request.allowed).ns}};
    if (!fits(&walk, route->upstream, walk.now))
        return (struct duration){};
    walk_leg(&walk, route->upstream);
    for (size_t i = 0; i < route->fallback.count && request.idempotent && !is_over(&walk); i++)
        if (fits(&walk, route->fallback.items[i], walk.now))
            walk_leg(&walk, route->fallback.items[i]);
    return (struct duration){walk.may_run_to_deadline ? walk.deadline.ns : walk.now.ns};
}

struct ladder ladder_build(const struct route_config *route, struct ladder_request request)
{
    struct ladder ladder = {
        .told = ladder_first_told(route, route->upstream, request),
        .worst_case = enforced(route, request.allowed),
        .most_deliveries = ladder_most_deliveries(route, request),
    };
    bool hedges = ladder_may_hedge(route, request), is_fixed = hedges && route->hedge.mode == HEDGE_FIXED;
    ladder.longest_hang = walk_route(route, request, is_fixed ? route->hedge.delay : FOREVER, &ladder.rungs);
    if (hedges) {
        /* A fixed hedge may be refused, and an automatic one may come at the last moment. */
        struct duration other = is_fixed ? FOREVER : duration_subtract(silence_limit(route), (struct duration){1});
        ladder.longest_hang = duration_max(ladder.longest_hang, walk_route(route, request, other, nullptr));
    }
    return ladder;
}

void ladder_clear(struct ladder *ladder)
{
    buffer_clear(&ladder->rungs);
}
