/* What is known of each server, and when one is taken out of service for a while. */
#pragma once

#include <stddef.h>

#include "curfew/base/time.h"

/* All zeroes, with a weight, is a server that nothing is known against. */
struct standing {
    unsigned weight;
    unsigned in_flight;
    unsigned unanswered;     /* of those; a long stream is load, but says nothing about the present */
    struct duration latency; /* smoothed; zero while unknown */
    struct duration last_sample;
    double failure_rate;

    unsigned demerits; /* since the last success */
    unsigned ejections;
    bool ejected; /* until a request succeeds; it gets one at a time from `trial_at` */
    struct instant trial_at;

    unsigned failed_probes;
    bool down; /* by the active probe */

    /* The balancer's. */
    unsigned credit;
    unsigned passed_over;
};

struct standings {
    struct standing **items;
    size_t count;
};

/* What one attempt says about its server. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_ANSWERED,
    EVIDENCE_DECLINED, /* a 429, which may be this caller's quota, so it ejects nobody */
    EVIDENCE_ERROR,    /* a 5xx, a reset or a broken response */
    EVIDENCE_SILENT,
    EVIDENCE_UNREACHABLE,
};

enum health_change {
    HEALTH_UNCHANGED,
    HEALTH_LOST,
    HEALTH_REGAINED,
};

/*
 * Whether an attempt that ended unanswered had enough time for that to count against the server. `limit` is the
 * most that the route itself allows an attempt, and `usual` is how long its slower answers take (zero if unknown).
 */
bool health_wait_was_fair(struct duration waited, struct duration limit, struct duration usual);

/* Returns `usual` with one more answer taken into account. */
struct duration health_update_usual(struct duration usual, struct duration latency);

enum health_change health_record(struct standings all, struct standing *server, enum evidence evidence,
                                 struct duration elapsed, struct instant now);
enum health_change health_record_probe(struct standing *server, bool passed);
