#include "curfew/http/trace_context.h"

static bool is_hex(struct text text, size_t length)
{
    for (size_t i = 0; i < text.length; i++)
        if (ascii_hex_value(text.data[i]) < 0 || text.data[i] != ascii_lower(text.data[i]))
            return false;
    return text.length == length;
}

static bool is_id(struct text text, size_t length)
{
    return is_hex(text, length) && !text_equal(text, text_first(TEXT("00000000000000000000000000000000"), length));
}

static bool parse(struct text value, struct trace_context *context)
{
    const size_t length_in_version_0 = 55;
    struct text rest = value, version = text_cut(&rest, '-');
    context->trace_id = text_cut(&rest, '-');
    context->parent_id = text_cut(&rest, '-');
    struct text flags = text_cut(&rest, '-');
    /* Later versions may add parts at the end. */
    if (!is_hex(version, 2) || text_equal(version, TEXT("ff")) ||
        (text_equal(version, TEXT("00")) && value.length != length_in_version_0))
        return false;
    if (!is_id(context->trace_id, 32) || !is_id(context->parent_id, 16) || !is_hex(flags, 2))
        return false;
    context->sampled = ascii_hex_value(flags.data[1]) & 1;
    return true;
}

bool trace_context_read(const struct head *head, struct trace_context *context)
{
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, head, field_name(FIELD_TRACEPARENT))
        if (count++ || !parse(each.field.value, context))
            return false;
    return count == 1;
}
