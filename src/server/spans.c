#include "spans.h"

#include "curfew/base/json.h"
#include "curfew/http/target.h"

constexpr int KIND_SERVER = 2;
constexpr int KIND_CLIENT = 3;
constexpr int LONGEST_VALUE = 512; /* of a client's making, so that one request cannot fill a batch */

struct writer {
    struct buffer *out;
    const struct trace *trace;
    int64_t wall_offset; /* added to an instant */
    bool has_attributes;
};

static void begin_attribute(struct writer *writer, const char *key, struct text type)
{
    buffer_append(writer->out, writer->has_attributes ? TEXT(",{\"key\":\"") : TEXT("{\"key\":\""));
    buffer_append(writer->out, text_from_string(key));
    buffer_append(writer->out, TEXT("\",\"value\":{"));
    buffer_append(writer->out, type);
    writer->has_attributes = true;
}

static void add_text(struct writer *writer, const char *key, struct text value)
{
    if (value.length == 0)
        return;
    begin_attribute(writer, key, TEXT("\"stringValue\":"));
    json_append_string(writer->out, text_first(value, LONGEST_VALUE));
    buffer_append(writer->out, TEXT("}}"));
}

static void add_number(struct writer *writer, const char *key, uint64_t value)
{
    begin_attribute(writer, key, TEXT("\"intValue\":\""));
    buffer_append_number(writer->out, value);
    buffer_append(writer->out, TEXT("\"}}"));
}

static void add_ms(struct writer *writer, const char *key, struct duration value)
{
    if (duration_is_finite(value))
        add_number(writer, key, (uint64_t)duration_to_ms(value));
}

static void add_member(struct writer *writer, struct text key, const char *value)
{
    buffer_append(writer->out, key);
    json_append_string(writer->out, text_from_string(value));
}

static void begin_span(struct writer *writer, const struct span_id *id, const struct span_id *parent, unsigned kind,
                       struct text name)
{
    add_member(writer, TEXT("{\"traceId\":"), writer->trace->trace_id);
    add_member(writer, TEXT(",\"spanId\":"), id->string);
    if (*parent->string)
        add_member(writer, TEXT(",\"parentSpanId\":"), parent->string);
    buffer_append(writer->out, TEXT(",\"kind\":"));
    buffer_append_number(writer->out, kind);
    buffer_append(writer->out, TEXT(",\"name\":"));
    json_append_string(writer->out, name);
    buffer_append(writer->out, TEXT(",\"attributes\":["));
    writer->has_attributes = false;
}

static void add_outcome(struct writer *writer, struct failure outcome, unsigned status)
{
    if (status)
        add_number(writer, "http.response.status_code", status);
    add_text(writer, "curfew.reason", reason_info(outcome.reason)->label);
    if (outcome.reason != REASON_OK)
        add_text(writer, "curfew.phase", phase_label(outcome.phase));
}

/* A caller's mistake or change of mind is no error of this hop's. */
static bool is_error(struct failure outcome, unsigned status)
{
    return status >= 500 || reason_info(outcome.reason)->status >= 500;
}

static void end_span(struct writer *writer, struct instant began, struct instant ended, bool failed)
{
    buffer_append(writer->out, TEXT("],\"startTimeUnixNano\":\""));
    buffer_append_number(writer->out, (uint64_t)(began.ns + writer->wall_offset));
    buffer_append(writer->out, TEXT("\",\"endTimeUnixNano\":\""));
    buffer_append_number(writer->out, (uint64_t)(ended.ns + writer->wall_offset));
    buffer_append(writer->out, failed ? TEXT("\",\"status\":{\"code\":2}}") : TEXT("\"}"));
}

static void add_request(struct writer *writer, const struct exchange_record *record)
{
    add_text(writer, "http.request.method", head_part(record->request, HEAD_METHOD));
    add_text(writer, "url.scheme", record->peer.secure ? TEXT("https") : TEXT("http"));
    add_text(writer, "url.path", target_path(head_part(record->request, HEAD_TARGET)));
    add_text(writer, "client.address", peer_label(&record->peer, &(struct ip_string){}));
    add_text(writer, "curfew.request_id", record_request_id(record));
}

static void add_terms(struct writer *writer, const struct exchange_record *record)
{
    add_text(writer, "curfew.route", record->route->config->name);
    add_ms(writer, "curfew.budget_ms", record->budget);
    begin_attribute(writer, "curfew.budget_source", TEXT("\"stringValue\":"));
    record_append_budget_source(record, writer->out);
    buffer_append(writer->out, TEXT("}}"));
    add_number(writer, "curfew.attempts", record->attempts);
    if (record->would_reason != REASON_OK)
        add_text(writer, "curfew.would_reason", reason_info(record->would_reason)->label);
}

static void write_exchange(struct writer *writer, const struct exchange_record *record)
{
    struct text name = record->route ? record->route->config->name : TEXT("no route");
    begin_span(writer, &writer->trace->id, &writer->trace->parent, KIND_SERVER, name);
    add_request(writer, record);
    if (record->route)
        add_terms(writer, record);
    add_outcome(writer, record->outcome, record->status);
    end_span(writer, record->began, instant_add(record->began, record->elapsed),
             is_error(record->outcome, record->status));
}

static void write_attempt(struct writer *writer, const struct exchange_record *record, const struct attempt_span *span)
{
    begin_span(writer, &span->id, &writer->trace->id, KIND_CLIENT, span->upstream->name);
    add_text(writer, "http.request.method", head_part(record->request, HEAD_METHOD));
    add_text(writer, "curfew.upstream", span->upstream->name);
    add_text(writer, "curfew.server", text_from_string(span->server.string));
    add_ms(writer, "curfew.budget_ms", span->budget);
    add_ms(writer, "curfew.told_ms", span->told);
    add_ms(writer, "curfew.queue_ms", span->queue);
    add_ms(writer, "curfew.connect_ms", span->connect);
    if (span->superseded)
        add_text(writer, "curfew.reason", TEXT("superseded"));
    else
        add_outcome(writer, span->outcome, span->status);
    end_span(writer, span->began, span->ended, is_error(span->outcome, span->status));
}

size_t spans_append(struct buffer *out, const struct exchange_record *record, const struct scheduler *scheduler)
{
    const struct clock *clock = scheduler->clock;
    struct writer writer = {out, record->trace, clock->wall(clock).ns - clock->now(clock).ns, false};
    size_t count = 1;
    write_exchange(&writer, record);
    LIST_FOR_EACH (node, &record->trace->attempts) {
        buffer_append_byte(out, ',');
        write_attempt(&writer, record, CONTAINER_OF(node, struct attempt_span, node));
        count++;
    }
    return count;
}

void spans_wrap(struct buffer *out, struct text service_name, struct text spans)
{
    struct writer writer = {.out = out};
    buffer_append(out, TEXT("{\"resourceSpans\":[{\"resource\":{\"attributes\":["));
    add_text(&writer, "service.name", service_name);
    buffer_append(out, TEXT("]},\"scopeSpans\":[{\"scope\":{\"name\":\"curfew\",\"version\":\"" CURFEW_VERSION
                            "\"},\"spans\":["));
    buffer_append(out, spans);
    buffer_append(out, TEXT("]}]}]}"));
}
