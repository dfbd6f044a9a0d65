/*
 * How a layer above the proxy takes part in an exchange: it may answer in the upstream's place, and may hold the
 * upstream's answer back. Receipts work this way. An exchange without a deputy pays one test of a pointer.
 */
#pragma once

#include "curfew/proxy/record.h"

/* A whole response. */
struct answer {
    struct head *head;
    struct buffer body;
    struct head *trailers;
};

struct ruling {
    enum ruling_kind {
        RULING_PENDING, /* the deputy wakes the exchange */
        RULING_FORWARD,
        RULING_OWN_REPLY, /* curfew's reply for the outcome */
        RULING_ANSWER,    /* the exchange takes the answer */
    } kind;
    struct failure outcome;
    struct answer answer;
    bool delivered;            /* an earlier request for the same work may have been processed */
    const struct route *route; /* for a request that had none; may be nullptr */
};

struct deputy {
    /* Before any attempt, with the whole body. When time is up the ruling is not pending. */
    struct ruling (*rule)(struct deputy *deputy, struct text body, bool time_is_up);

    /*
     * Called on every wake-up once the upstream's head has come, until it says no. Meanwhile it may take the
     * stream's data, but it puts all of that back.
     */
    bool (*withholds)(struct deputy *deputy, const struct head *response, struct stream *upstream, bool delivered);

    /* The last call. The deputy frees itself when it has finished. */
    void (*dismiss)(struct deputy *deputy, bool delivered);

    /* From `accept_at`, or the deadline, a request that has been sent gets 202 with this location. */
    struct text location;
    struct instant accept_at; /* NEVER unless the caller asked for that */
    struct instant send_by;   /* after this the request must not be sent */
    bool needs_no_route;
};

struct deputy_source {
    /*
     * nullptr if the request needs none. The record, which stays valid until the dismissal, has the request and its
     * route if one matched. `deadline` is the exchange's.
     */
    struct deputy *(*hire)(struct deputy_source *source, const struct generation *generation,
                           const struct exchange_record *record, struct task *exchange, struct instant deadline);
};
