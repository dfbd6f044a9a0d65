/*
 * The controller behind `concurrency: auto`, for admission's use alone. Plain numbers of time are seconds.
 *
 * Latency alone cannot tell a queue from slow work. So there is no limit until there is trouble. The controller then
 * sends too little to form a queue, which shows the upstream's `base` latency, and from there on keeps in flight as
 * much as holds latency a little above that.
 */
#pragma once

#include "curfew/base/time.h"

/* Seconds. Stands in for zero, so that any time may be divided by. */
constexpr double SHORTEST_TIME = 1e-6;

/* Seconds. Well beyond what scheduling alone adds to a request. */
constexpr double NOTICEABLE = 0.1;

/* What is known of one route's requests. */
struct limit_lane {
    double latency;  /* of recent answers */
    double base;     /* the same without a queue; times the limit's `slowdown` while a limit is in force */
    double longest;  /* a peak of recent answers, which instant ones hardly wear down */
    double missing;  /* the share of recent requests that missed */
    double budget;   /* of recent requests */
    double patience; /* how long callers wait before they leave, or 0 */
    struct instant heard_at;
    struct instant fine_at;         /* under a limit, when it last arrived without looking delayed */
    struct instant newest_answered; /* when it was sent */
    unsigned answers;               /* stops counting once `latency` is a fair average */
    unsigned in_flight;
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
    struct instant ended_at;
    double elapsed;
    double budget;
    unsigned company; /* in flight when it was sent, itself included */
};

/* Sums over a run of answers. */
struct limit_round {
    struct instant began_at;
    unsigned answers;
    bool had_misses; /* which were counted among the answers */
    unsigned peak_company;
    double company;
    double latency;
    double longest;
    double base;
    double squared_delay;
    double urgency; /* of 1 / the time to spare */
};

struct limit {
    enum limit_phase {
        LIMIT_OPEN,      /* no limit */
        LIMIT_DRAINING,  /* next to nothing is sent, until something is answered */
        LIMIT_MEASURING, /* too little is sent to form a queue */
        LIMIT_STEERING,
    } phase;
    bool tentative;     /* a queue is only suspected, so requests may be delayed but not lost */
    unsigned episode;   /* counts the times that a limit was set */
    unsigned in_flight; /* on the lanes that the limit covers, or on all when there is none */
    unsigned all_in_flight;
    double permits;
    double goal; /* towards which `permits` rises */
    struct instant raised_at;
    struct instant needed_at; /* when a request was last kept waiting */

    struct instant phase_began_at;
    struct limit_round round;
    unsigned rounds;      /* in this phase */
    unsigned slow_rounds; /* in a row */
    unsigned calm_rounds; /* lately, while there was no limit */
    double alarm;         /* rises with misses and falls with answers */

    double latency;  /* of the last round */
    double base;     /* the same without a queue */
    double slowdown; /* latency without a queue as last measured, over the lanes' own `base` */
    double calmest;  /* the least latency of any round since then */
    double rate;     /* answers a second */
    double knee;     /* how much can be in flight before a queue forms */

    /* An earlier slow round, to tell whether latency is still rising. */
    struct limit_mark {
        struct instant at;
        double latency;
    } mark;

    struct limit_onset {
        const char *cause;
        struct instant at;
        unsigned in_flight;
        double latency;
        bool abrupt;       /* answers stopped with no rise in latency before */
        uint64_t arrivals; /* since then, on the lanes covered */
    } onset;
};

void limit_init(struct limit *limit);

/* Lifts the limit. */
void limit_open(struct limit *limit);

/* While a limit is in force: whether it covers this arrival. A lane that shows no sign of the trouble is left alone. */
bool limit_arrive(struct limit *limit, struct limit_lane *lane, struct instant now);

double limit_expected_latency(const struct limit *limit, const struct limit_lane *lane);

/*
 * Whether a request that can wait no longer is sent rather than shed. A mere suspicion is not worth a request, so this
 * lifts a tentative limit, unless the request's budget is so short that it could never have waited.
 */
bool limit_spares(struct limit *limit, const struct limit_lane *lane, double budget);

/* A caller left while it was held back. Holding is then not free after all, so this lifts a tentative limit. */
void limit_note_departure(struct limit *limit, struct limit_lane *lane, double waited);

void limit_acquire(struct limit *limit, struct limit_lane *lane, double budget);
void limit_release(struct limit *limit, struct limit_lane *lane);
void limit_record(struct limit *limit, struct limit_lane *lane, const struct limit_sample *sample);

static inline double duration_to_seconds(struct duration duration)
{
    return (double)duration.ns / (double)NS_PER_SECOND;
}

static inline struct duration duration_from_seconds(double count)
{
    return (struct duration){(int64_t)(count * (double)NS_PER_SECOND)};
}

static inline double seconds_since(struct instant start, struct instant now)
{
    return duration_to_seconds(time_since(start, now));
}
