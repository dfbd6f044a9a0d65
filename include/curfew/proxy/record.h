/* What became of one exchange: for its reply, the access log and the metrics. */
#pragma once

#include "curfew/http/reason.h"
#include "curfew/http/stream.h"
#include "curfew/state/generation.h"

struct failure {
    enum reason reason;
    enum phase phase;
    const char *detail; /* a phrase that outlives the exchange, or nullptr */
};

/* A duration that does not apply is FOREVER, and a status 0. */
struct exchange_record {
    struct head *request; /* as it came, but always with an X-Request-Id */
    struct peer peer;
    enum reason would_reason;  /* under `mode: observe`; REASON_OK if nothing would have been done */
    const struct route *route; /* nullptr if none was found */
    struct upstream *upstream; /* of the attempt that decided the outcome, or nullptr */
    struct server *server;     /* likewise */
    struct trace *trace;       /* nullptr unless it is sampled for `tracing` */

    struct failure outcome; /* REASON_OK for a response relayed whole */
    uint16_t status;        /* given to the client; for an RPC error, the one that plain HTTP would have had */
    uint16_t upstream_status;
    uint16_t attempts, retries, hedges;
    uint16_t cancellations; /* attempts that had been sent */
    bool delivered;         /* some attempt may have been processed */

    const struct deadline_header *budget_source; /* nullptr for the route */
    struct instant began;
    struct duration budget, told, queue, connect, first_byte, elapsed;
    uint64_t bytes_in, bytes_out; /* of bodies */
};

struct text record_request_id(const struct exchange_record *record);

/* Empty if the request is in no trace. */
struct text record_trace_id(const struct exchange_record *record);
struct text record_delivery(const struct exchange_record *record);

/* As a JSON string: the header's name in lower case, or "route". */
void record_append_budget_source(const struct exchange_record *record, struct buffer *out);
