/* Serves HTTP/2 on one connection. */
#include "connection.h"
#include "curfew/base/memory.h"
#include "curfew/net/tls.h"
#include "http2.h"

/* Just inside nghttp2's own limit of 1,000 and then 33 a second, which would end the connection less gently. */
#define RESET_COST milliseconds(34)
#define RESET_CREDIT milliseconds(34 * INT64_C(900))

#define GOAWAY_ROUND_TRIP seconds(1)
#define UPLOAD_GRACE milliseconds(100)

struct http2_server {
    struct connection connection;
    struct http2_session session;
    struct instant resets_paid_until;
    struct instant idle_since; /* NEVER while a stream is open */
    struct instant notice_expires;
    int32_t last_served; /* as the GOAWAY says */
    bool greeted, too_many_resets, notice_confirmed;
    enum {
        STAYING,
        NOTICE_GIVEN,
        GOAWAY_SENT,
    } departure;
};

static struct http2_server *server_of(const struct http2_session *session)
{
    return CONTAINER_OF(session, struct http2_server, session);
}

static void take_request(struct http2_stream *stream, struct head *head)
{
    struct http2_server *server = server_of(stream->session);
    struct connection *connection = &server->connection;
    /* nghttp2 takes streams until the GOAWAY is written, and that will tell the client to send this one again. */
    if (server->departure == GOAWAY_SENT && stream->id > server->last_served) {
        head_free(head);
        http2_stream_reset(stream, NGHTTP2_REFUSED_STREAM);
        return;
    }
    stream->answers_head_method = head_is_method(head, TEXT("HEAD"));
    if (!tls_admits(connection->transport, head_part(head, HEAD_AUTHORITY)))
        stream_fail(stream->stream, STREAM_MISDIRECTED, TLS_NOT_ADMITTED);
    flow_put_head(&stream->stream->incoming, head);
    task_wake_at(&stream->task, NEVER);
    struct arrival arrival = {&connection->peer, stream->began, task_now(&stream->task)};
    connection->service->accept(connection->service, stream->stream, &arrival);
}

static void submit_response(struct http2_stream *stream, const struct head *head)
{
    nghttp2_session *library = stream->session->library;
    struct http2_fields fields = {};
    http2_fields_add(&fields, TEXT(":status"), text_from_number(head->status, &fields.status));
    http2_fields_add_head(&fields, head);
    const nghttp2_nv *pairs = http2_fields_pairs(&fields);
    if (head_is_informational(head)) {
        nghttp2_submit_headers(library, NGHTTP2_FLAG_NONE, stream->id, nullptr, pairs, http2_fields_count(&fields),
                               nullptr);
    } else {
        nghttp2_data_provider body;
        if (stream->answers_head_method || !status_has_body(head->status))
            buffer_clear(&stream->stream->outgoing.data);
        nghttp2_submit_response(library, stream->id, pairs, http2_fields_count(&fields),
                                http2_stream_body(stream, &body));
    }
    stream->stream->last_moved = task_now(&stream->task);
    buffer_clear(&fields.pairs);
}

static void count_reset(struct http2_server *server)
{
    struct instant now = task_now(&server->connection.task);
    server->resets_paid_until = instant_add(instant_max(server->resets_paid_until, now), RESET_COST);
    server->too_many_resets |= duration_less(RESET_CREDIT, time_until(server->resets_paid_until, now));
}

static void note_frame(struct http2_session *session, const nghttp2_frame *frame)
{
    struct http2_server *server = server_of(session);
    server->greeted = true;
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        count_reset(server);
    else if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK)
        server->notice_confirmed = server->departure == NOTICE_GIVEN;
}

/* A client that makes us reset its streams gets the same cheap cancellation as one that resets them itself. */
static void note_rejection(struct http2_session *session)
{
    count_reset(server_of(session));
}

/* An unfinished header block holds up the whole connection, so that is what ends. */
static void await_head(struct http2_stream *stream)
{
    if (!instant_reached(instant_add(stream->began, stream->session->head_timeout), task_now(&stream->task)))
        return;
    nghttp2_session_terminate_session(stream->session->library, NGHTTP2_ENHANCE_YOUR_CALM);
    http2_session_wake(stream->session);
}

/* A client can stall one stream by keeping its window shut. */
static void await_window(struct http2_stream *stream)
{
    struct duration limit = server_of(stream->session)->connection.service->limits.client_idle;
    struct instant now = task_now(&stream->task);
    struct stream *carried = stream->stream;
    if (!stream->sending_body || (flow_has_room(&carried->outgoing) && !carried->outgoing.ended)) {
        stream->waiting_since = NEVER;
    } else {
        stream->waiting_since = instant_max(instant_min(stream->waiting_since, now), carried->last_moved);
        if (instant_reached(instant_add(stream->waiting_since, limit), now))
            stream->waiting_since = instant_max(stream->waiting_since, stream_last_activity(carried));
    }
    struct instant deadline = instant_add(stream->waiting_since, limit);
    if (instant_reached(deadline, now))
        http2_stream_reset(stream, NGHTTP2_CANCEL);
    else
        task_wake_at(&stream->task, deadline);
}

/*
 * Asks the client to stop an upload that has had its answer (RFC 9113, 8.1). Most have ended it by then, and the
 * others have read the response before they see a reset.
 */
static void await_upload_end(struct http2_stream *stream)
{
    struct instant deadline = instant_add(stream->stream->all_sent, UPLOAD_GRACE);
    if (instant_reached(deadline, task_now(&stream->task)))
        http2_stream_reset(stream, NGHTTP2_NO_ERROR);
    else
        task_wake_at(&stream->task, deadline);
}

static void watch_stream(struct http2_stream *stream)
{
    if (!stream->has_head)
        await_head(stream);
    else if (!instant_is_set(stream->stream->all_sent))
        await_window(stream);
    else
        await_upload_end(stream);
}

static const struct http2_role server_role = {
    .is_server = true,
    .take_head = take_request,
    .submit_head = submit_response,
    .note_frame = note_frame,
    .note_rejection = note_rejection,
    .watch_stream = watch_stream,
};

static void send_goaway(struct http2_server *server)
{
    nghttp2_session *library = server->session.library;
    server->last_served = nghttp2_session_get_last_proc_stream_id(library);
    nghttp2_submit_goaway(library, NGHTTP2_FLAG_NONE, server->last_served, NGHTTP2_NO_ERROR, nullptr, 0);
    server->departure = GOAWAY_SENT;
}

/* Two steps, with a round trip between, so that a stream already on its way is still served (RFC 9113, 6.8). */
static struct instant depart_gently(struct http2_server *server, struct instant now)
{
    if (server->departure == STAYING) {
        nghttp2_submit_shutdown_notice(server->session.library);
        /* nghttp2 sends a PING ahead of everything else, and this one must follow the notice. */
        http2_session_send(&server->session);
        nghttp2_submit_ping(server->session.library, NGHTTP2_FLAG_NONE, nullptr);
        server->departure = NOTICE_GIVEN;
        server->notice_expires = instant_add(now, GOAWAY_ROUND_TRIP);
    }
    if (server->departure == NOTICE_GIVEN && (server->notice_confirmed || instant_reached(server->notice_expires, now)))
        send_goaway(server);
    return server->departure == NOTICE_GIVEN ? server->notice_expires : NEVER;
}

/* Returns when to look again. */
static struct instant consider_departing(struct http2_server *server)
{
    struct connection *connection = &server->connection;
    const struct service_limits *limits = &connection->service->limits;
    struct instant now = task_now(&connection->task);
    if (server->session.stream_count)
        server->idle_since = NEVER;
    else
        server->idle_since = instant_min(server->idle_since, now);

    struct instant idle = instant_add(server->idle_since, server->greeted ? limits->client_idle : limits->head_timeout);
    if (server->too_many_resets && server->departure != GOAWAY_SENT)
        send_goaway(server);
    if (server->departure != STAYING || connection_is_leaving(connection) || instant_reached(idle, now))
        return depart_gently(server, now);
    return idle;
}

enum next {
    NEXT_WAIT,
    NEXT_LINGER,
    NEXT_CLOSE,
    NEXT_RESET,
};

static enum next serve(struct http2_server *server)
{
    struct connection *connection = &server->connection;
    struct transport *transport = connection->transport;
    struct instant now = task_now(&connection->task);
    server->session.head_limits = connection->service->limits.head;
    server->session.head_timeout = connection->service->limits.head_timeout;
    if (transport_is_flushed(transport))
        connection->last_active = now;

    http2_session_receive(&server->session);
    if (transport->input_state != INPUT_OPEN || transport->broken || transport->output_failed)
        return NEXT_CLOSE;
    struct instant review = consider_departing(server);
    if (http2_session_send(&server->session))
        connection->last_active = now;

    if (!transport_is_flushed(transport)) {
        struct instant stalled = connection_stall_deadline(connection);
        if (instant_reached(stalled, now))
            return NEXT_RESET;
        review = instant_min(review, stalled);
    } else if (http2_session_is_over(&server->session)) {
        return NEXT_LINGER;
    }
    task_wake_at(&connection->task, review);
    return NEXT_WAIT;
}

static void run(struct task *task)
{
    struct http2_server *server = CONTAINER_OF(task, struct http2_server, connection.task);
    struct connection *connection = &server->connection;
    enum next next = connection->service->state == SERVICE_STOPPED ? NEXT_CLOSE
                     : connection->lingering                       ? NEXT_LINGER
                                                                   : serve(server);
    if (next == NEXT_WAIT)
        return;
    if (server->session.library)
        http2_session_clear(&server->session);
    if (next == NEXT_LINGER && !connection_linger(connection))
        return;
    connection_end(connection, next == NEXT_RESET);
    MEMORY_DELETE(server);
}

void http2_serve(struct connection *from)
{
    struct http2_server *server = MEMORY_NEW(struct http2_server);
    const struct service_limits *limits = &from->service->limits;
    connection_hand_over(&server->connection, from, run);
    server->idle_since = NEVER;
    http2_session_init(&server->session, &server_role, server->connection.transport, limits->head, limits->streams);
}
