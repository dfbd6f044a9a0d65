/* Gathers the workers' spans into batches, and sends them from the supervisor's loop, one batch at a time. */
#pragma once

#include "curfew/net/loop.h"
#include "curfew/proxy/record.h"

struct exporter;

struct span_counts {
    uint64_t exported, dropped;
};

struct exporter *exporter_new(struct loop *loop);

/* Retains it, for where to send from now on. */
void exporter_use_generation(struct exporter *exporter, struct generation *generation);

/* From a worker, for an exchange that has a trace. It never waits for the collector: with no room, it drops. */
void exporter_submit(struct exporter *exporter, const struct exchange_record *record,
                     const struct scheduler *scheduler);

struct span_counts exporter_counts(struct exporter *exporter);

/* Once the workers have ended: sends what is left until then at most, and wakes the task. Call until true. */
bool exporter_flush(struct exporter *exporter, struct instant until, struct task *task);

/* After a flush, if it was ever given a generation. */
void exporter_free(struct exporter *exporter);
