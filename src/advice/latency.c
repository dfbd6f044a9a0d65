#include "latency.h"

#include <stdlib.h>

#include "curfew/base/memory.h"

constexpr int ROW_BITS = 6;
constexpr int ROW_LENGTH = 1 << ROW_BITS;
constexpr int BUCKET_COUNT = LATENCY_ROWS * ROW_LENGTH;

struct bucket {
    uint64_t answered, cut;
    struct duration longest; /* so that every figure is one that was really measured */
};

struct latency_row {
    struct bucket buckets[ROW_LENGTH];
};

static size_t index_of(struct duration elapsed)
{
    uint64_t us = (uint64_t)(duration_min(elapsed, LONGEST_DURATION).ns / NS_PER_US);
    if (us < ROW_LENGTH)
        return us;
    unsigned shift = 63 - (unsigned)__builtin_clzll(us) - ROW_BITS;
    return (size_t)shift * ROW_LENGTH + (us >> shift);
}

static struct bucket bucket_at(const struct latencies *latencies, size_t index)
{
    const struct latency_row *row = latencies->rows[index / ROW_LENGTH];
    return row ? row->buckets[index % ROW_LENGTH] : (struct bucket){};
}

static void add_bucket(struct latencies *latencies, size_t index, struct bucket more)
{
    struct latency_row **row = &latencies->rows[index / ROW_LENGTH];
    if (!*row)
        *row = allocate_zeroed(1, sizeof **row);
    struct bucket *bucket = &(*row)->buckets[index % ROW_LENGTH];
    *bucket = (struct bucket){bucket->answered + more.answered, bucket->cut + more.cut,
                              duration_max(bucket->longest, more.longest)};
    latencies->answered += more.answered;
    latencies->cut += more.cut;
}

void latencies_add(struct latencies *latencies, struct duration elapsed, bool was_cut)
{
    add_bucket(latencies, index_of(elapsed), (struct bucket){!was_cut, was_cut, elapsed});
}

void latencies_merge(struct latencies *into, const struct latencies *from)
{
    for (size_t row = 0; row < LATENCY_ROWS; row++)
        for (size_t i = 0; from->rows[row] && i < ROW_LENGTH; i++)
            add_bucket(into, row * ROW_LENGTH + i, from->rows[row]->buckets[i]);
}

/* The bucket of the sample with this rank, among the answers and those cut from one bucket on. */
static size_t find_rank(const struct latencies *latencies, uint64_t rank, size_t first_cut)
{
    size_t index = 0;
    for (uint64_t seen = 0; index + 1 < BUCKET_COUNT; index++) {
        struct bucket bucket = bucket_at(latencies, index);
        seen += bucket.answered + (index >= first_cut ? bucket.cut : 0);
        if (seen >= rank)
            break;
    }
    return index;
}

/*
 * A request that was cut before the usual one is answered, as when its caller had little time left, shows nothing
 * about the tail and is left out. Any other might have been the slowest of all, and ranks above every answer.
 */
struct percentile latencies_percentile(const struct latencies *latencies, unsigned per_thousand)
{
    size_t median = find_rank(latencies, (latencies->answered + 1) / 2, BUCKET_COUNT);
    uint64_t total = latencies->answered + latencies->cut;
    for (size_t i = 0; i < median; i++)
        total -= bucket_at(latencies, i).cut;
    if (total == 0)
        return (struct percentile){FOREVER, false};
    uint64_t rank = (total * per_thousand + 999) / 1000;
    bool is_hidden = rank > latencies->answered;
    return (struct percentile){
        bucket_at(latencies, find_rank(latencies, rank, is_hidden ? median : BUCKET_COUNT)).longest, is_hidden};
}

void latencies_clear(struct latencies *latencies)
{
    for (size_t i = 0; i < LATENCY_ROWS; i++)
        free(latencies->rows[i]);
    *latencies = (struct latencies){};
}
