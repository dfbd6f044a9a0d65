/*
 * What has been counted for one route. Generations share it while the route keeps its name.
 *
 * Each worker has a tally of its own, made at its first request there. Being the only writer, it needs neither a
 * lock nor a locked instruction. One other thread reads the tallies and adds them up.
 */
#pragma once

#include "curfew/http/reason.h"
#include "curfew/state/histogram.h"

enum meter_counter {
    METER_BEGUN,
    METER_ENDED,
    METER_ATTEMPTS,
    METER_RETRIES,
    METER_HEDGES,
    METER_CANCELLATIONS,
    METER_BYTES_IN,
    METER_BYTES_OUT,
    METER_COUNTERS,
};

enum meter_histogram {
    METER_LATENCY,
    METER_QUEUE_WAIT,
    METER_BUDGET_USED,
    METER_HISTOGRAMS,
};

/* Counts by a reason and a qualifier. Few of the possible pairs ever occur, so only those have a row. */
enum meter_table {
    METER_BY_STATUS,
    METER_BY_PHASE, /* failures only */
    METER_OBSERVED, /* by would_reason alone */
    METER_TABLES,
};

struct meter_row {
    enum reason reason;
    unsigned qualifier;
    uint64_t count;
};

/* What the status page shows, over the last METER_MARKS - 1 to METER_MARKS periods. */
struct meter_summary {
    struct histogram latency;
    uint64_t requests, shed, other_failures, observed;
    uint64_t expiries[PHASE_COUNT];
};

constexpr int METER_MARKS = 4;

struct meter;
struct tally;

struct meter *meter_new(size_t threads);
struct meter *meter_retain(struct meter *meter);
void meter_release(struct meter *meter);

/* For a worker. */

struct tally *meter_tally(struct meter *meter, size_t thread_index);
void tally_add(struct tally *tally, enum meter_counter counter, uint64_t amount);
void tally_sample(struct tally *tally, enum meter_histogram histogram, uint64_t millionths);
void tally_count(struct tally *tally, enum meter_table table, enum reason reason, unsigned qualifier);

/* For the reader. */

bool meter_is_unused(const struct meter *meter);
uint64_t meter_counter(const struct meter *meter, enum meter_counter counter);
uint64_t meter_in_flight(const struct meter *meter);
struct histogram meter_histogram(const struct meter *meter, enum meter_histogram histogram);

/* Returns how many rows there are. The caller frees them. */
size_t meter_rows(const struct meter *meter, enum meter_table table, struct meter_row **rows);

/* Ends a period. */
void meter_mark(struct meter *meter);
struct meter_summary meter_recent(const struct meter *meter);
