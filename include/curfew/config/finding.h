/* What is wrong or wasteful in configuration files. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/source.h"

enum severity {
    SEVERITY_ERROR,   /* it cannot work, so the file is refused */
    SEVERITY_WARNING, /* it works, but not as it reads */
};

struct finding {
    enum severity severity;
    char *path;
    struct position position; /* zero for the file as a whole */
    char *route;              /* nullptr unless it concerns one route that has a name */
    char *message;
    struct buffer fix; /* such as "use attempts: 2 or try_timeout: 1.6s"; may be empty */
    size_t sequence;
};

/* All zeroes is none. */
struct findings {
    struct buffer records;
    size_t count, errors;
};

struct finding_place {
    const char *path;
    struct position position;
    const char *route;
};

/* Copies every string. The result is valid until the next is added. */
PRINTF_LIKE(4)
struct finding *findings_add(struct findings *findings, enum severity severity, struct finding_place place,
                             const char *format, ...);

/* Adds one way out, which is enough by itself: to give the key this value. */
void finding_offer(struct finding *finding, const char *key, const char *value);

static inline struct finding *findings_at(const struct findings *findings, size_t index)
{
    return (struct finding *)(void *)findings->records.block + index;
}

/* By file, and then by position. */
void findings_sort(struct findings *findings);

/* Appends those of one severity, each as "PATH:LINE:COLUMN: message; fix\n". */
void findings_print(const struct findings *findings, enum severity severity, struct buffer *out);

void findings_clear(struct findings *findings);
