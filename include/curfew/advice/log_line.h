/* One line of an access log: curfew's own, nginx's with $request_time (as text or JSON), or HAProxy's httplog. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/base/time.h"

enum log_outcome {
    LOG_ANSWERED,
    /* For these two, `elapsed` is only a lower bound on how long the answer would have taken. */
    LOG_EXPIRED,
    LOG_ABANDONED,
    /* Refused, failed or tunnelled, so `elapsed` says nothing about that. */
    LOG_UNTIMED,
};

/* What the line does not say is an empty text, a zero time, or FOREVER. */
struct log_entry {
    struct text route, method, host, path;
    bool is_unrouted; /* curfew refused it before it had a route */
    enum log_outcome outcome;
    struct wall_time time;
    struct duration elapsed;
    struct duration budget; /* only if the route set it */
};

/* All zeroes is the start. */
struct log_parser {
    struct buffer unescaped;
    /* Neighbouring lines mostly share their minute, and a date costs more to read than the rest of a line. */
    char minute[32];
    struct wall_time minute_start;
};

/*
 * Returns nullptr, or why the line cannot be read. It has no line ending, and may hold any bytes. The entry's texts
 * point into the line or the parser, and last until the next call.
 */
const char *log_line_parse(struct log_parser *parser, struct text line, struct log_entry *entry);

void log_parser_clear(struct log_parser *parser);
