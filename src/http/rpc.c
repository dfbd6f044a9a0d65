#include "curfew/http/rpc.h"

#include "curfew/http/target.h"

constexpr int PREFIX_SIZE = 5; /* flags, then a 32-bit length */
constexpr int GRPC_WEB_TRAILERS_FLAG = 0x80;
constexpr int CONNECT_END_STREAM_FLAG = 0x02;

static const char base64_alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

enum rpc_protocol rpc_protocol_of_body(const struct head *head)
{
    static const struct {
        struct text type;
        enum rpc_protocol protocol;
    } types[] = {
        {TEXT_INIT("application/grpc"), RPC_GRPC},
        {TEXT_INIT("application/grpc-web"), RPC_GRPC_WEB},
        {TEXT_INIT("application/grpc-web-text"), RPC_GRPC_WEB_TEXT},
        {TEXT_INIT("application/connect"), RPC_CONNECT_STREAM},
    };
    struct text value = head_value(head, FIELD_CONTENT_TYPE);
    if (value.length == 0)
        return RPC_NONE;
    struct text type = text_trim(text_first(value, size_min(text_find(value, '+'), text_find(value, ';'))));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal_nocase(type, types[i].type))
            return types[i].protocol;
    return RPC_NONE;
}

/* A Connect call by GET names its protocol in the query. */
static bool query_names_connect(struct text target)
{
    for (struct text rest = text_skip(target, target_path(target).length + 1); rest.length;)
        if (text_equal(text_cut(&rest, '&'), TEXT("connect=v1")))
            return true;
    return false;
}

enum rpc_protocol rpc_protocol_of_request(const struct head *request)
{
    enum rpc_protocol protocol = rpc_protocol_of_body(request);
    if (protocol != RPC_NONE)
        return protocol;
    bool is_connect =
        head_has(request, FIELD_CONNECT_PROTOCOL_VERSION) || query_names_connect(head_part(request, HEAD_TARGET));
    return is_connect ? RPC_CONNECT_UNARY : RPC_NONE;
}

bool rpc_is_grpc(enum rpc_protocol protocol)
{
    return protocol == RPC_GRPC || protocol == RPC_GRPC_WEB || protocol == RPC_GRPC_WEB_TEXT;
}

int rpc_grpc_status(const struct head *head)
{
    uint64_t code;
    if (!head || !text_to_number(head_value(head, FIELD_GRPC_STATUS), &code) || code > UINT8_MAX)
        return -1;
    return (int)code;
}

static uint8_t closing_flag(enum rpc_protocol protocol)
{
    return protocol == RPC_CONNECT_STREAM ? CONNECT_END_STREAM_FLAG : GRPC_WEB_TRAILERS_FLAG;
}

static void advance_binary(struct rpc_framing *framing, enum rpc_protocol protocol, struct text data)
{
    while (data.length) {
        size_t step = 1;
        if (framing->prefix_seen == 0) {
            framing->finished |= ((uint8_t)data.data[0] & closing_flag(protocol)) != 0;
            framing->prefix_seen++;
        } else if (framing->prefix_seen < PREFIX_SIZE) {
            framing->payload_left = framing->payload_left << 8 | (uint8_t)data.data[0];
            framing->prefix_seen++;
        } else {
            step = size_min(framing->payload_left, data.length);
            framing->payload_left -= step;
        }
        if (framing->prefix_seen == PREFIX_SIZE && framing->payload_left == 0)
            framing->prefix_seen = 0;
        data = text_skip(data, step);
    }
}

/* A gRPC-Web server may pad wherever it flushes, so each group of four is decoded alone. */
static void advance_base64(struct rpc_framing *framing, struct text data)
{
    for (size_t i = 0; i < data.length; i++) {
        size_t value = text_find(text_from_string(base64_alphabet), data.data[i]);
        framing->base64_padding += data.data[i] == '=';
        framing->base64_bits = framing->base64_bits << 6 | (value & 63);
        if (++framing->base64_count < 4)
            continue;
        uint32_t bits = framing->base64_bits;
        const char bytes[] = {(char)(bits >> 16), (char)(bits >> 8), (char)bits};
        advance_binary(framing, RPC_GRPC_WEB,
                       text_first((struct text){bytes, sizeof bytes},
                                  sizeof bytes - size_min(framing->base64_padding, sizeof bytes)));
        framing->base64_count = framing->base64_padding = 0;
    }
}

void rpc_framing_advance(struct rpc_framing *framing, enum rpc_protocol protocol, struct text data)
{
    if (protocol == RPC_GRPC_WEB_TEXT)
        advance_base64(framing, data);
    else
        advance_binary(framing, protocol, data);
}

bool rpc_framing_is_between_messages(const struct rpc_framing *framing)
{
    return framing->prefix_seen == 0 && framing->base64_count == 0 && !framing->finished;
}

static void append_base64(struct buffer *out, struct text data)
{
    for (; data.length; data = text_skip(data, 3)) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (i < data.length ? (uint8_t)data.data[i] : 0);
        for (size_t i = 0; i < 4; i++)
            buffer_append_byte(out, (char)(i <= data.length ? base64_alphabet[bits >> (18 - 6 * i) & 63] : '='));
    }
}

void rpc_append_closing_message(struct buffer *out, enum rpc_protocol protocol, struct text payload)
{
    struct buffer message = {};
    buffer_append_byte(&message, (char)closing_flag(protocol));
    for (int shift = 24; shift >= 0; shift -= 8)
        buffer_append_byte(&message, (char)(payload.length >> shift));
    buffer_append(&message, payload);
    if (protocol == RPC_GRPC_WEB_TEXT)
        append_base64(out, buffer_text(&message));
    else
        buffer_append(out, buffer_text(&message));
    buffer_clear(&message);
}

void rpc_append_percent_encoded(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ' ' || byte > '~' || byte == '%')
            buffer_printf(out, "%%%02X", byte);
        else
            buffer_append_byte(out, (char)byte);
    }
}

struct connect_error rpc_connect_error(enum grpc_code code)
{
    switch (code) {
    case GRPC_DEADLINE_EXCEEDED:
        return (struct connect_error){"deadline_exceeded", 504};
    case GRPC_RESOURCE_EXHAUSTED:
        return (struct connect_error){"resource_exhausted", 429};
    case GRPC_FAILED_PRECONDITION:
        return (struct connect_error){"failed_precondition", 400};
    case GRPC_ABORTED:
        return (struct connect_error){"aborted", 409};
    case GRPC_UNIMPLEMENTED:
        return (struct connect_error){"unimplemented", 501};
    case GRPC_INTERNAL:
        /* What gRPC has us call internal is always a malformed request, for which Connect has a better word. */
        return (struct connect_error){"invalid_argument", 400};
    default:
        return (struct connect_error){"unavailable", 503};
    }
}
