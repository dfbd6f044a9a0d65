/* From access logs to budgets, in one pass and in memory that does not grow with their length. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/config.h"

struct traffic;

/* With a configuration, requests are grouped by its routes. Without, by the route that was logged, or else by path. */
struct traffic *traffic_new(const struct config *config);
void traffic_free(struct traffic *traffic);

/* Begins a log, whose bytes then come in pieces of any size. The name is borrowed. */
void traffic_begin_log(struct traffic *traffic, const char *name);
void traffic_read(struct traffic *traffic, struct text bytes);
void traffic_end_log(struct traffic *traffic);

struct line_counts {
    uint64_t requests, unreadable;
    uint64_t undated; /* among the requests */
    /* Of the first unreadable line. */
    const char *log, *problem;
    uint64_t line;
};

const struct line_counts *traffic_line_counts(const struct traffic *traffic);

/* Once, after the last log. */
void traffic_print_suggestions(struct traffic *traffic, bool as_json, struct buffer *out);
