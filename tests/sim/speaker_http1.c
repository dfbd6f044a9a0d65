#include "speaker.h"
#include "wire.h"

constexpr int SKIP_BODY = 1; /* to llhttp, from on_headers_complete */

/* The conversation whose message comes next. */
static struct conversation *listener_of(const llhttp_t *parser)
{
    struct speaker *speaker = parser->data;
    LIST_FOR_EACH (node, &speaker->conversations) {
        struct conversation *conversation = CONTAINER_OF(node, struct conversation, node);
        if (!has_happened(conversation->heard.complete_at))
            return conversation;
    }
    return nullptr;
}

static int on_message_begin(llhttp_t *parser)
{
    struct speaker *speaker = parser->data;
    struct conversation *conversation = speaker->welcome ? speaker->welcome(speaker) : listener_of(parser);
    REQUIRE(conversation, "a response came that no request had asked for");
    conversation->heard.offered_at = wire_end_of(speaker->transport)->read_was_offered;
    buffer_clear(&conversation->heard.fields);
    if (speaker->welcome)
        buffer_append(&conversation->heard.fields, TEXT(":method: "));
    return 0;
}

static int on_text(llhttp_t *parser, const char *bytes, size_t length)
{
    buffer_append(&listener_of(parser)->heard.fields, (struct text){bytes, length});
    return 0;
}

static int on_method_complete(llhttp_t *parser)
{
    return on_text(parser, "\n:path: ", strlen("\n:path: "));
}

static int on_name_complete(llhttp_t *parser)
{
    return on_text(parser, ": ", strlen(": "));
}

static int on_line_complete(llhttp_t *parser)
{
    return on_text(parser, "\n", 1);
}

static bool is_informational(const llhttp_t *parser)
{
    return parser->type == HTTP_RESPONSE && parser->status_code < 200;
}

static int on_head_complete(llhttp_t *parser)
{
    struct conversation *conversation = listener_of(parser);
    if (is_informational(parser)) {
        conversation->heard.informational_count++;
        return 0;
    }
    conversation->heard.status = parser->status_code;
    conversation_note(conversation, &conversation->heard.head_at);
    return parser->type == HTTP_RESPONSE && conversation->expects_no_body ? SKIP_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t length)
{
    buffer_append(&listener_of(parser)->heard.body, (struct text){bytes, length});
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct conversation *conversation = listener_of(parser);
    if (is_informational(parser))
        return 0;
    conversation->speaker->is_leaving |= !llhttp_should_keep_alive(parser);
    conversation_note(conversation, &conversation->heard.complete_at);
    return 0;
}

static void start(struct speaker *speaker)
{
    static const llhttp_settings_t callbacks = {
        .on_message_begin = on_message_begin,
        .on_method = on_text,
        .on_method_complete = on_method_complete,
        .on_url = on_text,
        .on_url_complete = on_line_complete,
        .on_header_field = on_text,
        .on_header_field_complete = on_name_complete,
        .on_header_value = on_text,
        .on_header_value_complete = on_line_complete,
        .on_headers_complete = on_head_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    llhttp_init(&speaker->parser, speaker->welcome ? HTTP_REQUEST : HTTP_RESPONSE, &callbacks);
    speaker->parser.data = speaker;
}

static void read_bytes(struct speaker *speaker, struct text bytes)
{
    llhttp_errno_t error = llhttp_execute(&speaker->parser, bytes.data, bytes.length);
    /* A HEAD that stalls before the end of its method cannot be known for one, so its 408 has a body. */
    if (error != HPE_OK && !(error == HPE_CLOSED_CONNECTION && speaker->parser.status_code == 408))
        speaker_object(speaker, llhttp_get_error_reason(&speaker->parser));
}

static void read_end(struct speaker *speaker)
{
    llhttp_finish(&speaker->parser);
}

static bool ends_at_close(const struct conversation *conversation)
{
    return conversation->body.framing == BODY_UNTIL_CLOSE && conversation->speaker->welcome;
}

static bool is_chunked(const struct conversation *conversation)
{
    return conversation->body.framing != BODY_SIZED && !ends_at_close(conversation);
}

static void write_in_order(struct speaker *speaker)
{
    LIST_FOR_EACH (node, &speaker->conversations) {
        struct conversation *conversation = CONTAINER_OF(node, struct conversation, node);
        buffer_move(&speaker->transport->output, &conversation->unsent, buffer_length(&conversation->unsent));
        if (!conversation->has_finished)
            return;
        speaker->closes_when_flushed |= ends_at_close(conversation);
        if (has_happened(conversation->heard.complete_at))
            conversation_leave(conversation);
    }
}

static void append_lines(struct buffer *out, struct text lines)
{
    while (lines.length) {
        buffer_append(out, text_cut(&lines, '\n'));
        buffer_append(out, TEXT("\r\n"));
    }
}

static struct text cut_value(struct text *fields)
{
    struct text line = text_cut(fields, '\n');
    text_cut(&line, ' ');
    return line;
}

static void say_head(struct conversation *conversation, struct text fields, bool)
{
    struct buffer *out = &conversation->unsent;
    struct text first = cut_value(&fields);
    if (conversation->speaker->welcome) {
        buffer_printf(out, "HTTP/1.1 %.*s Scripted\r\n", TEXT_ARGUMENTS(first));
    } else {
        struct text path = cut_value(&fields), authority = cut_value(&fields);
        cut_value(&fields);
        buffer_printf(out, "%.*s %.*s HTTP/1.1\r\nHost: %.*s\r\n", TEXT_ARGUMENTS(first), TEXT_ARGUMENTS(path),
                      TEXT_ARGUMENTS(authority));
    }
    append_lines(out, fields);
    if (ends_at_close(conversation))
        buffer_append(out, TEXT("Connection: close\r\n"));
    buffer_append(out, is_chunked(conversation) ? TEXT("Transfer-Encoding: chunked\r\n\r\n") : TEXT("\r\n"));
}

static void say_continue(struct conversation *conversation)
{
    buffer_append(&conversation->unsent, TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
}

static void say_data(struct conversation *conversation, struct text data)
{
    if (is_chunked(conversation))
        buffer_printf(&conversation->unsent, "%zx\r\n", data.length);
    buffer_append(&conversation->unsent, data);
    if (is_chunked(conversation))
        buffer_append(&conversation->unsent, TEXT("\r\n"));
}

static void say_end(struct conversation *conversation)
{
    if (!is_chunked(conversation))
        return;
    buffer_append(&conversation->unsent, TEXT("0\r\n"));
    if (conversation->body.trailers)
        append_lines(&conversation->unsent, text_from_string(conversation->body.trailers));
    buffer_append(&conversation->unsent, TEXT("\r\n"));
}

static void cancel(struct conversation *conversation)
{
    conversation->speaker->closes_when_flushed = true;
}

/* A server just closes once it is idle, which is what makes kept connections go stale. */
static void go_away(struct speaker *)
{
}

const struct dialect http1_dialect = {
    .start = start,
    .read = read_bytes,
    .read_end = read_end,
    .write = write_in_order,
    .say_continue = say_continue,
    .say_head = say_head,
    .say_data = say_data,
    .say_end = say_end,
    .cancel = cancel,
    .go_away = go_away,
};
