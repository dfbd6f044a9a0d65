/*
 * The controller behind `concurrency: auto`, for admission's use alone. Plain numbers of time are seconds.
 *
 * Latency alone cannot tell a queue from slow work. So the controller sets no limit until it sees trouble, then
 * measures the latency of an upstream with no queue, and keeps in flight as much as holds latency a little above that.
 */
#pragma once

#include "curfew/base/time.h"

/* What is known of one route's requests. */
struct limit_lane {
    double latency;  /* of recent answers */
    double base;     /* the same without a queue; times the limit's `slowdown` while a limit is in force */
    double longest;  /* a peak of recent answers, which instant ones hardly wear down */
    double missing;  /* the share of recent requests that missed */
    double patience; /* how long callers wait before they leave, or 0 */
    struct instant heard_at;
    unsigned answers; /* stops counting once `latency` is a fair average */
    unsigned episode; /* the last one in which the limit covered this lane */
};

/* How one request ended. */
struct limit_sample {
    enum sample_kind {
        SAMPLE_ANSWERED,
        SAMPLE_MISSED,
        SAMPLE_ABANDONED,
    } kind;
    struct instant sent_at;
    double elapsed;
    double budget;
    unsigned company; /* in flight when it was sent */
};

/* Sums over the answers of about one latency. */
struct limit_round {
    struct instant began_at;
    unsigned answers;
    unsigned misses;
    unsigned peak_company;
    double company;
    double latency;
    double base;
    double urgency; /* of 1 / the time to spare */
};

struct limit {
    enum limit_phase {
        LIMIT_OPEN,      /* no limit */
        LIMIT_DRAINING,  /* next to nothing is sent, until something is answered */
        LIMIT_MEASURING, /* too little is sent to form a queue */
        LIMIT_STEERING,
    } phase;
    bool tentative; /* nothing has missed, so requests may be delayed but not shed */
    unsigned episode;
    struct instant phase_began_at;
    struct instant needed_at; /* when a request last found no permit */
    struct limit_round round;

    double permits;
    double knee;     /* the most in flight that is known to form no queue */
    double slowdown; /* unloaded latency as last measured, over the lanes' `base` */
    double calmest;  /* the least slowdown seen since then */
    double latency;  /* of the last round */
    double base;     /* of the last round, without a queue */
    double rate;     /* answers a second */

    double alarm;         /* rises with misses and falls with answers */
    double usual_misses;  /* per answer, measured without a queue */
    double harmful_delay; /* a lane that is delayed this much shares the queue that caused the trouble */
    unsigned slow_rounds; /* in a row */

    struct limit_onset {
        const char *cause;
        unsigned in_flight;
        double latency;
    } onset;
};

void limit_init(struct limit *limit);
void limit_record(struct limit *limit, struct limit_lane *lane, const struct limit_sample *sample, unsigned in_flight,
                  struct instant now);

/* Lifts the limit. */
void limit_open(struct limit *limit);

/* Whether the limit in force applies to this lane. One that shows no sign of the trouble is left alone. */
bool limit_covers(struct limit *limit, struct limit_lane *lane, struct instant now);

static inline double duration_to_seconds(struct duration duration)
{
    return (double)duration.ns / (double)NS_PER_SECOND;
}

static inline struct duration duration_from_seconds(double count)
{
    return (struct duration){(int64_t)(count * (double)NS_PER_SECOND)};
}
