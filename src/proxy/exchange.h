/*
 * One client request, from its head to its log line. Its task does everything, for its attempts too.
 *
 *   exchange.c  the states, and the one exit
 *   intake.c    the states before any attempt
 *   course.c    which attempts are made: retries, hedges and fallbacks
 *   attempt.c   one try at one server
 *   lesson.c    what that try says about the server
 *   relay.c     the chosen response's way to the client
 *   forward.c   the heads that are passed on
 *   reply.c     the answers that curfew makes itself
 */
#pragma once

#include "curfew/http/rpc.h"
#include "curfew/proxy/proxy.h"
#include "curfew/state/permit.h"
#include "upload.h"

/* A worker's hold on a generation, so that an exchange touches no shared counter. */
struct pin {
    struct generation *generation;
    size_t users;
};

enum exchange_state {
    EXCHANGE_ARRIVED,
    EXCHANGE_COLLECTING, /* the whole body, under finish_within */
    EXCHANGE_CONSULTING, /* its deputy */
    EXCHANGE_ATTEMPTING,
    EXCHANGE_RELAYING,
    EXCHANGE_TUNNELLING,
    EXCHANGE_FINISHING, /* the caller has had its answer, and finish_within lets the upstream go on */
    EXCHANGE_OVER,
};

constexpr int MOST_AT_ONCE = 2; /* an attempt and its hedge */

/* Where the exchange stands among its upstreams and attempts. */
struct course {
    struct attempt *running[MOST_AT_ONCE];
    struct attempt *held; /* has a response that was worth retrying, and is relayed if nothing better comes */
    struct failure worst; /* the most telling failure so far */
    struct instant next_start;
    struct instant hedge_at;
    struct tried_servers tried;
    uint16_t leg;
    uint16_t tries, refusals; /* on this leg */
    bool repeated_stale, hedged;
    bool next_needs_new_connection, next_is_counted;
};

struct exchange {
    struct task task;
    struct list node;
    struct proxy *proxy;
    struct pin *pin;
    struct stream *client; /* nullptr once it has had all that it will get */
    struct exchange_record record;
    enum exchange_state state;
    enum rpc_protocol rpc;

    struct instant head_complete, deadline;
    struct instant wake_at; /* the earliest timer that this run has asked about */
    uint32_t headers_read;
    uint16_t matched_segments;
    bool idempotent;
    bool awaits_continue; /* the client holds its body back until it gets a 100 */

    struct deputy *deputy; /* usually nullptr */
    struct upload upload;
    struct course course;

    struct attempt *chosen;     /* whose response is being relayed, or whose work is being finished */
    enum rpc_protocol body_rpc; /* RPC_NONE unless an error could be appended to the response */
    struct rpc_framing framing;
};

static inline const struct config *exchange_config(const struct exchange *exchange)
{
    return exchange->pin->generation->config;
}

static inline const struct route_config *exchange_route(const struct exchange *exchange)
{
    return exchange->record.route->config;
}

static inline struct instant exchange_now(const struct exchange *exchange)
{
    return task_now(&exchange->task);
}

/* The deadline that decisions go by: none under `mode: observe`. */
static inline struct instant exchange_enforced_deadline(const struct exchange *exchange)
{
    return exchange_route(exchange)->observe ? NEVER : exchange->deadline;
}

/* proxy.c */
void pin_release(struct pin *pin);
struct pool *proxy_pool_for(struct proxy *proxy, const struct upstream *upstream, struct server *server,
                            bool needs_http1);

/* exchange.c */

/* Whether `when` has come. If not, the exchange runs again by then. */
bool exchange_await(struct exchange *exchange, struct instant when);

/* False under `mode: observe`, which only notes what would have happened. */
bool exchange_enforces(struct exchange *exchange, enum reason reason);

/* Both of those, for a timer of the route. */
bool exchange_timer_fired(struct exchange *exchange, struct instant when, enum reason reason);
bool exchange_is_idle(struct exchange *exchange, const struct stream *upstream, struct duration limit);

/* Whether the client's side has ended the exchange, and if so how. */
bool exchange_client_failed(struct exchange *exchange, enum phase phase, struct failure *failure);

/* Gives the client its answer, or cuts the one under way, and returns the state that follows. */
enum exchange_state exchange_fail(struct exchange *exchange, struct failure failure);

/* intake.c */
enum exchange_state intake_arrive(struct exchange *exchange);
enum exchange_state intake_collect(struct exchange *exchange);
enum exchange_state intake_consult(struct exchange *exchange);

/* course.c */
void course_begin(struct exchange *exchange);
enum exchange_state course_advance(struct exchange *exchange);

/* Ends every attempt but the one given, which may be nullptr, and takes that one out of the course. */
void course_end(struct exchange *exchange, struct attempt *survivor, enum reason reason);

/* relay.c */
enum exchange_state relay_begin(struct exchange *exchange, struct attempt *attempt);

/* What ends a response body that is not yet whole, or REASON_OK. */
struct failure relay_find_cut(struct exchange *exchange, const struct attempt *attempt);
enum exchange_state relay_body(struct exchange *exchange);
enum exchange_state relay_tunnel(struct exchange *exchange);
enum exchange_state relay_to_nobody(struct exchange *exchange);
