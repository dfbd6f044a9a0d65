/* What a route's limits add up to for one request, worked out with the policy functions that the proxy calls. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/config.h"

struct ladder_request {
    struct duration allowed;
    bool idempotent;
    bool has_key; /* Idempotency-Key */
    bool websocket;
};

/* Times count from the request's first byte. */
struct rung {
    enum rung_kind {
        RUNG_ATTEMPT,
        RUNG_HEDGE,
        RUNG_BACKOFF,
    } kind;
    const struct upstream_config *upstream;
    struct instant start, end;
    struct duration told; /* FOREVER if nothing is */
};

struct ladder {
    struct duration told; /* to the first attempt, if it is sent at once */
    /* A queue, a Retry-After or a slow body can fill any time that the attempts leave, so this is all that is allowed.
     */
    struct duration worst_case;
    unsigned most_deliveries;

    /* If every upstream takes the request at once and never answers. The rungs have the longest backoffs. */
    struct duration longest_hang;
    struct buffer rungs;
};

/* The request with no deadline header that the route would repeat most. */
struct ladder_request ladder_usual_request(const struct route_config *route);

struct ladder ladder_build(const struct route_config *route, struct ladder_request request);
void ladder_clear(struct ladder *ladder);

static inline size_t ladder_rung_count(const struct ladder *ladder)
{
    return buffer_length(&ladder->rungs) / sizeof(struct rung);
}

static inline const struct rung *ladder_rung(const struct ladder *ladder, size_t index)
{
    return (const struct rung *)(const void *)ladder->rungs.block + index;
}

/* These two give one figure of a ladder without building it. */
unsigned ladder_most_deliveries(const struct route_config *route, struct ladder_request request);
struct duration ladder_first_told(const struct route_config *route, const struct upstream_config *upstream,
                                  struct ladder_request request);

bool ladder_may_hedge(const struct route_config *route, struct ladder_request request);
