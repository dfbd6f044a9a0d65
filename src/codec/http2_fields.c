/* Between a head and HTTP/2's header blocks. nghttp2 has already checked names, values and pseudo-fields. */
#include "http2.h"

constexpr int FIELD_OVERHEAD = sizeof ": \r\n" - 1; /* so that a limit means the same as in HTTP/1 */
constexpr int USUAL_FIELD_COUNT = 24;
/* One byte on the wire can repeat a field of 4 KB, and each repetition has to be checked. */
constexpr int MOST_EXCESS = 256 << 10;

static void add_pair(struct http2_fields *fields, struct text name, struct text value, uint8_t flags)
{
    nghttp2_nv pair = {(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, flags};
    if (buffer_is_empty(&fields->pairs))
        buffer_reserve(&fields->pairs, USUAL_FIELD_COUNT * sizeof pair);
    buffer_append(&fields->pairs, (struct text){(const char *)&pair, sizeof pair});
}

void http2_fields_add(struct http2_fields *fields, struct text name, struct text value)
{
    add_pair(fields, name, value, NGHTTP2_NV_FLAG_NONE);
}

/* These would only push useful entries out of the compression table, or let one client probe for another's. */
static bool is_worth_indexing(enum field_id id)
{
    return id != FIELD_X_REQUEST_ID && id != FIELD_TRACEPARENT && !field_has_trait(id, FIELD_IS_CREDENTIAL);
}

void http2_fields_add_head(struct http2_fields *fields, const struct head *head)
{
    HEAD_FOR_EACH (each, head)
        if (!each.field.hop_by_hop)
            add_pair(fields, each.field.name.text, each.field.value,
                     is_worth_indexing(each.field.name.id) ? NGHTTP2_NV_FLAG_NONE : NGHTTP2_NV_FLAG_NO_INDEX);
    if (head->content_length != LENGTH_UNKNOWN && head->status != 204 && !head_is_informational(head))
        http2_fields_add(fields, TEXT("content-length"),
                         text_from_number((uint64_t)head->content_length, &fields->length));
}

static void receive_pseudo_field(struct head *head, struct text name, struct text value)
{
    uint64_t status;
    if (text_equal(name, TEXT(":path")))
        head_set_part(head, HEAD_TARGET, value);
    else if (text_equal(name, TEXT(":method")))
        head_set_part(head, HEAD_METHOD, value);
    else if (text_equal(name, TEXT(":authority")))
        head_set_part(head, HEAD_AUTHORITY, value);
    else if (text_equal(name, TEXT(":status")) && text_to_number(value, &status))
        head->status = (uint16_t)status;
}

bool http2_receive_field(struct http2_stream *stream, struct text name, struct text value)
{
    struct head_limits *left = &stream->head_left;
    bool is_pseudo = text_starts_with(name, TEXT(":"));
    size_t size = name.length + value.length + FIELD_OVERHEAD;
    if (size > left->size || (!is_pseudo && left->fields == 0)) {
        stream_fail(stream->stream, STREAM_HEAD_TOO_LARGE,
                    size > left->size ? "it is longer than limits.head" : "it has more fields than limits.fields");
        stream->head_excess += size;
        return stream->head_excess <= MOST_EXCESS;
    }
    left->size -= size;
    if (is_pseudo) {
        receive_pseudo_field(stream->head, name, value);
    } else {
        left->fields--;
        head_add_named(stream->head, field_name_of(name), text_trim(value));
    }
    return true;
}

/* HTTP/2 lets a client split its cookies, but every other use of them expects one line (RFC 9113, 8.2.3). */
static void join_cookies(struct head *head)
{
    struct buffer joined = {};
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, head, field_name(FIELD_COOKIE)) {
        buffer_append(&joined, count++ ? TEXT("; ") : TEXT(""));
        buffer_append(&joined, each.field.value);
    }
    if (count > 1)
        head_set(head, FIELD_COOKIE, buffer_text(&joined));
    buffer_clear(&joined);
}

const char *http2_finish_head(struct head *head)
{
    uint64_t length;
    head->version = HTTP_2;
    head->accepts_trailers = head_has(head, FIELD_TE);
    if (text_to_number(head_value(head, FIELD_CONTENT_LENGTH), &length))
        head->content_length = (int64_t)length;
    join_cookies(head);

    if (!head_has(head, FIELD_HOST))
        return nullptr;
    if (head_part(head, HEAD_AUTHORITY).length == 0)
        head_point_part(head, HEAD_AUTHORITY, head_value(head, FIELD_HOST));
    bool agree = text_equal_nocase(head_part(head, HEAD_AUTHORITY), head_value(head, FIELD_HOST));
    return agree ? nullptr : "its Host differs from its :authority";
}
