/* Traces in the JSON encoding of OTLP. */
#pragma once

#include "curfew/proxy/trace.h"

/* Appends the spans of a traced exchange that has just ended, with commas between. Returns how many. */
size_t spans_append(struct buffer *out, const struct exchange_record *record, const struct scheduler *scheduler);

/* Appends a whole export request around such spans. */
void spans_wrap(struct buffer *out, struct text service_name, struct text spans);
