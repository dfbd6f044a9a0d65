#include "curfew/policy/hedge.h"

#include <math.h>

constexpr int FEWEST_SAMPLES = 20;
constexpr int SAMPLES_PER_UPDATE = 10;
constexpr int SAMPLES_BEFORE_FADING = 1000;
/* A little under 5%, so that the error of the estimate does not take the extra load past it. */
constexpr int HEDGED_PER_THOUSAND = 45;

/* The upper edge of the first bucket. The last one ends at about half an hour. */
constexpr double SHORTEST_NS = 100.0 * NS_PER_US;

static unsigned bucket_of(struct duration latency)
{
    double bucket = ceil(log2(fmax((double)latency.ns / SHORTEST_NS, 1)) * HEDGE_BUCKETS_PER_DOUBLING);
    return (unsigned)fmin(bucket, HEDGE_BUCKETS - 1);
}

static struct duration find_high_percentile(const struct hedge_estimate *estimate)
{
    unsigned most_above = (estimate->total * HEDGED_PER_THOUSAND + 500) / 1000;
    unsigned bucket = HEDGE_BUCKETS - 1;
    for (unsigned above = estimate->counts[bucket]; bucket > 0 && above <= most_above;)
        above += estimate->counts[--bucket];
    return (struct duration){(int64_t)(SHORTEST_NS * exp2((double)bucket / HEDGE_BUCKETS_PER_DOUBLING))};
}

static void fade(struct hedge_estimate *estimate)
{
    /* The remainder carries over, or the thinly spread tail would vanish first. */
    unsigned carry = 0;
    estimate->total = 0;
    for (unsigned bucket = HEDGE_BUCKETS; bucket-- > 0;) {
        unsigned count = estimate->counts[bucket] + carry;
        carry = count % 2;
        estimate->counts[bucket] = (uint16_t)(count / 2);
        estimate->total += count / 2;
    }
}

void hedge_estimate_add(struct hedge_estimate *estimate, struct duration latency)
{
    estimate->counts[bucket_of(latency)]++;
    if (++estimate->total >= FEWEST_SAMPLES && estimate->total % SAMPLES_PER_UPDATE == 0)
        estimate->high_percentile = find_high_percentile(estimate);
    if (estimate->total >= SAMPLES_BEFORE_FADING)
        fade(estimate);
}

struct duration hedge_delay(const struct hedge_rules *rules, const struct hedge_estimate *estimate)
{
    if (rules->mode == HEDGE_FIXED)
        return rules->delay;
    bool has_estimate = rules->mode == HEDGE_AUTO && estimate && estimate->high_percentile.ns;
    return has_estimate ? estimate->high_percentile : FOREVER;
}
