/* One worker's proxy: it turns each accepted stream into an exchange. It does no I/O, so it runs in simulation. */
#pragma once

#include "curfew/base/random.h"
#include "curfew/proxy/deputy.h"

struct proxy {
    /* Called exactly once for each exchange, as its last act. */
    void (*exchange_ended)(struct proxy *proxy, const struct exchange_record *record);
    /* Asked about each request while the configuration has a receipt store. May be nullptr otherwise. */
    struct deputy_source *deputies;

    struct scheduler *scheduler;
    struct network *network;
    size_t thread_index;
    struct random random;
    struct pin *pin;
    struct list exchanges;
    struct list server_pools;
    struct instant next_complaint;
    bool stopping;
};

/* The caller sets exchange_ended, and gives the proxy a generation before its first request. */
void proxy_init(struct proxy *proxy, struct scheduler *scheduler, struct network *network, size_t thread_index,
                struct random random);

/* Retains it for requests from now on. Those under way keep the one they began with. */
void proxy_use_generation(struct proxy *proxy, struct generation *generation);
struct generation *proxy_generation(const struct proxy *proxy);

void proxy_accept(struct proxy *proxy, struct stream *stream, const struct arrival *arrival);

/* Closes the pools of servers that are no longer listed. Call now and then. */
void proxy_sweep(struct proxy *proxy);

/* Ends every exchange, as though its client had left, even under finish_within. */
void proxy_stop(struct proxy *proxy);

/* Once no exchange is left. The scheduler must then run again, for the pools to close. */
void proxy_clear(struct proxy *proxy);
