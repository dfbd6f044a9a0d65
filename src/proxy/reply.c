#include "reply.h"

#include "curfew/base/json.h"
#include "forward.h"

static void describe_budget(const struct exchange *exchange, struct buffer *out)
{
    const struct exchange_record *record = &exchange->record;
    static const char *const openings[PHASE_COUNT] = {
        [PHASE_ARRIVAL] = "Too little time was left to try the upstream",
        [PHASE_QUEUE] = "The upstream had no room for the request",
        [PHASE_CONNECT] = "No connection to the upstream was ready in time to answer",
        [PHASE_UPLOAD] = "The upstream did not take the whole request",
        [PHASE_BACKOFF] = "No further attempt could be made",
        [PHASE_BODY] = "The response did not end",
    };
    const char *opening = openings[record->outcome.phase];
    buffer_append(out, text_from_string(opening ? opening : reason_info(record->outcome.reason)->sentence));
    buffer_append(out, record->budget_source ? TEXT(" within the caller's budget of ")
                                             : TEXT(" within the route's budget of "));
    buffer_append_number(out, (uint64_t)duration_to_ms(record->budget));
    buffer_append(out, TEXT(" ms"));
}

/* One sentence for a person. It names no address. */
static struct buffer describe(const struct exchange *exchange)
{
    const struct failure *failure = &exchange->record.outcome;
    struct buffer sentence = {};
    buffer_reserve(&sentence, 128);
    if (failure->reason == REASON_DEADLINE_EXCEEDED && !failure->detail)
        describe_budget(exchange, &sentence);
    else if (failure->reason == REASON_DEADLINE_EXCEEDED)
        buffer_append(&sentence, TEXT("Time ran out"));
    else
        buffer_append(&sentence, text_from_string(reason_info(failure->reason)->sentence));
    if (failure->detail) {
        buffer_append(&sentence, TEXT(": "));
        buffer_append(&sentence, text_from_string(failure->detail));
    }
    buffer_append_byte(&sentence, '.');
    return sentence;
}

static void append_sentence(const struct exchange *exchange, struct buffer *out,
                            void (*encode)(struct buffer *, struct text))
{
    struct buffer sentence = describe(exchange);
    encode(out, buffer_text(&sentence));
    buffer_clear(&sentence);
}

static void add_cause_fields(const struct exchange *exchange, struct head *head)
{
    const struct exchange_record *record = &exchange->record;
    head_add(head, FIELD_CURFEW_REASON, reason_info(record->outcome.reason)->label);
    forward_add_delivery(exchange, head, record->delivered);
}

static void add_error_fields(const struct exchange *exchange, struct head *head)
{
    const struct exchange_record *record = &exchange->record;
    head_add(head, FIELD_PROXY_STATUS, exchange_config(exchange)->name);
    head_extend_value(head, TEXT("; error="));
    head_extend_value(head, text_from_string(reason_proxy_error(record->outcome.reason, record->outcome.phase)));
    add_cause_fields(exchange, head);
    enum reason reason = record->outcome.reason;
    if (reason == REASON_ACCEPTED) {
        head_add_named(head, field_name_of(TEXT("Location")), exchange->deputy->location);
        if (!exchange->deputy->needs_no_route)
            head_add_named(head, field_name_of(TEXT("Preference-Applied")), TEXT("respond-async"));
    }
    if (reason == REASON_OVERLOADED || reason == REASON_ACCEPTED || reason == REASON_IN_PROGRESS ||
        reason == REASON_STORE_UNAVAILABLE) {
        struct duration wait =
            reason == REASON_OVERLOADED && record->upstream ? upstream_retry_after(record->upstream) : seconds(1);
        head_add_number(head, FIELD_RETRY_AFTER, (uint64_t)(wait.ns / NS_PER_SECOND));
    }
}

static void append_text_member(struct buffer *out, struct text key, struct text value)
{
    buffer_append(out, key);
    json_append_string(out, value);
}

static void append_number_member(struct buffer *out, struct text key, int64_t value)
{
    buffer_append(out, key);
    buffer_append_number(out, (uint64_t)value);
}

/* RFC 9457. */
static void write_problem(const struct exchange *exchange, struct answer *reply)
{
    const struct exchange_record *record = &exchange->record;
    const struct reason_info *reason = reason_info(record->outcome.reason);
    struct buffer *out = &reply->body;
    reply->head->status = (uint16_t)reason->status;
    head_add(reply->head, FIELD_CONTENT_TYPE,
             reason->status < 400 ? TEXT("application/json") : TEXT("application/problem+json"));
    buffer_reserve(out, 1024);
    append_text_member(out, TEXT("{\"title\":"), status_phrase(reason->status));
    append_number_member(out, TEXT(",\"status\":"), reason->status);
    append_text_member(out, TEXT(",\"reason\":"), reason->label);
    append_text_member(out, TEXT(",\"phase\":"), phase_label(record->outcome.phase));
    if (duration_is_finite(record->budget)) {
        append_number_member(out, TEXT(",\"budget_ms\":"), duration_to_ms(record->budget));
        buffer_append(out, TEXT(",\"budget_source\":"));
        record_append_budget_source(record, out);
    }
    append_number_member(out, TEXT(",\"elapsed_ms\":"),
                         duration_to_ms(time_since(record->began, exchange_now(exchange))));
    append_number_member(out, TEXT(",\"attempts\":"), record->attempts);
    append_text_member(out, TEXT(",\"request_id\":"), record_request_id(record));
    if (record->outcome.reason == REASON_ACCEPTED)
        append_text_member(out, TEXT(",\"location\":"), exchange->deputy->location);
    buffer_append(out, TEXT(",\"detail\":"));
    append_sentence(exchange, out, json_append_string);
    buffer_append(out, TEXT("}\n"));
}

static void write_substitute(const struct substitute_config *substitute, struct answer *reply)
{
    reply->head->status = (uint16_t)substitute->status;
    if (substitute->content_type.length)
        head_add(reply->head, FIELD_CONTENT_TYPE, substitute->content_type);
    if (status_has_body(substitute->status))
        buffer_append(&reply->body, substitute->body);
}

static enum grpc_code grpc_code_of(const struct exchange *exchange)
{
    return reason_info(exchange->record.outcome.reason)->grpc_code;
}

static void add_grpc_status(const struct exchange *exchange, struct head *head)
{
    struct buffer message = {};
    append_sentence(exchange, &message, rpc_append_percent_encoded);
    head_add_number(head, FIELD_GRPC_STATUS, grpc_code_of(exchange));
    head_add(head, FIELD_GRPC_MESSAGE, buffer_text(&message));
    buffer_clear(&message);
}

static void append_connect_error(const struct exchange *exchange, struct buffer *out)
{
    buffer_printf(out, "{\"code\":\"%s\",\"message\":", rpc_connect_error(grpc_code_of(exchange)).code);
    append_sentence(exchange, out, json_append_string);
    buffer_append_byte(out, '}');
}

static void write_connect_ending(const struct exchange *exchange, const struct head *trailers, struct buffer *out)
{
    const char *separator = "";
    buffer_append(out, TEXT("{\"error\":"));
    append_connect_error(exchange, out);
    buffer_append(out, TEXT(",\"metadata\":{"));
    HEAD_FOR_EACH (each, trailers) {
        buffer_printf(out, "%s\"%.*s\":[\"%.*s\"]", separator, TEXT_ARGUMENTS(each.field.name.text),
                      TEXT_ARGUMENTS(each.field.value));
        separator = ",";
    }
    buffer_append(out, TEXT("}}"));
}

static void write_grpc_web_ending(const struct head *trailers, struct buffer *out)
{
    HEAD_FOR_EACH (each, trailers) {
        for (size_t i = 0; i < each.field.name.text.length; i++)
            buffer_append_byte(out, ascii_lower(each.field.name.text.data[i]));
        buffer_printf(out, ": %.*s\r\n", TEXT_ARGUMENTS(each.field.value));
    }
}

static struct head *error_trailers(const struct exchange *exchange, enum rpc_protocol protocol)
{
    struct head *trailers = head_new();
    if (rpc_is_grpc(protocol))
        add_grpc_status(exchange, trailers);
    add_cause_fields(exchange, trailers);
    return trailers;
}

/* gRPC-Web and Connect carry their trailers in the body. Takes the trailers. */
static void append_closing_message(const struct exchange *exchange, enum rpc_protocol protocol, struct head *trailers,
                                   struct buffer *out)
{
    struct buffer payload = {};
    if (protocol == RPC_CONNECT_STREAM)
        write_connect_ending(exchange, trailers, &payload);
    else
        write_grpc_web_ending(trailers, &payload);
    rpc_append_closing_message(out, protocol, buffer_text(&payload));
    buffer_clear(&payload);
    head_free(trailers);
}

static void write_rpc_error(const struct exchange *exchange, struct answer *reply)
{
    if (exchange->rpc == RPC_CONNECT_UNARY) {
        reply->head->status = (uint16_t)rpc_connect_error(grpc_code_of(exchange)).status;
        head_add(reply->head, FIELD_CONTENT_TYPE, TEXT("application/json"));
        append_connect_error(exchange, &reply->body);
        return;
    }
    reply->head->status = 200;
    head_add(reply->head, FIELD_CONTENT_TYPE, head_value(exchange->record.request, FIELD_CONTENT_TYPE));
    if (exchange->rpc == RPC_CONNECT_STREAM)
        append_closing_message(exchange, exchange->rpc, head_new(), &reply->body);
    else
        add_grpc_status(exchange, reply->head);
}

static void send_whole(struct exchange *exchange, struct answer *reply)
{
    if (exchange->rpc != RPC_GRPC && !reply->trailers && status_has_body(reply->head->status))
        reply->head->content_length = (int64_t)buffer_length(&reply->body);
    if (!head_is_method(exchange->record.request, TEXT("HEAD")))
        exchange->record.bytes_out = buffer_length(&reply->body);
    forward_response_head(exchange, reply->head);
    /* After the route's settings, or a cache would keep an outage for as long as they allow a success. */
    if (head_has(reply->head, FIELD_CURFEW_REASON))
        head_set(reply->head, FIELD_CACHE_CONTROL, TEXT("no-store"));
    stream_send_head(exchange->client, reply->head);
    stream_send_buffer(exchange->client, &reply->body);
    stream_send_end(exchange->client, reply->trailers);
}

void reply_with_answer(struct exchange *exchange, struct answer *answer)
{
    exchange->record.status = answer->head->status;
    forward_correct_delivery(exchange, answer->head);
    forward_correct_delivery(exchange, answer->trailers);
    send_whole(exchange, answer);
}

bool reply_has_substitute(const struct exchange *exchange, enum reason reason)
{
    const struct head *request = exchange->record.request;
    return exchange->record.route && exchange_route(exchange)->substitute.enabled && !request->websocket &&
           reason_info(reason)->status >= 500 &&
           (head_is_method(request, TEXT("GET")) || head_is_method(request, TEXT("HEAD")));
}

void reply_with_failure(struct exchange *exchange)
{
    struct exchange_record *record = &exchange->record;
    struct answer reply = {.head = head_new()};
    record->status = (uint16_t)reason_info(record->outcome.reason)->status;
    if (reply_has_substitute(exchange, record->outcome.reason)) {
        write_substitute(&exchange_route(exchange)->substitute, &reply);
        record->status = reply.head->status;
    } else if (exchange->rpc == RPC_NONE) {
        write_problem(exchange, &reply);
    } else {
        write_rpc_error(exchange, &reply);
    }
    add_error_fields(exchange, reply.head);
    send_whole(exchange, &reply);
}

void reply_between_messages(struct exchange *exchange)
{
    if (exchange->body_rpc == RPC_NONE || !rpc_framing_is_between_messages(&exchange->framing))
        return;
    struct head *trailers = error_trailers(exchange, exchange->body_rpc);
    if (exchange->body_rpc == RPC_GRPC) {
        stream_send_end(exchange->client, trailers);
        return;
    }
    struct buffer message = {};
    append_closing_message(exchange, exchange->body_rpc, trailers, &message);
    stream_send_buffer(exchange->client, &message);
    stream_send_end(exchange->client, nullptr);
}

/* TRACE is refused, since echoing a request would hand its cookies to a script. */
void reply_as_last_hop(struct exchange *exchange)
{
    struct answer reply = {.head = head_new()};
    bool is_trace = head_is_method(exchange->record.request, TEXT("TRACE"));
    exchange->record.status = reply.head->status = is_trace ? 405 : 200;
    if (is_trace)
        head_add_named(reply.head, field_name_of(TEXT("Allow")), TEXT("OPTIONS"));
    send_whole(exchange, &reply);
}
