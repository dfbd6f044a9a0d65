/* What the reports are written with. */
#pragma once

#include "curfew/advice/ladder.h"

/* For printf's "%s". */
#define SPELL(duration) duration_format(duration).string

static inline const char *plural(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}

/* The rungs, each with a bar on one time line, and then the worst case. */
void ladder_print(const struct route_config *route, struct ladder_request request, struct buffer *out);

/* JSON, with one item of each outermost array to a line. A nullptr name is for an item, or for the whole document. */
struct json_writer {
    struct buffer *out;
    unsigned depth;
    bool needs_comma;
};

/* The bracket is '{' or '[' to open, and '}' or ']' to close. */
void write_open(struct json_writer *writer, const char *name, char bracket);
void write_close(struct json_writer *writer, char bracket);

/* An empty text, a nullptr string, FOREVER and NAN are written as null. */
void write_text(struct json_writer *writer, const char *name, struct text text);
void write_string(struct json_writer *writer, const char *name, const char *string);
void write_ms(struct json_writer *writer, const char *name, struct duration duration);
void write_number(struct json_writer *writer, const char *name, double number);
void write_boolean(struct json_writer *writer, const char *name, bool value);
