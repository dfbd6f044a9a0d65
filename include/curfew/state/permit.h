/* One attempt's dealings with shared state: admission, the choice of a server, and what is learned at the end. */
#pragma once

#include "curfew/state/generation.h"

enum permit_status {
    PERMIT_NEW,
    PERMIT_QUEUED,
    PERMIT_RESOLVING, /* admitted, but no name of the upstream has been looked up yet */
    PERMIT_GRANTED,
    PERMIT_ANSWERED,
    PERMIT_SHED,
    PERMIT_NO_SERVER,
    PERMIT_NO_ADDRESS,
    PERMIT_RELEASED,
};

/* Zero it, and then fill in the leg and the ticket's own terms. */
struct permit {
    const struct leg *leg;
    struct ticket ticket;
    struct server *server;    /* once granted: a reference, which the holder must release */
    struct permit_wait *wait; /* only while it has had to wait */
    enum permit_status status;
};

/* What an attempt showed. */
struct lesson {
    enum ticket_outcome outcome;
    enum evidence evidence;
    struct duration elapsed;
    struct duration longest_wait; /* that the route allows; silence counts only after a fair part of it */
};

/* Call on every wake-up until it is decided. While it is queued, *review_at says when to call at the latest. */
enum permit_status permit_claim(struct permit *permit, struct task *task, struct tried_servers *tried,
                                struct random *random, struct instant *review_at);

/* A response head has come and will be relayed. */
void permit_answered(struct permit *permit, const struct lesson *lesson, struct instant now);

/* In any state, and harmless a second time. */
void permit_release(struct permit *permit, const struct lesson *lesson, struct instant now);

struct duration leg_hedge_delay(const struct leg *leg, const struct hedge_rules *rules);
void leg_record_hedge_latency(const struct leg *leg, struct duration latency);
