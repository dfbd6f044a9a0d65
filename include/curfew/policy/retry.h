/* Whether a failed attempt is followed by another at the same upstream. */
#pragma once

#include "curfew/base/random.h"
#include "curfew/policy/rules.h"

enum retry_cause {
    CAUSE_FINAL,            /* another attempt would meet the same */
    CAUSE_UNREACHABLE,      /* no connection to this server */
    CAUSE_REFUSED,          /* the connection would not take the request, and another may */
    CAUSE_STALE_CONNECTION, /* a kept connection closed before any byte of a response */
    CAUSE_NO_ANSWER,        /* a timeout, a reset or a broken response */
    CAUSE_STATUS,           /* a response whose status is listed */
};

struct retry_facts {
    enum retry_cause cause;
    bool delivered;  /* this attempt may have been processed */
    bool idempotent; /* by its method, or because the route says so */
    bool has_key;    /* Idempotency-Key */
    bool replayable; /* all of the body that has been read is still at hand */
    bool has_untried_server;
    bool repeated_stale;
    bool vetoed;              /* by the server, or because a layer below has retried already */
    unsigned tries;           /* counted attempts so far, hedges included */
    unsigned refusals;        /* earlier ones */
    struct duration pushback; /* how long the server asks us to wait; zero if it did not say */
    struct instant deadline;
    struct duration shortest_attempt; /* the margin and min_budget */
};

enum retry_verdict {
    /* At once, not counted and free of charge, since the request was not delivered. */
    RETRY_ELSEWHERE,
    /* At once and free of charge, but counted. */
    RETRY_ON_NEW_CONNECTION,
    /* Counted, and only if the upstream's allowance has a token. */
    RETRY_AFTER_BACKOFF,

    RETRY_NOT_ASKED_FOR,
    RETRY_NO_REPLAY,
    RETRY_UNSAFE,
    RETRY_VETOED,
    RETRY_NO_ATTEMPTS_LEFT,
    RETRY_NO_TIME,
};

static inline bool retry_verdict_is_yes(enum retry_verdict verdict)
{
    return verdict == RETRY_ELSEWHERE || verdict == RETRY_ON_NEW_CONNECTION || verdict == RETRY_AFTER_BACKOFF;
}

struct retry_decision {
    enum retry_verdict verdict;
    struct duration backoff;
};

struct retry_decision retry_decide(const struct retry_rules *rules, const struct retry_facts *facts, struct instant now,
                                   struct random *random);

/* Whether a request that may have been processed can be sent to the same upstream again. */
bool retry_is_safe(const struct retry_rules *rules, bool idempotent, bool has_key);

/* How many counted attempts one upstream can get. Without `retry`, a stale connection or a hedge makes two. */
unsigned retry_most_tries(const struct retry_rules *rules);
unsigned retry_most_tries_with_hedge(const struct retry_rules *rules);

/* The backoff after this many tries is random, from zero to this. */
struct duration retry_longest_backoff(const struct retry_rules *rules, unsigned tries);

/* Keeps retries and hedges within a fifth of an upstream's requests, plus ten a second. All zeroes is the start. */
struct retry_allowance {
    unsigned earned; /* in requests */
    struct instant reserve_full_at;
};

void retry_allowance_note_request(struct retry_allowance *allowance);
bool retry_allowance_take(struct retry_allowance *allowance, struct instant now);
