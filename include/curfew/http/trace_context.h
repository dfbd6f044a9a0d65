/* The traceparent field of W3C Trace Context. */
#pragma once

#include "curfew/http/head.h"

/* In lower-case hexadecimal. The texts point into the head. */
struct trace_context {
    struct text trace_id, parent_id;
    bool sampled;
};

/* False unless the head has exactly one traceparent, and it is valid. */
bool trace_context_read(const struct head *head, struct trace_context *context);
