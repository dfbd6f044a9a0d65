/* The controller judges latency by runs of answers, since one answer says little. */
#pragma once

#include "curfew/policy/limit.h"

constexpr int ROUND_ANSWERS = 16;

/* The means of a round. */
struct summary {
    double latency;
    double error; /* by which `latency` may be off, for so few and so varied answers */
    double base;  /* of the lanes, as they were before any limit */
    double spare; /* budget less base latency; a harmonic mean, so tight deadlines count most */
    double company;
    double peak_company;
    double rate;
    bool had_misses;
};

void round_add(struct limit_round *round, const struct limit_lane *lane, const struct limit_sample *sample,
               double slowdown);

bool round_is_over(const struct limit_round *round, bool limiting, struct instant now);

/* Begins the next round. This one has at least one answer. */
struct summary round_end(struct limit_round *round, double slowdown, struct instant now);
