#include <math.h>

#include "curfew/base/json.h"
#include "writing.h"

constexpr int DEPTH_OF_LINES = 2;

static void begin_value(struct json_writer *writer, const char *name)
{
    if (writer->needs_comma)
        buffer_append_byte(writer->out, ',');
    if (writer->depth == DEPTH_OF_LINES && !name)
        buffer_append(writer->out, TEXT("\n  "));
    else if (writer->needs_comma)
        buffer_append_byte(writer->out, ' ');
    if (name)
        buffer_printf(writer->out, "\"%s\": ", name);
    writer->needs_comma = true;
}

void write_open(struct json_writer *writer, const char *name, char bracket)
{
    begin_value(writer, name);
    buffer_append_byte(writer->out, bracket);
    writer->depth++;
    writer->needs_comma = false;
}

void write_close(struct json_writer *writer, char bracket)
{
    if (writer->depth == DEPTH_OF_LINES && bracket == ']' && writer->needs_comma)
        buffer_append_byte(writer->out, '\n');
    buffer_append_byte(writer->out, bracket);
    writer->needs_comma = true;
    if (--writer->depth == 0)
        buffer_append_byte(writer->out, '\n');
}

void write_text(struct json_writer *writer, const char *name, struct text text)
{
    begin_value(writer, name);
    if (text.length)
        json_append_string(writer->out, text);
    else
        buffer_append(writer->out, TEXT("null"));
}

void write_string(struct json_writer *writer, const char *name, const char *string)
{
    write_text(writer, name, text_from_string(string ? string : ""));
}

void write_number(struct json_writer *writer, const char *name, double number)
{
    begin_value(writer, name);
    if (isfinite(number))
        buffer_printf(writer->out, "%.15g", number);
    else
        buffer_append(writer->out, TEXT("null"));
}

void write_ms(struct json_writer *writer, const char *name, struct duration duration)
{
    write_number(writer, name, duration_is_finite(duration) ? (double)duration.ns / NS_PER_MS : NAN);
}

void write_boolean(struct json_writer *writer, const char *name, bool value)
{
    begin_value(writer, name);
    buffer_append(writer->out, value ? TEXT("true") : TEXT("false"));
}
