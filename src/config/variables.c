#include "variables.h"

#include <stdlib.h>

#include "curfew/base/memory.h"

struct reference {
    struct text name;
    struct text fallback;
    bool has_fallback;
};

/* *rest starts after "${". */
static bool cut_reference(struct text *rest, struct reference *reference)
{
    bool is_closed = text_find(*rest, '}') < rest->length;
    struct text inside = text_cut(rest, '}');
    reference->name = text_first(inside, text_find(inside, ':'));
    struct text after = text_skip(inside, reference->name.length);
    reference->has_fallback = text_starts_with(after, TEXT(":-"));
    reference->fallback = text_skip(after, strlen(":-"));
    return is_closed && reference->name.length && text_is_made_of(reference->name, "_") &&
           (after.length == 0 || reference->has_fallback) && !memmem(after.data, after.length, "${", strlen("${"));
}

/* As in a shell, the fallback also replaces an empty value. */
static bool append_value(const struct reference *reference, struct buffer *out)
{
    char *name = allocate_string(reference->name);
    const char *value = getenv(name);
    free(name);
    buffer_append(out, value && *value ? text_from_string(value) : reference->fallback);
    return value || reference->has_fallback;
}

bool expand_variables(struct text text, size_t limit, struct buffer *out, struct problems *problems,
                      struct position position)
{
    bool all_set = true;
    while (text.length && buffer_length(out) <= limit) {
        if (text_starts_with(text, TEXT("$${"))) {
            buffer_append(out, TEXT("${"));
            text = text_skip(text, strlen("$${"));
        } else if (text_starts_with(text, TEXT("${"))) {
            struct reference reference;
            text = text_skip(text, strlen("${"));
            if (!cut_reference(&text, &reference)) {
                problems_add(problems, position, "expected ${NAME} or ${NAME:-default}; for a literal ${ write $${");
                return false;
            }
            size_t start = buffer_length(out);
            if (!append_value(&reference, out)) {
                problems_add(problems, position, "the environment variable %s is not set, and has no default",
                             quote(reference.name).string);
                all_set = false;
            } else if (!text_is_utf8(text_skip(buffer_text(out), start))) {
                problems_add(problems, position, "the environment variable %s is not UTF-8",
                             quote(reference.name).string);
                all_set = false;
            }
        } else {
            buffer_append_byte(out, text.data[0]);
            text = text_skip(text, 1);
        }
    }
    return all_set;
}
