#include "http1_reader.h"

#include <llhttp.h>

#include "curfew/base/memory.h"
#include "curfew/http/target.h"

constexpr int START_LINE_OVERHEAD = sizeof "  HTTP/1.1\r\n\r\n" - 1;
constexpr int FIELD_OVERHEAD = sizeof ": \r\n" - 1;
constexpr int LARGEST_GUESSED_HEAD = 900;
constexpr int REQUEST_HEAD_SLACK = 72; /* for its records and a request id */
constexpr int SKIP_BODY = 1;           /* to llhttp, from on_headers_complete */

struct http1_parse {
    llhttp_t parser;
    struct head *head;       /* the head or the trailers being read */
    struct head_limits left; /* how much more of it is allowed */
    unsigned informational_count;
    size_t barren; /* input since the last head or body byte; llhttp skips padding and chunk extensions unseen */

    /* A field's pieces wait in the input, to be added in one step, unless the input ends in the middle of it. */
    struct text name, value;
    bool record_open;
    bool has_target;

    /* For one call of http1_read(). */
    struct http1_reader *reader;
    struct stream *stream;
    struct head_limits limits;
    struct text input;
    const char *shown; /* to llhttp: the input, or a masked copy of it */
    size_t block_size; /* of the input */
    size_t body_tail;  /* how many bytes at the end of the input are body, to be handed over with their block */
};

static struct http1_parse *parse_of(llhttp_t *parser)
{
    return CONTAINER_OF(parser, struct http1_parse, parser);
}

static int refuse(struct http1_parse *parse, enum stream_fault fault, const char *detail)
{
    stream_fail(parse->stream, fault, detail);
    return -1;
}

static int spend(struct http1_parse *parse, size_t size)
{
    if (size > parse->left.size)
        return refuse(parse, STREAM_HEAD_TOO_LARGE, "it is longer than limits.head");
    parse->left.size -= size;
    return 0;
}

/* A request is usually all of the input, and its head is kept, so that one is made to fit. */
static struct head *head_of(struct http1_parse *parse)
{
    if (!parse->head)
        parse->head =
            parse->reader->reads_requests
                ? head_new_sized(size_min(parse->input.length + parse->input.length / 8, LARGEST_GUESSED_HEAD) +
                                 REQUEST_HEAD_SLACK)
                : head_new();
    return parse->head;
}

static void spill_pieces(struct http1_parse *parse)
{
    if (parse->name.length + parse->value.length == 0)
        return;
    if (!parse->record_open)
        head_open_record(head_of(parse));
    head_extend_name(parse->head, parse->name);
    head_extend_value(parse->head, parse->value);
    parse->record_open = true;
    parse->name.length = parse->value.length = 0;
}

static int on_name(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http1_parse *parse = parse_of(parser);
    spill_pieces(parse);
    parse->name = (struct text){bytes, length};
    return spend(parse, length);
}

static int on_value(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http1_parse *parse = parse_of(parser);
    if (parse->value.length)
        spill_pieces(parse);
    parse->value = (struct text){parse->input.data + (bytes - parse->shown), length};
    return spend(parse, length);
}

static int close_part(llhttp_t *parser, enum head_part part)
{
    struct http1_parse *parse = parse_of(parser);
    if (parse->record_open) {
        spill_pieces(parse);
        head_close_part(parse->head, part);
    } else {
        head_set_part(head_of(parse), part, parse->value);
    }
    parse->record_open = false;
    parse->value.length = 0;
    return 0;
}

static int on_method_complete(llhttp_t *parser)
{
    return close_part(parser, HEAD_METHOD);
}

static int on_target_complete(llhttp_t *parser)
{
    parse_of(parser)->has_target = true;
    return close_part(parser, HEAD_TARGET);
}

static int on_phrase_complete(llhttp_t *parser)
{
    return close_part(parser, HEAD_PHRASE);
}

static int on_field_complete(llhttp_t *parser)
{
    struct http1_parse *parse = parse_of(parser);
    if (parse->left.fields-- == 0)
        return refuse(parse, STREAM_HEAD_TOO_LARGE, "it has more fields than limits.fields");
    if (parse->record_open) {
        spill_pieces(parse);
        head_close_field(parse->head);
    } else {
        head_add_named(head_of(parse), field_name_of(parse->name), text_trim(parse->value));
    }
    parse->record_open = false;
    parse->name.length = parse->value.length = 0;
    return spend(parse, FIELD_OVERHEAD);
}

static size_t count_fields(const struct head *head, enum field_id id)
{
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, head, field_name(id))
        count++;
    return count;
}

/* Each check returns what is wrong, or nullptr. */

static const char *check_framing(const llhttp_t *parser, struct head *head)
{
    if (parser->http_major != 1 || parser->http_minor > 1)
        return "its version is not HTTP/1.0 or HTTP/1.1";
    head->version = parser->http_minor == 0 ? HTTP_1_0 : HTTP_1_1;
    if (head_has(head, FIELD_TRANSFER_ENCODING)) {
        if (head->version == HTTP_1_0)
            return "HTTP/1.0 has no Transfer-Encoding";
        if (!(parser->flags & F_CHUNKED) || count_fields(head, FIELD_TRANSFER_ENCODING) > 1 ||
            !text_equal_nocase(head_value(head, FIELD_TRANSFER_ENCODING), TEXT("chunked")))
            return "its Transfer-Encoding is not just chunked";
    }
    if (head_has(head, FIELD_CONTENT_LENGTH)) {
        if (!(parser->flags & F_CONTENT_LENGTH) || parser->flags & F_CHUNKED || parser->content_length > INT64_MAX)
            return "its Content-Length is not usable";
        head->content_length = (int64_t)parser->content_length;
    }
    return head_mark_hop_by_hop(head) ? nullptr : "its Connection field lists too many options";
}

/* In an absolute target the authority overrules Host (RFC 9112, section 3.2.2). */
static void take_absolute_target(struct head *head)
{
    struct text authority, rest;
    if (!target_split_absolute(head_part(head, HEAD_TARGET), &authority, &rest))
        return;
    head_point_part(head, HEAD_AUTHORITY, authority);
    if (text_starts_with(rest, TEXT("/"))) {
        head_point_part(head, HEAD_TARGET, rest);
        return;
    }
    struct buffer target = {};
    buffer_append(&target, rest.length == 0 && head_is_method(head, TEXT("OPTIONS")) ? TEXT("*") : TEXT("/"));
    buffer_append(&target, rest);
    head_set_part(head, HEAD_TARGET, buffer_text(&target));
    buffer_clear(&target);
}

static const char *check_request(struct head *head)
{
    size_t hosts = count_fields(head, FIELD_HOST);
    if (hosts > 1 || (hosts == 0 && head->version == HTTP_1_1))
        return "it needs exactly one Host field";
    struct text host = head_value(head, FIELD_HOST);
    if (!authority_is_valid(host))
        return "its Host field is malformed";
    head_point_part(head, HEAD_AUTHORITY, host);
    take_absolute_target(head);

    head->accepts_trailers = head_lists(head, FIELD_TE, TEXT("trailers"));
    head->websocket = head_lists(head, FIELD_UPGRADE, TEXT("websocket")) &&
                      head_lists(head, FIELD_CONNECTION, TEXT("upgrade")) && head->version == HTTP_1_1 &&
                      head_is_method(head, TEXT("GET")) && head->content_length <= 0 &&
                      !head_has(head, FIELD_TRANSFER_ENCODING);
    return nullptr;
}

static const char *check_response(const llhttp_t *parser, struct head *head)
{
    head->status = parser->status_code;
    head->websocket = head->status == 101 && head_lists(head, FIELD_UPGRADE, TEXT("websocket"));
    if (head->status < 100)
        return "its status is under 100";
    return text_is_field_value(head_part(head, HEAD_PHRASE)) ? nullptr : "its status line has a control character";
}

static int on_head_complete(llhttp_t *parser)
{
    struct http1_parse *parse = parse_of(parser);
    struct http1_reader *reader = parse->reader;
    struct head *head = head_of(parse);
    bool is_request = reader->reads_requests;
    const char *problem = check_framing(parser, head);
    if (!problem)
        problem = is_request ? check_request(head) : check_response(parser, head);
    if (problem)
        return refuse(parse, STREAM_INVALID, problem);

    bool has_body = is_request || (status_has_body(head->status) && !reader->answers_head_method);
    bool is_framed = is_request || !has_body || parser->flags & (F_CHUNKED | F_CONTENT_LENGTH);
    reader->has_head = !head_is_informational(head);
    reader->ends_at_close = !is_framed;
    /* llhttp ends a CONNECT at its head, whatever its framing says, so what follows must not be read as a request. */
    reader->keep_alive = is_framed && !(is_request && parser->method == HTTP_CONNECT) &&
                         !head_lists(head, FIELD_CONNECTION, TEXT("close")) &&
                         (head->version == HTTP_1_1 || parser->flags & F_CONNECTION_KEEP_ALIVE);
    parse->left = parse->limits;
    parse->barren = 0;
    parse->head = nullptr;
    flow_put_head(&parse->stream->incoming, head);
    return has_body ? 0 : SKIP_BODY;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http1_parse *parse = parse_of(parser);
    struct buffer *body = &parse->stream->incoming.data;
    parse->barren = 0;
    size_t input_left = (size_t)(parse->input.data + parse->input.length - bytes);
    /* A body that would leave most of the block unused is copied, so that it does not pin it. */
    if (buffer_is_empty(body) && length == input_left && length >= parse->block_size / 4) {
        parse->body_tail = length;
    } else if (length) {
        buffer_reserve(body, parser->flags & F_CHUNKED ? input_left : length);
        buffer_append(body, (struct text){bytes, length});
    }
    return 0;
}

/* Pausing here also keeps llhttp from ever acting on an Upgrade, since the next message starts it afresh. */
static int on_message_complete(llhttp_t *)
{
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_method = on_value,
    .on_method_complete = on_method_complete,
    .on_url = on_value,
    .on_url_complete = on_target_complete,
    .on_status = on_value,
    .on_status_complete = on_phrase_complete,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_field_complete,
    .on_headers_complete = on_head_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

static void start_message(struct http1_parse *parse)
{
    llhttp_init(&parse->parser, parse->reader->reads_requests ? HTTP_REQUEST : HTTP_RESPONSE, &callbacks);
    parse->left = parse->limits;
    parse->left.size -= size_min(parse->limits.size, START_LINE_OVERHEAD);
}

/* llhttp allows only ASCII in a target, but curl and others send UTF-8 as it is. So it is shown letters instead. */
static llhttp_errno_t execute_masked_line(struct http1_parse *parse, struct buffer *input)
{
    struct text line = parse->input = text_first(buffer_text(input), text_find(buffer_text(input), '\n'));
    if (text_is_ascii(line))
        return HPE_OK;
    char *masked = memory_take(line.length);
    for (size_t i = 0; i < line.length; i++)
        masked[i] = (char)((unsigned char)line.data[i] < 0x80 ? line.data[i] : 'x');
    parse->shown = masked;
    llhttp_errno_t error = llhttp_execute(&parse->parser, masked, line.length);
    spill_pieces(parse);
    memory_give(masked, line.length);
    buffer_consume(input, line.length);
    return error;
}

static llhttp_errno_t execute(struct http1_parse *parse, struct buffer *input)
{
    llhttp_errno_t error =
        parse->reader->reads_requests && !parse->has_target ? execute_masked_line(parse, input) : HPE_OK;
    if (error != HPE_OK)
        return error;
    struct text text = parse->input = buffer_text(input);
    parse->shown = text.data;
    parse->block_size = input->capacity;
    parse->body_tail = 0;
    error = llhttp_execute(&parse->parser, text.data, text.length);
    if (error == HPE_OK)
        spill_pieces(parse);

    size_t used = error == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(&parse->parser) - text.data) : text.length;
    buffer_consume(input, used - parse->body_tail);
    if (parse->body_tail)
        buffer_move(&parse->stream->incoming.data, input, parse->body_tail);
    return error;
}

static struct http1_parse *resume(struct http1_reader *reader, struct stream *stream, struct head_limits limits)
{
    if (!reader->parse) {
        reader->parse = memory_take(sizeof *reader->parse);
        *reader->parse = (struct http1_parse){.reader = reader, .stream = stream, .limits = limits};
        start_message(reader->parse);
    }
    return reader->parse;
}

enum http1_result http1_read(struct http1_reader *reader, struct buffer *input, struct stream *stream,
                             struct head_limits limits)
{
    struct http1_parse *parse = resume(reader, stream, limits);
    llhttp_errno_t error;
    parse->barren += buffer_length(input);
    while ((error = execute(parse, input)) == HPE_PAUSED && !reader->has_head) {
        if (++parse->informational_count > MOST_INFORMATIONAL_HEADS) {
            stream_fail(stream, STREAM_INVALID, "it has too many informational heads");
            return HTTP1_FAILED;
        }
        start_message(parse);
    }
    if (error == HPE_OK && parse->barren <= 2 * (size_t)limits.size)
        return HTTP1_WANTS_MORE;
    if (error == HPE_OK)
        stream_fail(stream, STREAM_HEAD_TOO_LARGE, "its padding or chunk extensions are longer than limits.head");
    if (error != HPE_PAUSED) {
        stream_fail(stream, STREAM_INVALID, llhttp_get_error_reason(&parse->parser));
        return HTTP1_FAILED;
    }
    stream->incoming.trailers = parse->head;
    stream->incoming.ended = true;
    parse->head = nullptr;
    http1_reader_clear(reader);
    return HTTP1_COMPLETE;
}

struct head *http1_reader_salvage(struct http1_reader *reader)
{
    struct head *head = head_of(reader->parse);
    reader->parse->head = nullptr;
    return head;
}

void http1_reader_clear(struct http1_reader *reader)
{
    if (!reader->parse)
        return;
    head_free(reader->parse->head);
    MEMORY_DELETE(reader->parse);
    reader->parse = nullptr;
}
