#include "curfew/state/histogram.h"

#define DECADE(tenth)                                                                                               \
    10 * (tenth), 15 * (tenth), 20 * (tenth), 25 * (tenth), 30 * (tenth), 40 * (tenth), 50 * (tenth), 60 * (tenth), \
        75 * (tenth), 90 * (tenth)

const uint32_t histogram_bounds[HISTOGRAM_BOUNDS] = {
    DECADE(10), DECADE(100), DECADE(1000), DECADE(10000), DECADE(100000), DECADE(1000000), DECADE(10000000),
};

/* A binary search. Unrolled, its steps are constants, and each is one comparison. */
size_t histogram_bucket_of(uint64_t value)
{
    size_t first = 0;
#pragma GCC unroll 8
    for (size_t count = HISTOGRAM_BUCKETS; count > 1; count -= count / 2)
        first += value > histogram_bounds[first + count / 2 - 1] ? count / 2 : 0;
    return first;
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

void histogram_subtract(struct histogram *histogram, const struct histogram *earlier)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->counts[i] -= earlier->counts[i];
    histogram->sum -= earlier->sum;
}

uint64_t histogram_quantile(const struct histogram *histogram, double share)
{
    double rank = share * (double)histogram_count(histogram);
    uint32_t lower = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS && rank > 0; lower = histogram_bounds[i++]) {
        double count = (double)histogram->counts[i];
        if (rank <= count)
            return lower + (uint64_t)((histogram_bounds[i] - lower) * rank / count);
        rank -= count;
    }
    return lower;
}
