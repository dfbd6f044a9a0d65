/* Arithmetic on a route's limits, which errors, warnings and suggestions share. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/config/finding.h"

/* No head is written at the very instant that a limit starts to run. That is why 500ms tells 489 and not 490. */
#define SOONEST_SENDING ((struct instant){1})

/* A route's legs are its upstream and then its fallbacks. */
static inline size_t route_leg_count(const struct route_config *route)
{
    return 1 + route->fallback.count;
}

static inline const struct upstream_config *route_leg(const struct route_config *route, size_t leg)
{
    return leg ? route->fallback.items[leg - 1] : route->upstream;
}

/* Whether an attempt under this limit is ever sent. */
bool route_fits_attempt(const struct route_config *route, const struct upstream_config *upstream,
                        struct duration limit);

/* The upstream's margin and min_budget. */
struct duration route_shortest_attempt(const struct route_config *route, const struct upstream_config *upstream);

/* How long a shutdown may have to wait for one request. */
struct duration route_longest_request(const struct route_config *route);

/* At the value under a path of keys, or at the route if it has no such key. */
struct finding_place route_place(const struct config *config, const struct route_config *route, const char *keys);

void finding_offer_duration(struct finding *finding, const char *key, struct duration value);

/* To numbers that people would write: whole milliseconds, with two significant digits. */
struct duration duration_round_down(struct duration duration);
struct duration duration_round_up(struct duration duration);

/* A round number about a tenth shorter, which leaves time for an answer to travel up. */
struct duration rung_below(struct duration limit);
