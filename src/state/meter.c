#include "curfew/state/meter.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "curfew/base/memory.h"

/* Rows are only ever appended, so the reader can walk them while the worker adds more. */
struct tally_row {
    struct tally_row *_Atomic next;
    enum reason reason;
    unsigned qualifier;
    atomic_uint_least64_t count;
};

struct tally {
    atomic_uint_least64_t counters[METER_COUNTERS];
    struct tally_row *_Atomic tables[METER_TABLES];
    struct {
        atomic_uint_least64_t sum, counts[HISTOGRAM_BUCKETS];
    } histograms[METER_HISTOGRAMS];
};

struct meter {
    atomic_size_t references;
    struct meter_summary *marks; /* the totals as each period ended, oldest first; nullptr while all are zero */
    size_t threads;
    struct tally *_Atomic tallies[];
};

struct meter *meter_new(size_t threads)
{
    struct meter *meter = allocate_zeroed(1, sizeof *meter + threads * sizeof meter->tallies[0]);
    meter->references = 1;
    meter->threads = threads;
    return meter;
}

struct meter *meter_retain(struct meter *meter)
{
    meter->references++;
    return meter;
}

static void tally_free(struct tally *tally)
{
    for (size_t table = 0; tally && table < METER_TABLES; table++) {
        for (struct tally_row *row = tally->tables[table], *next; row; row = next) {
            next = row->next;
            free(row);
        }
    }
    free(tally);
}

void meter_release(struct meter *meter)
{
    if (--meter->references > 0)
        return;
    for (size_t i = 0; i < meter->threads; i++)
        tally_free(meter->tallies[i]);
    free(meter->marks);
    free(meter);
}

struct tally *meter_tally(struct meter *meter, size_t thread_index)
{
    struct tally *tally = meter->tallies[thread_index];
    if (!tally)
        meter->tallies[thread_index] = tally = allocate_zeroed(1, sizeof *tally);
    return tally;
}

static void add(atomic_uint_least64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount, memory_order_relaxed);
}

void tally_add(struct tally *tally, enum meter_counter counter, uint64_t amount)
{
    add(&tally->counters[counter], amount);
}

void tally_sample(struct tally *tally, enum meter_histogram histogram, uint64_t millionths)
{
    add(&tally->histograms[histogram].counts[histogram_bucket_of(millionths)], 1);
    add(&tally->histograms[histogram].sum, millionths);
}

void tally_count(struct tally *tally, enum meter_table table, enum reason reason, unsigned qualifier)
{
    struct tally_row *_Atomic *link = &tally->tables[table];
    for (struct tally_row *row; (row = *link); link = &row->next) {
        if (row->reason == reason && row->qualifier == qualifier) {
            add(&row->count, 1);
            return;
        }
    }
    struct tally_row *row = allocate_zeroed(1, sizeof *row);
    *row = (struct tally_row){.reason = reason, .qualifier = qualifier, .count = 1};
    *link = row;
}

/* The next tally that exists, starting at *index, or nullptr. */
static const struct tally *next_tally(const struct meter *meter, size_t *index)
{
    const struct tally *tally = nullptr;
    while (!tally && *index < meter->threads)
        tally = meter->tallies[(*index)++];
    return tally;
}

bool meter_is_unused(const struct meter *meter)
{
    return !next_tally(meter, &(size_t){0});
}

uint64_t meter_counter(const struct meter *meter, enum meter_counter counter)
{
    uint64_t total = 0;
    size_t index = 0;
    for (const struct tally *tally; (tally = next_tally(meter, &index));)
        total += tally->counters[counter];
    return total;
}

uint64_t meter_in_flight(const struct meter *meter)
{
    uint64_t ended = meter_counter(meter, METER_ENDED), begun = meter_counter(meter, METER_BEGUN);
    return begun > ended ? begun - ended : 0;
}

struct histogram meter_histogram(const struct meter *meter, enum meter_histogram histogram)
{
    struct histogram total = {};
    size_t index = 0;
    for (const struct tally *tally; (tally = next_tally(meter, &index));) {
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            total.counts[i] += tally->histograms[histogram].counts[i];
        total.sum += tally->histograms[histogram].sum;
    }
    return total;
}

/* Returns how many rows there are now. */
static size_t merge_row(struct meter_row **rows, size_t count, const struct tally_row *row)
{
    for (size_t i = 0; i < count; i++) {
        if ((*rows)[i].reason == row->reason && (*rows)[i].qualifier == row->qualifier) {
            (*rows)[i].count += row->count;
            return count;
        }
    }
    *rows = require_memory(reallocarray(*rows, count + 1, sizeof **rows));
    (*rows)[count] = (struct meter_row){row->reason, row->qualifier, row->count};
    return count + 1;
}

size_t meter_rows(const struct meter *meter, enum meter_table table, struct meter_row **rows)
{
    size_t count = 0, index = 0;
    *rows = nullptr;
    for (const struct tally *tally; (tally = next_tally(meter, &index));)
        for (const struct tally_row *row = tally->tables[table]; row; row = row->next)
            count = merge_row(rows, count, row);
    return count;
}

static void summarise_tally(const struct tally *tally, struct meter_summary *summary)
{
    for (const struct tally_row *row = tally->tables[METER_BY_PHASE]; row; row = row->next) {
        if (reason_is_expiry(row->reason))
            summary->expiries[row->qualifier] += row->count;
        else if (row->reason == REASON_OVERLOADED)
            summary->shed += row->count;
        else
            summary->other_failures += row->count;
    }
    for (const struct tally_row *row = tally->tables[METER_OBSERVED]; row; row = row->next)
        summary->observed += row->count;
    summary->requests += tally->counters[METER_ENDED];
}

static struct meter_summary summarise(const struct meter *meter)
{
    struct meter_summary summary = {.latency = meter_histogram(meter, METER_LATENCY)};
    size_t index = 0;
    for (const struct tally *tally; (tally = next_tally(meter, &index));)
        summarise_tally(tally, &summary);
    return summary;
}

void meter_mark(struct meter *meter)
{
    if (meter_is_unused(meter))
        return;
    if (!meter->marks)
        meter->marks = allocate_zeroed(METER_MARKS, sizeof *meter->marks);
    memmove(meter->marks, meter->marks + 1, (METER_MARKS - 1) * sizeof *meter->marks);
    meter->marks[METER_MARKS - 1] = summarise(meter);
}

struct meter_summary meter_recent(const struct meter *meter)
{
    struct meter_summary summary = summarise(meter);
    const struct meter_summary *oldest = meter->marks;
    if (!oldest)
        return summary;
    histogram_subtract(&summary.latency, &oldest->latency);
    summary.requests -= oldest->requests;
    summary.shed -= oldest->shed;
    summary.other_failures -= oldest->other_failures;
    summary.observed -= oldest->observed;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        summary.expiries[phase] -= oldest->expiries[phase];
    return summary;
}
