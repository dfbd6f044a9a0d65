#include "curfew/base/diagnostic.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static diagnostic_sink *current_sink;
static void *sink_context;

void diagnose(const char *format, ...)
{
    char message[1024], line[sizeof message + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "%.32s: %s\n", program_invocation_short_name, message);

    if (current_sink)
        current_sink(sink_context, text_from_string(line));
    else
        fputs(line, stderr);
}

bool diagnostic_is_due(struct instant *next, struct instant now)
{
    if (!instant_reached(*next, now))
        return false;
    *next = instant_add(now, seconds(10));
    return true;
}

void diagnostic_set_sink(diagnostic_sink *sink, void *context)
{
    current_sink = sink;
    sink_context = context;
}
