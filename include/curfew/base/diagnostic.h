/* Lines for the operator. */
#pragma once

#include "curfew/base/macros.h"
#include "curfew/base/time.h"

/* Writes "PROGRAM: message\n" to stderr, or to the sink if one is set. */
PRINTF_LIKE(1) void diagnose(const char *format, ...);

/* Whether it is time for a line that traffic could repeat without end. *next starts at zero. */
bool diagnostic_is_due(struct instant *next, struct instant now);

typedef void diagnostic_sink(void *context, struct text line);

/* Only while no other thread runs. nullptr restores stderr. */
void diagnostic_set_sink(diagnostic_sink *sink, void *context);
