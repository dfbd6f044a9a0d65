#include "http1_writer.h"

enum {
    /* With the fields, which take less room on the wire than in a head, this holds any head. */
    HEAD_OVERHEAD = 160,
};

ALWAYS_INLINE void write_field(struct buffer *out, struct text name, struct text value)
{
    size_t size = name.length + value.length + strlen(": \r\n");
    char *end = text_copy(text_copy(buffer_reserve(out, size), name), TEXT(": "));
    text_copy(text_copy(end, value), TEXT("\r\n"));
    buffer_commit(out, size);
}

static void write_fields(struct buffer *out, const struct head *head)
{
    HEAD_FOR_EACH (each, head)
        if (!each.field.hop_by_hop)
            write_field(out, each.field.name.text, each.field.value);
}

static void write_length(struct buffer *out, int64_t length)
{
    struct digits digits;
    write_field(out, TEXT("Content-Length"), text_from_number((uint64_t)length, &digits));
}

static void finish_head(struct buffer *out, const struct head *head, enum http1_framing framing, struct text connection)
{
    if (framing == FRAMING_CHUNKED)
        buffer_append(out, TEXT("Transfer-Encoding: chunked\r\n"));
    if (head->websocket)
        buffer_append(out, TEXT("Upgrade: websocket\r\nConnection: Upgrade\r\n"));
    else if (connection.length)
        write_field(out, TEXT("Connection"), connection);
    buffer_append(out, TEXT("\r\n"));
}

static bool method_expects_body(const struct head *head)
{
    return head_is_method(head, TEXT("POST")) || head_is_method(head, TEXT("PUT")) ||
           head_is_method(head, TEXT("PATCH"));
}

void http1_write_request_head(struct buffer *out, const struct head *head, enum http1_framing framing)
{
    buffer_reserve(out, buffer_length(&head->records) + HEAD_OVERHEAD);
    buffer_append(out, head_part(head, HEAD_METHOD));
    buffer_append_byte(out, ' ');
    buffer_append(out, head_part(head, HEAD_TARGET));
    buffer_append(out, TEXT(" HTTP/1.1\r\n"));
    write_field(out, TEXT("Host"), head_part(head, HEAD_AUTHORITY));
    write_fields(out, head);
    if (framing == FRAMING_LENGTH)
        write_length(out, head->content_length);
    else if (framing == FRAMING_NO_BODY && method_expects_body(head))
        write_length(out, 0);

    bool asks_for_trailers = head->accepts_trailers && !head->websocket;
    if (asks_for_trailers)
        buffer_append(out, TEXT("TE: trailers\r\n"));
    finish_head(out, head, framing, asks_for_trailers ? TEXT("TE") : TEXT(""));
}

void http1_write_response_head(struct buffer *out, const struct head *head, enum http1_framing framing,
                               struct text connection, size_t body_at_hand)
{
    struct text phrase = head_part(head, HEAD_PHRASE);
    buffer_reserve(out, buffer_length(&head->records) + HEAD_OVERHEAD + body_at_hand);
    buffer_append(out, TEXT("HTTP/1.1 "));
    buffer_append_number(out, head->status);
    buffer_append_byte(out, ' ');
    buffer_append(out, phrase.length ? phrase : status_phrase(head->status));
    buffer_append(out, TEXT("\r\n"));
    write_fields(out, head);
    bool may_have_length = head->status >= 200 && head->status != 204 && framing != FRAMING_CHUNKED;
    if (may_have_length && head->content_length != LENGTH_UNKNOWN)
        write_length(out, head->content_length);
    finish_head(out, head, framing, connection);
}

static void write_chunk(struct buffer *out, struct buffer *data)
{
    char digits[16];
    size_t zeroes = (size_t)__builtin_clzll(buffer_length(data)) / 4;
    text_write_hex(digits, buffer_length(data));
    buffer_reserve(out, sizeof digits + buffer_length(data) + strlen("\r\n\r\n0\r\n\r\n"));
    buffer_append(out, text_skip((struct text){digits, sizeof digits}, zeroes));
    buffer_append(out, TEXT("\r\n"));
    buffer_append(out, buffer_text(data));
    buffer_append(out, TEXT("\r\n"));
    buffer_clear(data);
}

static void write_last_chunk(struct buffer *out, const struct head *trailers)
{
    buffer_append(out, TEXT("0\r\n"));
    if (trailers)
        write_fields(out, trailers);
    buffer_append(out, TEXT("\r\n"));
}

enum http1_framing http1_write_body(struct buffer *out, struct stream *stream, enum http1_framing framing)
{
    struct flow *flow = &stream->outgoing;
    if (framing == FRAMING_UNDECIDED || framing == FRAMING_FINISHED)
        return framing;
    if (!buffer_is_empty(&flow->data)) {
        if (framing == FRAMING_CHUNKED)
            write_chunk(out, &flow->data);
        else if (framing == FRAMING_NO_BODY)
            buffer_clear(&flow->data);
        else
            buffer_move(out, &flow->data, buffer_length(&flow->data));
        if (!flow->ended)
            stream_wake_user(stream);
    }
    if (!flow->ended)
        return framing;
    if (framing == FRAMING_CHUNKED)
        write_last_chunk(out, flow->trailers);
    return FRAMING_FINISHED;
}
