/* Callers, a proxy that runs the real admission policy, and a modelled upstream. Times are in seconds. */
#pragma once

#include <stddef.h>

#include "curfew/policy/admission.h"

constexpr int MOST_FLOWS = 3;
constexpr int MOST_PHASES = 3;
constexpr int MOST_QUEUES = 8;
constexpr int MOST_LANES = 256;

/* One kind of request. */
struct flow {
    double share; /* of arrivals, relative to the other flows */
    double service;
    double spread; /* sigma of a lognormal with that mean */
    double deadline;
    double route_budget; /* if set, the proxy knows only this, and the caller leaves at `deadline` */
    double instant;      /* the share answered at once, without a slot */
    double stuck;        /* the share never answered, without a slot */
    double stream;       /* how long the body lasts */
    bool own_pool;       /* needs no slot */
    bool repeat;
    int priority;    /* -1, 0 or 1 */
    unsigned lane;   /* the first of its routes */
    unsigned routes; /* 0 means 1 */
};

struct phase {
    double length;
    double rate;     /* Poisson arrivals a second */
    double slowdown; /* multiplies service times; 0 means 1 */
    double ramp;     /* how long it takes to get there from the last phase's */
    unsigned burst;  /* arrivals at its very start */
};

struct span {
    double from, to;
};

struct scenario {
    struct concurrency_rules rules;
    unsigned slots;  /* for each queue; 0 is unlimited */
    unsigned queues; /* 0 means 1 */
    bool time_sliced;
    bool obeys_cancellation;
    bool quiet; /* little jitter and no stalls */
    struct span hang;
    struct flow flows[MOST_FLOWS];
    struct phase phases[MOST_PHASES];
    struct span judged[MOST_PHASES];
};

struct fate {
    enum fate_kind {
        FATE_PENDING,
        FATE_ANSWERED,
        FATE_MISSED,
        FATE_SHED,
    } kind;
    unsigned flow;
    double arrived_at;
    double ended_at;
    double work; /* slot time that it needs */
};

struct history {
    struct fate *fates; /* to be freed */
    size_t count;
};

/* The same seed gives the same requests under any rules. */
struct history simulate(const struct scenario *scenario, uint64_t seed);
