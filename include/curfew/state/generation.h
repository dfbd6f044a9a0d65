/* One loaded configuration, with the live state of its routes and upstreams. An exchange keeps to one. */
#pragma once

#include "curfew/policy/hedge.h"
#include "curfew/state/meter.h"
#include "curfew/state/upstream.h"

/* What one route has learned about one upstream. Under that upstream's lock; survives a reload. */
struct lane {
    atomic_size_t references;
    struct admission_lane admission;
    struct duration usual_latency;
    struct hedge_estimate *hedge; /* nullptr until a route with `hedge: auto` has a sample */
};

/* A route's upstream, or one of its fallbacks. */
struct leg {
    struct upstream *upstream;
    struct lane *lane;
};

struct route {
    const struct route_config *config;
    ARRAY_OF(struct leg) legs; /* in the order that they are tried */
    struct meter *meter;
};

struct generation {
    atomic_size_t references;
    struct config *config;
    struct upstream *upstreams; /* in the configuration's order */
    struct route *routes;
    struct meter *unrouted; /* of requests that took no route */
};

/*
 * Takes the configuration. What `previous` (which may be nullptr) has learned carries over by name. `threads` is how
 * many may keep pools, and never changes.
 */
struct generation *generation_new(struct config *config, const struct generation *previous, size_t threads,
                                  struct instant now);

/* From any thread. */
struct generation *generation_retain(struct generation *generation);
void generation_release(struct generation *generation);
