/* What keeps a file from being read. Each problem becomes an error among the findings. */
#pragma once

#include <stdarg.h>

#include "curfew/config/finding.h"

struct problems {
    struct findings *findings;
    const char *path;
    size_t count;
};

PRINTF_LIKE(3) void problems_add(struct problems *problems, struct position position, const char *format, ...);

/* The message starts with "subject: ". */
[[gnu::format(printf, 4, 0)]] void problems_add_about(struct problems *problems, struct position position,
                                                      const char *subject, const char *format, va_list arguments);

struct quotation {
    char string[320];
};

/* In double quotes, shortened, and with escapes for whatever would be invisible or break the line. */
struct quotation quote(struct text text);
