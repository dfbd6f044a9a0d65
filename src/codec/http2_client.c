/* A link that speaks HTTP/2: many streams at a time, each cancelled by itself. */
#include "curfew/base/memory.h"
#include "http2.h"
#include "link.h"

/* Servers take about 1,000 resets for an attack, and the streams still open may add to the count. */
constexpr int RESETS_BEFORE_RETIRING = 500;
constexpr int MOST_STREAMS = 256;

/* After a PING, a silent server first gets no new streams, and then loses the ones it has. */
#define PING_DOUBT milliseconds(500)
#define PING_LIMIT seconds(3)

struct http2_client {
    struct link link;
    struct http2_session session;
    struct instant idle_since;
    struct instant ping_sent; /* NEVER unless one is unanswered */
    unsigned resets;
    bool greeted, retired, may_ping;
};

static struct http2_client *client_of(const struct http2_session *session)
{
    return CONTAINER_OF(session, struct http2_client, session);
}

static void take_response(struct http2_stream *stream, struct head *head)
{
    if (head->status < 100)
        stream_fail(stream->stream, STREAM_INVALID, "its status is under 100");
    if (head_is_informational(head) && ++stream->informational_count > MOST_INFORMATIONAL_HEADS)
        stream_fail(stream->stream, STREAM_INVALID, "it has too many informational heads");
    if (stream->stream->fault || !stream->stream->user)
        head_free(head);
    else
        flow_put_head(&stream->stream->incoming, head);
}

static void submit_request(struct http2_stream *stream, const struct head *head)
{
    struct http2_session *session = stream->session;
    struct http2_fields fields = {};
    http2_fields_add(&fields, TEXT(":method"), head_part(head, HEAD_METHOD));
    http2_fields_add(&fields, TEXT(":scheme"), session->transport->tls ? TEXT("https") : TEXT("http"));
    http2_fields_add(&fields, TEXT(":authority"), head_part(head, HEAD_AUTHORITY));
    http2_fields_add(&fields, TEXT(":path"), head_part(head, HEAD_TARGET));
    if (head->accepts_trailers)
        http2_fields_add(&fields, TEXT("te"), TEXT("trailers"));
    http2_fields_add_head(&fields, head);

    nghttp2_data_provider body;
    int32_t id = -1;
    if (nghttp2_session_check_request_allowed(session->library))
        id = nghttp2_submit_request(session->library, nullptr, http2_fields_pairs(&fields), http2_fields_count(&fields),
                                    http2_stream_body(stream, &body), stream);
    buffer_clear(&fields.pairs);
    if (id < 0) {
        http2_stream_detach(stream, STREAM_REFUSED, "the connection is going away");
        return;
    }
    stream->id = id;
    stream->stream->sent = true;
}

static void note_frame(struct http2_session *session, const nghttp2_frame *frame)
{
    struct http2_client *client = client_of(session);
    client->greeted |= frame->hd.type == NGHTTP2_SETTINGS;
    client->may_ping |= frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    client->ping_sent = NEVER;
}

/*
 * A request that got no byte back may mean a dead connection, which would swallow every later one too.
 * gRPC servers punish a second PING with no response in between, so then the connection is retired instead.
 */
static void doubt_connection(struct http2_client *client)
{
    struct instant now = task_now(&client->link.task);
    if (instant_is_set(client->ping_sent))
        return;
    if (client->may_ping) {
        nghttp2_submit_ping(client->session.library, NGHTTP2_FLAG_NONE, nullptr);
        client->ping_sent = now;
        client->may_ping = false;
    } else if (instant_reached(instant_add(client->session.last_heard, PING_DOUBT), now)) {
        client->retired = true;
    }
}

static void note_reset_sent(struct http2_stream *stream)
{
    struct http2_client *client = client_of(stream->session);
    if (++client->resets >= RESETS_BEFORE_RETIRING)
        client->retired = true;
    if (instant_reached(client->session.last_heard, stream->began))
        doubt_connection(client);
    if (client->retired)
        link_set_available(&client->link, false);
}

static const struct http2_role client_role = {
    .take_head = take_response,
    .submit_head = submit_request,
    .note_frame = note_frame,
    .note_reset_sent = note_reset_sent,
};

static bool is_in_doubt(const struct http2_client *client)
{
    return instant_reached(instant_add(client->ping_sent, PING_DOUBT), task_now(&client->link.task));
}

static unsigned stream_limit(const struct http2_client *client)
{
    return size_min(MOST_STREAMS, nghttp2_session_get_remote_settings(client->session.library,
                                                                      NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
}

/* A request that had to wait, for a stream or for the socket, would go out with a stale deadline. */
static bool can_send_at_once(const struct http2_client *client)
{
    return !client->retired && !is_in_doubt(client) && client->session.stream_count < stream_limit(client) &&
           transport_is_flushed(client->link.transport);
}

static struct stream *open_stream(struct link *link)
{
    struct http2_client *client = CONTAINER_OF(link, struct http2_client, link);
    struct http2_stream *stream = http2_stream_new(&client->session);
    client->idle_since = NEVER;
    link_set_available(link, can_send_at_once(client));
    return stream->stream;
}

static bool has_failed(const struct http2_client *client)
{
    const struct transport *transport = client->session.transport;
    return transport->input_state != INPUT_OPEN || http2_session_is_over(&client->session);
}

/* Resets that are still here wait behind data that the server is not reading. Closing is the only way to cancel. */
static struct instant closing_time_with_streams(const struct http2_client *client, struct instant now)
{
    struct instant closes = now;
    LIST_FOR_EACH (node, &client->session.streams) {
        const struct http2_stream *stream = CONTAINER_OF(node, struct http2_stream, node);
        if (!stream->reset)
            closes =
                stream->stream->must_finish ? NEVER : instant_max(closes, instant_add(client->ping_sent, PING_LIMIT));
        if (!instant_is_set(closes))
            break;
    }
    return closes;
}

static struct instant closing_time(struct http2_client *client, struct instant now)
{
    if (client->session.stream_count)
        return closing_time_with_streams(client, now);
    if (client->retired || client->link.set->closing)
        return now;
    client->idle_since = instant_min(client->idle_since, now);
    return instant_min(instant_add(client->idle_since, client->link.set->idle_limit),
                       instant_add(client->ping_sent, PING_DOUBT));
}

static void close_link(struct http2_client *client)
{
    bool is_orderly = client->session.stream_count == 0 && transport_is_flushed(client->link.transport);
    if (is_orderly && !has_failed(client)) {
        nghttp2_session_terminate_session(client->session.library, NGHTTP2_NO_ERROR);
        http2_session_send(&client->session);
    }
    http2_session_clear(&client->session);
    link_leave(&client->link, !is_orderly);
    MEMORY_DELETE(client);
}

static void run(struct task *task)
{
    struct http2_client *client = CONTAINER_OF(task, struct http2_client, link.task);
    http2_session_receive(&client->session);
    http2_session_send(&client->session);
    client->retired |= !nghttp2_session_check_request_allowed(client->session.library);

    struct instant now = task_now(task), closes = closing_time(client, now);
    if (has_failed(client) || instant_reached(closes, now)) {
        close_link(client);
        return;
    }
    link_set_available(&client->link, can_send_at_once(client) && !client->link.transport->peer_closed);
    task_wake_at(task, is_in_doubt(client) ? closes : instant_min(closes, instant_add(client->ping_sent, PING_DOUBT)));
}

enum progress http2_greet(struct http2_client **client, struct transport *transport)
{
    if (!*client) {
        *client = MEMORY_NEW(struct http2_client);
        http2_session_init(&(*client)->session, &client_role, transport, DEFAULT_HEAD_LIMITS, 0);
    }
    struct http2_session *session = &(*client)->session;
    http2_session_receive(session);
    http2_session_send(session);
    if (has_failed(*client))
        return PROGRESS_FAILED;
    return (*client)->greeted && stream_limit(*client) > 0 ? PROGRESS_DONE : PROGRESS_PENDING;
}

void http2_abandon_greeting(struct http2_client *client)
{
    http2_session_clear(&client->session);
    MEMORY_DELETE(client);
}

struct link *link_start_http2(struct link_set *set, struct http2_client *client)
{
    link_join(&client->link, set, client->session.transport, run);
    client->link.open = open_stream;
    client->session.head_limits = set->head_limits;
    client->idle_since = client->ping_sent = NEVER;
    client->may_ping = true;
    set->streams_per_link = stream_limit(client);
    link_set_available(&client->link, true);
    return &client->link;
}
