#include "speaker.h"
#include "wire.h"

constexpr int MOST_FIELDS = 32;
constexpr int MOST_STREAMS = 100;

struct pairs {
    nghttp2_nv items[MOST_FIELDS];
    size_t count;
};

static struct pairs pairs_of(struct text lines)
{
    struct pairs pairs = {.count = 0};
    while (lines.length && pairs.count < MOST_FIELDS) {
        struct text value = text_cut(&lines, '\n'), name = text_cut(&value, ' ');
        pairs.items[pairs.count++] =
            (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length - strlen(":"), value.length, 0};
    }
    return pairs;
}

static struct conversation *conversation_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static int on_head_start(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
    struct speaker *speaker = argument;
    struct conversation *conversation = conversation_of(session, frame->hd.stream_id);
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        conversation = speaker->welcome(speaker);
        conversation->stream_id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, conversation);
    }
    if (conversation && !has_happened(conversation->heard.head_at)) {
        conversation->heard.offered_at = wire_end_of(speaker->transport)->read_was_offered;
        buffer_clear(&conversation->heard.fields);
    }
    return 0;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                    const uint8_t *value, size_t value_length, uint8_t, void *)
{
    struct conversation *conversation = conversation_of(session, frame->hd.stream_id);
    const struct text pieces[] = {
        {(const char *)name, name_length}, TEXT(": "), {(const char *)value, value_length}, TEXT("\n")};
    for (size_t i = 0; conversation && i < COUNT_OF(pieces); i++)
        buffer_append(&conversation->heard.fields, pieces[i]);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t, int32_t id, const uint8_t *bytes, size_t length, void *)
{
    if (conversation_of(session, id))
        buffer_append(&conversation_of(session, id)->heard.body, (struct text){(const char *)bytes, length});
    return 0;
}

static void hear_head(struct conversation *conversation)
{
    int64_t status = message_number(&conversation->heard, ":status");
    if (status >= 100 && status < 200) {
        conversation->heard.informational_count++;
        return;
    }
    conversation->heard.status = status < 0 ? 0 : (unsigned)status;
    conversation_note(conversation, &conversation->heard.head_at);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
    struct speaker *speaker = argument;
    struct conversation *conversation = conversation_of(session, frame->hd.stream_id);
    speaker->is_leaving |= frame->hd.type == NGHTTP2_GOAWAY && !speaker->welcome;
    if (!conversation || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !has_happened(conversation->heard.head_at))
        hear_head(conversation);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        conversation_note(conversation, &conversation->heard.complete_at);
    return 0;
}

static int on_invalid_frame(nghttp2_session *, const nghttp2_frame *, int error, void *argument)
{
    if (error != NGHTTP2_ERR_STREAM_CLOSED && error != NGHTTP2_ERR_REFUSED_STREAM)
        speaker_object(argument, nghttp2_strerror(error));
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error_code, void *)
{
    struct conversation *conversation = conversation_of(session, id);
    if (conversation) {
        conversation->reset_code = error_code;
        conversation_leave(conversation);
    }
    return 0;
}

static void start(struct speaker *speaker)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_start);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    (speaker->welcome ? nghttp2_session_server_new : nghttp2_session_client_new)(&speaker->session, callbacks, speaker);
    nghttp2_session_callbacks_del(callbacks);
    const struct weather *weather = &speaker->world->weather;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, weather->streams ? weather->streams : MOST_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, weather->window ? weather->window : NGHTTP2_INITIAL_WINDOW_SIZE},
    };
    nghttp2_submit_settings(speaker->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings));
}

static void read_bytes(struct speaker *speaker, struct text bytes)
{
    ssize_t result = nghttp2_session_mem_recv(speaker->session, (const uint8_t *)bytes.data, bytes.length);
    if (result < 0)
        speaker_object(speaker, nghttp2_strerror((int)result));
}

static void read_end(struct speaker *)
{
}

static void write_frames(struct speaker *speaker)
{
    const uint8_t *bytes;
    for (ssize_t count; (count = nghttp2_session_mem_send(speaker->session, &bytes)) > 0;)
        buffer_append(&speaker->transport->output, (struct text){(const char *)bytes, (size_t)count});
    if (!nghttp2_session_want_read(speaker->session) && !nghttp2_session_want_write(speaker->session))
        speaker->closes_when_flushed = true;
}

static ssize_t provide_data(nghttp2_session *session, int32_t id, uint8_t *bytes, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *)
{
    struct conversation *conversation = source->ptr;
    struct text data = text_first(buffer_text(&conversation->unsent), room);
    memcpy(bytes, data.data, data.length);
    buffer_consume(&conversation->unsent, data.length);
    if (!conversation->has_finished || !buffer_is_empty(&conversation->unsent))
        return data.length ? (ssize_t)data.length : NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (conversation->body.trailers && conversation->body.framing != BODY_SIZED) {
        struct pairs trailers = pairs_of(text_from_string(conversation->body.trailers));
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, id, trailers.items, trailers.count);
    }
    return (ssize_t)data.length;
}

static void say_head(struct conversation *conversation, struct text fields, bool is_last)
{
    nghttp2_session *session = conversation->speaker->session;
    struct pairs pairs = pairs_of(fields);
    const nghttp2_data_provider provider = {.source.ptr = conversation, .read_callback = provide_data};
    const nghttp2_data_provider *body = is_last ? nullptr : &provider;
    if (conversation->speaker->welcome)
        nghttp2_submit_response(session, conversation->stream_id, pairs.items, pairs.count, body);
    else
        conversation->stream_id =
            nghttp2_submit_request(session, nullptr, pairs.items, pairs.count, body, conversation);
}

static void say_continue(struct conversation *conversation)
{
    struct pairs pairs = pairs_of(TEXT(":status: 100\n"));
    nghttp2_submit_headers(conversation->speaker->session, NGHTTP2_FLAG_NONE, conversation->stream_id, nullptr,
                           pairs.items, pairs.count, nullptr);
}

static void say_end(struct conversation *conversation)
{
    nghttp2_session_resume_data(conversation->speaker->session, conversation->stream_id);
}

static void say_data(struct conversation *conversation, struct text data)
{
    buffer_append(&conversation->unsent, data);
    say_end(conversation);
}

static void cancel(struct conversation *conversation)
{
    struct speaker *speaker = conversation->speaker;
    nghttp2_submit_rst_stream(speaker->session, NGHTTP2_FLAG_NONE, conversation->stream_id,
                              speaker->welcome ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
}

static void go_away(struct speaker *speaker)
{
    nghttp2_submit_goaway(speaker->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(speaker->session), NGHTTP2_NO_ERROR, nullptr, 0);
}

const struct dialect http2_dialect = {
    .start = start,
    .read = read_bytes,
    .read_end = read_end,
    .write = write_frames,
    .say_continue = say_continue,
    .say_head = say_head,
    .say_data = say_data,
    .say_end = say_end,
    .cancel = cancel,
    .go_away = go_away,
};
