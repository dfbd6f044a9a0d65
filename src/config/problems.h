/* What is wrong with a file: gathered in any order, and printed in the file's. All zeroes is none. */
#pragma once

#include <stdarg.h>

#include "curfew/base/buffer.h"
#include "curfew/config/source.h"

struct problems {
    struct buffer records;
    size_t count;
};

void problems_add(struct problems *problems, struct position position, const char *format, ...) PRINTF_LIKE(3);

/* The message starts with "subject: ". */
void problems_add_about(struct problems *problems, struct position position, const char *subject, const char *format,
                        va_list arguments) __attribute__((format(printf, 4, 0)));

/* Appends each as "PATH:LINE:COLUMN: message\n", and forgets them. */
void problems_flush(struct problems *problems, const char *path, struct buffer *out);

struct quotation {
    char string[320];
};

/* In double quotes, shortened, and with escapes for whatever would be invisible or break the line. */
struct quotation quote(struct text text);
