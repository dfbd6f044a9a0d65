#include "problems.h"

#include <stdio.h>

constexpr int LONGEST_MESSAGE = 1024;
constexpr int LONGEST_QUOTED = 64;

void problems_add_about(struct problems *problems, struct position position, const char *subject, const char *format,
                        va_list arguments)
{
    char message[LONGEST_MESSAGE];
    size_t start = subject ? (size_t)snprintf(message, sizeof message, "%s: ", subject) : 0;
    vsnprintf(message + start, sizeof message - start, format, arguments);
    findings_add(problems->findings, SEVERITY_ERROR, (struct finding_place){problems->path, position, nullptr}, "%s",
                 message);
    problems->count++;
}

void problems_add(struct problems *problems, struct position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    problems_add_about(problems, position, nullptr, format, arguments);
    va_end(arguments);
}

/* Pasted from a web page or a word processor, these look like a space or like nothing. */
static const struct {
    struct text bytes;
    const char *escape;
} invisibles[] = {
    {TEXT_INIT("\n"), "\\n"},         {TEXT_INIT("\r"), "\\r"},         {TEXT_INIT("\t"), "\\t"},
    {TEXT_INIT("\u00a0"), "\\u00a0"}, {TEXT_INIT("\u200b"), "\\u200b"}, {TEXT_INIT("\u202f"), "\\u202f"},
    {TEXT_INIT("\ufeff"), "\\ufeff"},
};

/* Moves a byte, or an invisible character, from *rest to `out`. Returns the new end of `out`. */
static char *quote_next(struct text *rest, char *out)
{
    for (size_t i = 0; i < COUNT_OF(invisibles); i++) {
        if (text_starts_with(*rest, invisibles[i].bytes)) {
            *rest = text_skip(*rest, invisibles[i].bytes.length);
            return stpcpy(out, invisibles[i].escape);
        }
    }
    unsigned char byte = (unsigned char)rest->data[0];
    *rest = text_skip(*rest, 1);
    return out + snprintf(out, sizeof "\\xff", byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
}

struct quotation quote(struct text text)
{
    struct text shown = text_first(text, LONGEST_QUOTED);
    while (shown.length > 0 && shown.length < text.length && (text.data[shown.length] & 0xc0) == 0x80)
        shown.length--;

    struct quotation result = {"\""};
    char *end = result.string + 1;
    for (struct text rest = shown; rest.length;)
        end = quote_next(&rest, end);
    stpcpy(end, shown.length < text.length ? "...\"" : "\"");
    return result;
}
