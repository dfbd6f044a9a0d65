/* A histogram of one route's requests, in which those that were cut short count as lower bounds. */
#pragma once

#include "curfew/base/time.h"

constexpr int LATENCY_ROWS = 46; /* one for each doubling of microseconds, up to LONGEST_DURATION */

/* All zeroes is empty. */
struct latencies {
    struct latency_row *rows[LATENCY_ROWS];
    uint64_t answered, cut;
};

struct percentile {
    struct duration value; /* at most 1/64 too high; FOREVER if there are no samples */
    bool is_hidden;        /* so many were cut that it is only known to be at least this */
};

void latencies_add(struct latencies *latencies, struct duration elapsed, bool was_cut);
void latencies_merge(struct latencies *into, const struct latencies *from);

/* 990 gives the 99th percentile. */
struct percentile latencies_percentile(const struct latencies *latencies, unsigned per_thousand);

void latencies_clear(struct latencies *latencies);
