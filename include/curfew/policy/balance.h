/*
 * Chooses a server from two: the one whose turn it is by weight, and one at random. The second wins only when it
 * is clearly better in load and latency, so equal servers share traffic exactly and noise moves nothing.
 */
#pragma once

#include "curfew/base/random.h"
#include "curfew/policy/health.h"

struct balancer {
    struct standings servers;
    size_t cursor;
    unsigned heaviest;
};

/* One bit for each server that a request has tried. Past 64 servers, some share a bit. */
struct tried_servers {
    uint64_t bits;
};

void balancer_set_servers(struct balancer *balancer, struct standings servers);

/* Prefers untried servers, and then those not ejected. Marks its choice as tried. nullptr when all are down. */
struct standing *balancer_choose(struct balancer *balancer, struct tried_servers *tried, struct instant now,
                                 struct random *random);

bool balancer_has_untried(const struct balancer *balancer, struct tried_servers tried);
