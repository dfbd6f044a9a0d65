#include "http1_writer.h"

/* With the fields, which take less room on the wire than in a head, this holds any head. */
constexpr int HEAD_OVERHEAD = 256;

/* These write into room that has been reserved, and return the end. */

ALWAYS_INLINE char *write_field(char *end, struct text name, struct text value)
{
    return text_copy(text_copy(text_copy(text_copy(end, name), TEXT(": ")), value), TEXT("\r\n"));
}

static char *write_fields(char *end, const struct head *head)
{
    /* A copy, since the compiler must assume that every byte written may change the original. */
    const struct head view = {.records = head->records};
    HEAD_FOR_EACH (each, &view)
        if (!each.field.hop_by_hop)
            end = write_field(end, each.field.name.text, each.field.value);
    return end;
}

static char *write_length(char *end, int64_t length)
{
    return text_copy(text_write_number(text_copy(end, TEXT("Content-Length: ")), (uint64_t)length), TEXT("\r\n"));
}

static char *finish_head(char *end, const struct head *head, enum http1_framing framing, struct text connection)
{
    if (framing == FRAMING_CHUNKED)
        end = text_copy(end, TEXT("Transfer-Encoding: chunked\r\n"));
    if (head->websocket)
        end = text_copy(end, TEXT("Upgrade: websocket\r\nConnection: Upgrade\r\n"));
    else if (connection.length)
        end = write_field(end, TEXT("Connection"), connection);
    return text_copy(end, TEXT("\r\n"));
}

static bool method_expects_body(const struct head *head)
{
    return head_is_method(head, TEXT("POST")) || head_is_method(head, TEXT("PUT")) ||
           head_is_method(head, TEXT("PATCH"));
}

void http1_write_request_head(struct buffer *out, const struct head *head, enum http1_framing framing,
                              size_t body_at_hand)
{
    /* A part may lie within another record, so the authority is counted by itself. */
    struct text authority = head_part(head, HEAD_AUTHORITY);
    char *end = buffer_reserve(out, buffer_length(&head->records) + authority.length + HEAD_OVERHEAD + body_at_hand);
    end = text_copy(text_copy(end, head_part(head, HEAD_METHOD)), TEXT(" "));
    end = text_copy(text_copy(end, head_part(head, HEAD_TARGET)), TEXT(" HTTP/1.1\r\n"));
    end = write_fields(write_field(end, TEXT("Host"), authority), head);
    if (framing == FRAMING_LENGTH)
        end = write_length(end, head->content_length);
    else if (framing == FRAMING_NO_BODY && method_expects_body(head))
        end = write_length(end, 0);

    bool asks_for_trailers = head->accepts_trailers && !head->websocket;
    if (asks_for_trailers)
        end = text_copy(end, TEXT("TE: trailers\r\n"));
    buffer_commit_to(out, finish_head(end, head, framing, asks_for_trailers ? TEXT("TE") : TEXT("")));
}

void http1_write_response_head(struct buffer *out, const struct head *head, enum http1_framing framing,
                               struct text connection, size_t body_at_hand)
{
    struct text phrase = head_part(head, HEAD_PHRASE);
    char *end = buffer_reserve(out, buffer_length(&head->records) + HEAD_OVERHEAD + body_at_hand);
    end = text_copy(text_write_number(text_copy(end, TEXT("HTTP/1.1 ")), head->status), TEXT(" "));
    end = text_copy(text_copy(end, phrase.length ? phrase : status_phrase(head->status)), TEXT("\r\n"));
    end = write_fields(end, head);
    bool may_have_length = head->status >= 200 && head->status != 204 && framing != FRAMING_CHUNKED;
    if (may_have_length && head->content_length != LENGTH_UNKNOWN)
        end = write_length(end, head->content_length);
    buffer_commit_to(out, finish_head(end, head, framing, connection));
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
        buffer_commit_to(out, write_fields(buffer_reserve(out, buffer_length(&trailers->records) + 1), trailers));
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
