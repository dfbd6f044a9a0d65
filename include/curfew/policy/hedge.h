/* When a second attempt starts beside a slow first one. */
#pragma once

#include "curfew/policy/rules.h"

constexpr int HEDGE_BUCKETS_PER_DOUBLING = 8;
constexpr int HEDGE_BUCKETS = 24 * HEDGE_BUCKETS_PER_DOUBLING;

/* A fading histogram of one route's latency. All zeroes is the start. */
struct hedge_estimate {
    uint16_t counts[HEDGE_BUCKETS];
    unsigned total;
    struct duration high_percentile; /* zero until there are enough samples */
};

/* An attempt that was cancelled counts with the time that it had run. */
void hedge_estimate_add(struct hedge_estimate *estimate, struct duration latency);

/* FOREVER for no hedge. The estimate may be nullptr. */
struct duration hedge_delay(const struct hedge_rules *rules, const struct hedge_estimate *estimate);
