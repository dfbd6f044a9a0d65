/* Carries out, on one HTTP/2 stream, what the stream's user has done. */
#include "curfew/base/memory.h"
#include "http2.h"

constexpr int FRAME_HEADER_SIZE = 9;

static void submit_trailers(struct http2_stream *stream, const struct head *trailers)
{
    struct http2_fields fields = {};
    http2_fields_add_head(&fields, trailers);
    nghttp2_submit_trailer(stream->session->library, stream->id, http2_fields_pairs(&fields),
                           http2_fields_count(&fields));
    buffer_clear(&fields.pairs);
}

/* Only says how much there is. http2_stream_write_data() then copies it straight to the transport. */
static ssize_t measure_data(nghttp2_session *, int32_t, uint8_t *, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *)
{
    struct http2_stream *stream = source->ptr;
    const struct flow *flow = &stream->stream->outgoing;
    size_t length = size_min(room, buffer_length(&flow->data));
    if (stream->reset || (length == 0 && !flow->ended))
        return NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (flow->ended && length == buffer_length(&flow->data)) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | (flow->trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        stream->sending_body = false;
        if (flow->trailers)
            submit_trailers(stream, flow->trailers);
    }
    return (ssize_t)length;
}

int http2_stream_write_data(nghttp2_session *, nghttp2_frame *, const uint8_t *frame_header, size_t length,
                            nghttp2_data_source *source, void *session)
{
    struct transport *transport = ((struct http2_session *)session)->transport;
    struct http2_stream *wire = source->ptr;
    struct stream *stream = wire->stream;
    buffer_reserve(&transport->output, FRAME_HEADER_SIZE + length);
    buffer_append(&transport->output, (struct text){(const char *)frame_header, FRAME_HEADER_SIZE});
    buffer_move(&transport->output, &stream->outgoing.data, length);
    stream->last_moved = task_now(stream->wire);
    if (flow_has_room(&stream->outgoing)) {
        wire->waiting_since = NEVER;
        stream_wake_user(stream);
    }
    return http2_output_is_full(transport) ? NGHTTP2_ERR_PAUSE : 0;
}

const nghttp2_data_provider *http2_stream_body(struct http2_stream *stream, nghttp2_data_provider *storage)
{
    const struct flow *flow = &stream->stream->outgoing;
    stream->sending_body = !flow_is_drained(flow) || flow->trailers;
    *storage = (nghttp2_data_provider){.source.ptr = stream, .read_callback = measure_data};
    return stream->sending_body ? storage : nullptr;
}

void http2_stream_reset(struct http2_stream *stream, uint32_t error_code)
{
    if (stream->reset)
        return;
    stream->reset = true;
    nghttp2_submit_rst_stream(stream->session->library, NGHTTP2_FLAG_NONE, stream->id, error_code);
    if (stream->session->role->note_reset_sent)
        stream->session->role->note_reset_sent(stream);
    http2_session_wake(stream->session);
}

/* The peer may send more only once the user has taken what it sent, so one slow reader stalls no other stream. */
static void return_window(struct http2_stream *stream)
{
    const struct flow *flow = &stream->stream->incoming;
    if (stream->window_owed == 0 || !flow_has_room(flow) || flow->ended)
        return;
    nghttp2_session_consume_stream(stream->session->library, stream->id, stream->window_owed);
    stream->window_owed = 0;
    http2_session_wake(stream->session);
}

static void submit_output(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    struct flow *flow = &stream->stream->outgoing;
    bool resumes = stream->sending_body && (flow->ended || !buffer_is_empty(&flow->data));
    if (resumes)
        nghttp2_session_resume_data(session->library, stream->id);
    if (resumes || flow->heads)
        http2_session_wake(session);
    for (struct head *head; stream->session && (head = flow_take_head(flow)); head_free(head))
        session->role->submit_head(stream, head);
}

static void abandon_request(struct http2_stream *stream)
{
    if (stream->id == 0)
        http2_stream_detach(stream, STREAM_CLOSED, nullptr);
    else
        http2_stream_reset(stream, NGHTTP2_CANCEL);
}

static void cut_response(struct http2_stream *stream)
{
    if (stream->parting) {
        http2_stream_reset(stream, NGHTTP2_CANCEL);
    } else {
        /* A reset overtakes whatever is queued, so the session gets one turn first. */
        stream->parting = true;
        task_wake(&stream->task);
    }
}

static void advance(struct http2_stream *stream)
{
    const struct http2_role *role = stream->session->role;
    if (!stream->stream->user && !role->is_server) {
        abandon_request(stream);
        return;
    }
    return_window(stream);
    submit_output(stream);
    if (stream->session && !stream->stream->user && stream->has_head && !stream->stream->outgoing.ended)
        cut_response(stream);
    if (stream->session && role->watch_stream)
        role->watch_stream(stream);
}

static void run(struct task *task)
{
    struct http2_stream *stream = CONTAINER_OF(task, struct http2_stream, task);
    if (stream->session && !stream->reset)
        advance(stream);
    if (stream->session)
        return;
    task_retire(task);
    head_free(stream->head);
    stream_release(stream->stream);
    MEMORY_DELETE(stream);
}

/* The kernel's progress is this stream's only while the socket, and not flow control, is what holds it back. */
static struct instant last_sent(const struct task *wire)
{
    const struct http2_stream *stream = CONTAINER_OF(wire, struct http2_stream, task);
    const struct http2_session *session = stream->session;
    bool waits_for_socket =
        session && !flow_has_room(&stream->stream->outgoing) &&
        (session->stream_count == 1 || nghttp2_session_get_stream_remote_window_size(session->library, stream->id) > 0);
    return waits_for_socket ? transport_last_sent(session->transport) : (struct instant){};
}

struct http2_stream *http2_stream_new(struct http2_session *session)
{
    struct http2_stream *stream = MEMORY_NEW(struct http2_stream);
    task_init(&stream->task, session->transport->owner->scheduler, run);
    stream->session = session;
    stream->stream = stream_new(&stream->task);
    stream->stream->last_sent = last_sent;
    stream->began = task_now(&stream->task);
    stream->waiting_since = NEVER;
    list_push_back(&session->streams, &stream->node);
    session->stream_count++;
    return stream;
}

void http2_stream_detach(struct http2_stream *stream, enum stream_fault fault, const char *detail)
{
    struct http2_session *session = stream->session;
    if (session->role->is_server || !stream->stream->incoming.ended)
        stream_fail(stream->stream, fault, detail);
    list_remove(&stream->node);
    if (--session->stream_count == 0 || !session->role->is_server)
        http2_session_wake(session);
    stream->session = nullptr;
    task_wake(&stream->task);
}
