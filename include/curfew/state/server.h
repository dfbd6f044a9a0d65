/* One address of an upstream. Generations that list the same server share it, with its health and its pools. */
#pragma once

#include <stdatomic.h>

#include "curfew/codec/pool.h"
#include "curfew/config/config.h"
#include "curfew/policy/health.h"

struct server {
    atomic_size_t references;
    atomic_size_t listings; /* how many generations still send requests to it */

    struct destination destination;
    char *url;       /* as configured */
    char *authority; /* for a Host header */
    struct address_string label;

    bool is_being_probed;     /* the prober's own */
    struct standing standing; /* under its upstream's lock */
    void *per_thread[];       /* each thread's own, for its pools */
};

struct server *server_new(const struct upstream_config *upstream, const struct location *location,
                          const struct address *address, size_t threads);

/* Whether a server made from these would be reached and trusted in just the same way. */
bool server_matches(const struct server *server, const struct upstream_config *upstream,
                    const struct location *location);

struct server *server_retain(struct server *server);

/* nullptr is fine. */
void server_release(struct server *server);
