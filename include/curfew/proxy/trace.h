/* What a sampled exchange gathers for its spans. Others have no trace, and pass a traceparent on as it came. */
#pragma once

#include "curfew/base/random.h"
#include "curfew/proxy/record.h"

/* In lower-case hexadecimal, terminated by a NUL. */
struct span_id {
    char string[17];
};

/* A duration that does not apply is FOREVER, and a status 0. */
struct attempt_span {
    struct list node;
    const struct attempt *attempt; /* nullptr once it has ended */
    struct span_id id;
    struct instant began, ended;
    const struct upstream_config *upstream;
    struct address_string server; /* empty if none was chosen */
    struct duration budget;       /* what was left when it began */
    struct duration told, queue, connect;
    struct failure outcome;
    uint16_t status;
    bool superseded; /* cancelled because another attempt won */
};

struct trace {
    char trace_id[33];
    struct span_id id;     /* of the exchange's span */
    struct span_id parent; /* empty if the trace starts here */
    struct list attempts;  /* of attempt_span */
};

/* nullptr unless it is sampled: by the caller's flag, or with no valid traceparent by chance. */
struct trace *trace_begin(const struct head *request, double sample, struct random *random);

/* nullptr is fine. */
void trace_free(struct trace *trace);
