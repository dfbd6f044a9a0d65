/* Feeds nghttp2 from a transport and back, and records what its callbacks report. */
#include "curfew/base/memory.h"
#include "http2.h"
#include "link.h"

/* What a peer can make one stream hold. The connection's window is returned at once, so it bounds nothing. */
constexpr int STREAM_WINDOW = 256 << 10;
constexpr int CONNECTION_WINDOW = 16 << 20;
constexpr int OUTPUT_BATCH = 48 << 10;
constexpr int LARGEST_HEADER_BLOCK = 2 << 20;
constexpr int LARGEST_FRAME = 16 << 10;
/* A peer that provokes this many frames without reading any is not read from either. */
constexpr int MOST_QUEUED_FRAMES = 8192;

static struct http2_stream *stream_of(nghttp2_session *library, int32_t id)
{
    return nghttp2_session_get_stream_user_data(library, id);
}

/* nghttp2 ignores HEADERS on a stream that it has no record of, even one that the client skipped (RFC 9113, 5.1.1). */
static int on_frame_start(nghttp2_session *library, const nghttp2_frame_hd *frame, void *argument)
{
    const struct http2_session *session = argument;
    int32_t id = frame->stream_id;
    if (frame->type == NGHTTP2_HEADERS && session->role->is_server && id > session->highest_reset &&
        id < nghttp2_session_get_last_proc_stream_id(library) && !nghttp2_session_find_stream(library, id))
        nghttp2_session_terminate_session(library, NGHTTP2_PROTOCOL_ERROR);
    return 0;
}

static int on_head_start(nghttp2_session *library, const nghttp2_frame *frame, void *argument)
{
    struct http2_session *session = argument;
    struct http2_stream *stream = stream_of(library, frame->hd.stream_id);
    if (!stream && session->role->is_server && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        stream = http2_stream_new(session);
        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(library, stream->id, stream);
        task_wake_at(&stream->task, instant_add(stream->began, session->head_timeout));
    }
    if (stream) {
        head_free(stream->head);
        stream->head = head_new();
        stream->head_left = session->head_limits;
        stream->stream->heard = true;
    }
    return 0;
}

static int on_field(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                    const uint8_t *value, size_t value_length, uint8_t, void *)
{
    struct http2_stream *stream = stream_of(library, frame->hd.stream_id);
    if (!stream || !stream->head ||
        http2_receive_field(stream, (struct text){(const char *)name, name_length},
                            (struct text){(const char *)value, value_length}))
        return 0;
    http2_stream_reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *library, uint8_t, int32_t id, const uint8_t *bytes, size_t length, void *)
{
    struct http2_stream *stream = stream_of(library, id);
    nghttp2_session_consume_connection(library, length);
    if (!stream)
        return 0;
    stream->window_owed += length;
    if (!stream->stream->user || stream->stream->fault) {
        task_wake(&stream->task);
        return 0;
    }
    buffer_append(&stream->stream->incoming.data, (struct text){(const char *)bytes, length});
    stream->stream->last_moved = task_now(&stream->task);
    if (flow_has_room(&stream->stream->incoming))
        task_wake(&stream->task);
    stream_wake_user(stream->stream);
    return 0;
}

static void finish_header_block(struct http2_stream *stream)
{
    struct head *head = stream->head;
    stream->head = nullptr;
    if (stream->has_head) {
        head_free(stream->stream->incoming.trailers);
        stream->stream->incoming.trailers = head;
        return;
    }
    const char *problem = http2_finish_head(head);
    if (problem)
        stream_fail(stream->stream, STREAM_INVALID, problem);
    stream->has_head = !head_is_informational(head);
    stream->session->role->take_head(stream, head);
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *argument)
{
    struct http2_session *session = argument;
    struct http2_stream *stream = stream_of(library, frame->hd.stream_id);
    session->role->note_frame(session, frame);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && stream->head)
        finish_header_block(stream);
    if (ends_stream(frame) && !stream->stream->fault)
        stream->stream->incoming.ended = true;
    stream_wake_user(stream->stream);
    return 0;
}

static void note_reset(struct http2_session *session, int32_t id)
{
    if (id > session->highest_reset)
        session->highest_reset = id;
}

static int on_invalid_frame(nghttp2_session *library, const nghttp2_frame *frame, int error, void *session)
{
    note_reset(session, frame->hd.stream_id);
    struct http2_stream *stream = stream_of(library, frame->hd.stream_id);
    if (stream) {
        stream->reset = true; /* by nghttp2 */
        stream_fail(stream->stream, STREAM_INVALID, nghttp2_strerror(error));
    }
    return 0;
}

/* nghttp2 rejects some messages with no other notice than this, such as one whose length is not as declared. */
static void note_reset_frame(struct http2_session *session, const nghttp2_rst_stream *frame)
{
    note_reset(session, frame->hd.stream_id);
    if (frame->error_code == NGHTTP2_NO_ERROR || frame->error_code == NGHTTP2_CANCEL)
        return;
    struct http2_stream *stream = stream_of(session->library, frame->hd.stream_id);
    if (stream)
        stream_fail(stream->stream, STREAM_INVALID, "it breaks the rules of HTTP/2");
    if (session->role->note_rejection)
        session->role->note_rejection(session);
}

static int on_frame_sent(nghttp2_session *library, const nghttp2_frame *frame, void *session)
{
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        note_reset_frame(session, &frame->rst_stream);
    struct http2_stream *stream = ends_stream(frame) ? stream_of(library, frame->hd.stream_id) : nullptr;
    if (stream) {
        stream->stream->all_sent = task_now(&stream->task);
        if (stream->session->role->is_server)
            task_wake(&stream->task);
    }
    return 0;
}

static int on_stream_close(nghttp2_session *library, int32_t id, uint32_t error_code, void *)
{
    struct http2_stream *stream = stream_of(library, id);
    if (!stream)
        return 0;
    /* nghttp2 also closes with this code the streams that a GOAWAY left out. */
    bool refused = error_code == NGHTTP2_REFUSED_STREAM && !stream->stream->heard;
    /* The connection lives, so its age does not explain the failure. */
    stream->stream->reused = false;
    nghttp2_session_set_stream_user_data(library, id, nullptr);
    http2_stream_detach(stream, refused ? STREAM_REFUSED : STREAM_CLOSED, "the stream was reset");
    return 0;
}

static nghttp2_session_callbacks *callbacks;
static nghttp2_option *options;

static void prepare_library(void)
{
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_begin_frame_callback(require_memory(callbacks), on_frame_start);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_start);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, http2_stream_write_data);

    nghttp2_option_new(&options);
    nghttp2_option_set_no_auto_window_update(require_memory(options), true);
    /* gRPC servers send a grpc-message that ends in a space as it is. Such values are trimmed, not refused. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
    nghttp2_option_set_max_send_header_block_length(options, LARGEST_HEADER_BLOCK);
    nghttp2_option_set_max_continuations(options, LARGEST_HEADER_BLOCK / LARGEST_FRAME);
}

static void submit_settings(struct http2_session *session, unsigned max_streams)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    size_t count = COUNT_OF(settings) - session->role->is_server;
    nghttp2_submit_settings(session->library, NGHTTP2_FLAG_NONE, settings, count);
    nghttp2_session_set_local_window_size(session->library, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
}

void http2_session_init(struct http2_session *session, const struct http2_role *role, struct transport *transport,
                        struct head_limits limits, unsigned max_streams)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_library);

    *session = (struct http2_session){.role = role, .transport = transport, .head_limits = limits};
    list_init(&session->streams);
    if (role->is_server)
        nghttp2_session_server_new3(&session->library, callbacks, session, options, &http2_allocator);
    else
        nghttp2_session_client_new3(&session->library, callbacks, session, options, &http2_allocator);
    require_memory(session->library);
    submit_settings(session, max_streams);
}

void http2_session_receive(struct http2_session *session)
{
    struct transport *transport = session->transport;
    if (session->failed || nghttp2_session_get_outbound_queue_size(session->library) > MOST_QUEUED_FRAMES)
        return;
    transport_fill(transport);
    struct text input = buffer_text(&transport->input);
    if (input.length == 0)
        return;
    session->last_heard = task_now(transport->owner);
    if (nghttp2_session_mem_recv(session->library, (const uint8_t *)input.data, input.length) < 0)
        session->failed = true;
    buffer_clear(&transport->input);
}

bool http2_output_is_full(const struct transport *transport)
{
    return buffer_length(&transport->output) >= OUTPUT_BATCH;
}

static void gather_frames(struct http2_session *session)
{
    struct transport *transport = session->transport;
    while (!session->failed && !http2_output_is_full(transport)) {
        const uint8_t *bytes;
        ssize_t count = nghttp2_session_mem_send(session->library, &bytes);
        session->failed = count < 0;
        if (count <= 0)
            return;
        buffer_append(&transport->output, (struct text){(const char *)bytes, (size_t)count});
    }
}

bool http2_session_send(struct http2_session *session)
{
    struct transport *transport = session->transport;
    bool progressed = transport_flush(transport), has_more = true;
    while (has_more && transport_is_flushed(transport)) {
        gather_frames(session);
        has_more = http2_output_is_full(transport);
        progressed |= transport_flush(transport);
    }
    /* Reading may have been put off for the sake of what has just gone out. */
    if (progressed && transport_can_fill(transport))
        task_wake(transport->owner);
    return progressed;
}

bool http2_session_is_over(const struct http2_session *session)
{
    return session->failed ||
           (!nghttp2_session_want_read(session->library) && !nghttp2_session_want_write(session->library));
}

void http2_session_clear(struct http2_session *session)
{
    bool connection_lives = session->transport->input_state == INPUT_OPEN && !session->transport->output_failed;
    LIST_FOR_EACH (node, &session->streams) {
        struct http2_stream *stream = CONTAINER_OF(node, struct http2_stream, node);
        if (!session->role->is_server && !stream->stream->incoming.ended && !connection_lives)
            link_fail_stream(session->transport, stream->stream);
        http2_stream_detach(stream, STREAM_CLOSED, "the connection failed");
    }
    nghttp2_session_del(session->library);
    session->library = nullptr;
}
