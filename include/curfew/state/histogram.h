/* Counts of values in millionths, of a second or of a whole, in ten steps a decade from 0.0001 to 900. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr int HISTOGRAM_BOUNDS = 70;
constexpr int HISTOGRAM_BUCKETS = HISTOGRAM_BOUNDS + 1; /* the last has no bound */
constexpr int MILLION = 1000000;

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
    uint64_t sum;
};

/* The largest value that each bucket takes. */
extern const uint32_t histogram_bounds[HISTOGRAM_BOUNDS];

size_t histogram_bucket_of(uint64_t value);
uint64_t histogram_count(const struct histogram *histogram);
void histogram_subtract(struct histogram *histogram, const struct histogram *earlier);

/* Supposes that each bucket's values are spread evenly. Zero if there are none. */
uint64_t histogram_quantile(const struct histogram *histogram, double share);
