/* The headers that carry a deadline, and the formats of their values. */
#pragma once

#include "curfew/base/time.h"
#include "curfew/http/field.h"

enum deadline_format {
    DEADLINE_MS,
    DEADLINE_SECONDS,
    DEADLINE_DURATION,
    DEADLINE_EPOCH_MS,
    DEADLINE_EPOCH_US,
    DEADLINE_RFC3339,
    /* A configuration cannot choose these. */
    DEADLINE_GRPC,
    DEADLINE_CONNECT,
};

struct deadline_header {
    struct field_name name;
    enum deadline_format format;
    bool zero_is_absent;       /* otherwise it means expired */
    bool malformed_is_dropped; /* otherwise the request is refused */
};

struct deadline_headers {
    const struct deadline_header *items;
    size_t count;
};

/* Read on every request: Request-Timeout-Ms, grpc-timeout and Connect-Timeout-Ms. */
extern const struct deadline_headers builtin_deadline_headers;

/* Those and the ones that a configuration may list by name alone. */
extern const struct deadline_headers known_deadline_headers;

/* As a configuration spells them, in the order of the enum, and then nullptr. */
extern const char *const deadline_format_names[];

/* nullptr if the name is not among them. */
const struct deadline_header *deadline_headers_find(struct deadline_headers headers, struct field_name name);

enum deadline_reading {
    DEADLINE_ABSENT,
    DEADLINE_PRESENT,
    DEADLINE_MALFORMED,
};

bool deadline_format_is_absolute(enum deadline_format format);

/* Gives the time left at `now`, which only absolute formats use. Of a list of values the smallest counts. */
enum deadline_reading deadline_header_read(const struct deadline_header *header, struct text value,
                                           struct wall_time now, struct duration *left);

struct deadline_string {
    char string[40];
};

/* Rounds down. The result points into *storage, and is empty where the format cannot express the value. */
struct text deadline_header_write(const struct deadline_header *header, struct duration left, struct wall_time now,
                                  struct deadline_string *storage);
