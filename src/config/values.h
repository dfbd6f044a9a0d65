/* The types of plain values. */
#pragma once

#include "reader.h"

extern const struct value_type boolean_type;
extern const struct value_type text_type;
extern const struct value_type label_type;    /* text that can go in a log line or a metric */
extern const struct value_type token_type;    /* RFC 9110's token, as text */
extern const struct value_type file_type;     /* a path, as a C string */
extern const struct value_type fraction_type; /* a double from 0 to 1 */
extern const struct value_type delay_type;    /* a duration that may be zero */
extern const struct value_type period_type;   /* one of at least 1 ms */
extern const struct value_type timeout_type;  /* the same, or none */

/* The members that every type of duration has, and every type of size. */
#define DURATION_VALUE \
    .description = "a duration such as 250ms or 1.5s", .pattern = "^ *([0-9.]+ *(ns|us|µs|ms|s|m|h|d) *)+$"
#define SIZE_VALUE .description = "a size such as 64KiB or 10MB", .pattern = "^[0-9.]+ *([KMGkmg][Ii]?[Bb]|[Bb])?$"

/* The members of a type that stores an unsigned. */
#define WHOLE_NUMBER(lowest, highest)                                                                     \
    .shape = SHAPE_INTEGER, .description = "a whole number", .size = sizeof(unsigned), .least = (lowest), \
    .most = (highest), .read = read_whole_number

/* `auto` stores 0. */
#define WHOLE_NUMBER_OR_AUTO(highest) WHOLE_NUMBER(1, highest), .words = WORDS("auto"), .meanings = &(const unsigned){0}

bool read_whole_number(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* `least` is in nanoseconds. */
bool read_duration(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* Stores a uint64_t. */
bool read_size(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* Not empty, and with no control characters. */
bool text_is_printable(struct text text);

/* Puts the configuration's folder before a relative path. */
struct text resolve_path(struct reader *reader, struct text path);
