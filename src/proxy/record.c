#include "curfew/proxy/record.h"

#include "curfew/http/trace_context.h"
#include "curfew/proxy/trace.h"

struct text record_request_id(const struct exchange_record *record)
{
    return head_value(record->request, FIELD_X_REQUEST_ID);
}

struct text record_trace_id(const struct exchange_record *record)
{
    if (record->trace)
        return text_from_string(record->trace->trace_id);
    struct trace_context context;
    return trace_context_read(record->request, &context) ? context.trace_id : TEXT("");
}

struct text record_delivery(const struct exchange_record *record)
{
    return record->delivered ? TEXT("unknown") : TEXT("not-sent");
}

void record_append_budget_source(const struct exchange_record *record, struct buffer *out)
{
    /* A field name is a token, so it needs no escaping. */
    struct text name = record->budget_source ? record->budget_source->name.text : TEXT("route");
    char *quoted = buffer_reserve(out, name.length + 2);
    quoted[0] = quoted[name.length + 1] = '"';
    for (size_t i = 0; i < name.length; i++)
        quoted[i + 1] = ascii_lower(name.data[i]);
    buffer_commit(out, name.length + 2);
}
