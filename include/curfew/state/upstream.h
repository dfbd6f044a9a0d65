/* What all workers know about an upstream. One lock guards all of it, and the policies under it stay pure. */
#pragma once

#include "curfew/policy/admission.h"
#include "curfew/policy/balance.h"
#include "curfew/policy/retry.h"
#include "curfew/state/server.h"

/* The part that outlives a reload: generations share it while the upstream keeps its name. */
struct gate {
    atomic_size_t references;
    pthread_mutex_t lock;
    struct admission admission;
    struct retry_allowance allowance;

    /* What the operator has been told. Only one thread uses it, so it needs no lock. */
    struct overload_episode {
        bool announced;
        uint64_t shed_before, shed_seen;
        struct instant last_seen;
    } episode;
};

/* One entry under `servers`, and the servers that it stands for: one for each address of its name. */
struct source {
    const struct server_config *config;
    ARRAY_OF(struct server *) servers;
    bool awaits_first_lookup;
};

/* The list of servers is each generation's own, so a request never takes its old credentials to a new server. */
struct upstream {
    const struct upstream_config *config;
    struct gate *gate;
    struct source *sources; /* as many as config->servers */
    struct balancer balancer;
    size_t first_lookups_left;
    struct list lookup_waiters; /* of permits */
    size_t threads;
};

/* `previous` is the upstream of the same name in the generation being replaced, or nullptr. */
void upstream_init(struct upstream *upstream, const struct upstream_config *config, const struct upstream *previous,
                   size_t threads, struct instant now);
void upstream_clear(struct upstream *upstream);

/*
 * Only the thread that loads generations calls these two, so that thread may read `sources` without the lock.
 * A lookup that found no address leaves the last good answer in place. True if the servers changed.
 */
bool upstream_record_lookup(struct upstream *upstream, struct source *source, const struct address *addresses,
                            size_t count);
enum health_change upstream_record_probe(struct upstream *upstream, struct server *server, bool passed);

bool upstream_has_untried(struct upstream *upstream, struct tried_servers tried);

/* Takes a token from the allowance. A hedge gets none while the upstream is overloaded. */
bool upstream_allow_retry(struct upstream *upstream, struct instant now);
bool upstream_allow_hedge(struct upstream *upstream, struct instant now);

struct admission_status upstream_admission_status(struct upstream *upstream);
struct duration upstream_retry_after(struct upstream *upstream);
struct standing upstream_standing(struct upstream *upstream, const struct server *server);
