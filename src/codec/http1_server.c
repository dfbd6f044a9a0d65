/* Serves HTTP/1.0 and 1.1 on one connection. Pipelined requests wait their turn in the transport's input. */
#include "connection.h"
#include "curfew/base/memory.h"
#include "curfew/net/tls.h"
#include "http1_reader.h"
#include "http1_tunnel.h"
#include "http1_writer.h"

struct http1_server {
    struct connection connection;
    struct http1_reader reader;
    struct instant input_arrived;
    bool has_served;

    /* The current request. */
    struct stream *stream;
    struct instant first_byte;
    enum http1_framing framing;
    bool accepted; /* the stream has been given to the service */
    bool is_http_1_0, is_head_method;
    bool will_close, ends_at_close;
};

enum next {
    NEXT_WAIT,
    NEXT_REQUEST,
    NEXT_LINGER,
    NEXT_CLOSE,
    NEXT_RESET,
};

static struct instant last_sent(const struct task *wire)
{
    return transport_last_sent(CONTAINER_OF(wire, struct connection, task)->transport);
}

static void begin_request(struct http1_server *server)
{
    struct connection *connection = &server->connection;
    server->stream = stream_new(&connection->task);
    server->stream->last_sent = last_sent;
    server->first_byte = server->input_arrived;
    server->framing = FRAMING_UNDECIDED;
    server->accepted = server->ends_at_close = false;
    server->reader = (struct http1_reader){.reads_requests = true};
}

static void hand_to_service(struct http1_server *server)
{
    struct connection *connection = &server->connection;
    struct flow *request = &server->stream->incoming;
    if (!request->heads)
        flow_put_head(request, http1_reader_salvage(&server->reader));
    if (!tls_admits(connection->transport, head_part(request->heads, HEAD_AUTHORITY)))
        stream_fail(server->stream, STREAM_MISDIRECTED, TLS_NOT_ADMITTED);
    server->is_http_1_0 = request->heads->version == HTTP_1_0;
    server->is_head_method = head_is_method(request->heads, TEXT("HEAD"));
    server->accepted = server->has_served = true;
    struct arrival arrival = {&connection->peer, server->first_byte, server->input_arrived};
    connection->service->accept(connection->service, server->stream, &arrival);
}

/* Clients may send an empty line after a body. It must not start the next request's clock. */
static void skip_empty_lines(struct buffer *input)
{
    struct text text = buffer_text(input);
    size_t count = 0;
    while (count < text.length && (text.data[count] == '\r' || text.data[count] == '\n'))
        count++;
    if (count)
        buffer_consume(input, count);
}

static void parse_input(struct http1_server *server)
{
    struct connection *connection = &server->connection;
    struct stream *stream = server->stream;
    http1_read(&server->reader, &connection->transport->input, stream, connection->service->limits.head);
    stream->last_moved = task_now(&connection->task);
    if (server->accepted)
        stream_wake_user(stream);
    else if (server->reader.has_head || stream->fault)
        hand_to_service(server);
}

/* Once nobody wants the request, it is still read and dropped: the client may not listen until it has sent all. */
static bool request_is_unwanted(const struct http1_server *server)
{
    const struct stream *stream = server->stream;
    return stream && server->accepted && !stream->incoming.ended && (stream->fault || !stream->user);
}

static void use_input(struct http1_server *server)
{
    struct buffer *input = &server->connection.transport->input;
    if (!server->stream)
        skip_empty_lines(input);
    if (buffer_is_empty(input))
        return;
    if (!server->stream)
        begin_request(server);
    if (!server->stream->incoming.ended)
        parse_input(server);
    buffer_shrink(input);
}

static bool has_room(const struct http1_server *server)
{
    return !server->stream || (flow_has_room(&server->stream->incoming) && !server->stream->fault);
}

static void receive(struct http1_server *server)
{
    struct transport *transport = server->connection.transport;
    if (request_is_unwanted(server)) {
        transport_fill(transport);
        buffer_clear(&transport->input);
        return;
    }
    if (has_room(server))
        use_input(server);
    if (has_room(server) && buffer_is_empty(&transport->input) && transport_fill(transport)) {
        server->input_arrived = task_now(&server->connection.task);
        use_input(server);
    }
}

static bool client_has_left(const struct http1_server *server)
{
    const struct transport *transport = server->connection.transport;
    const struct stream *stream = server->stream;
    if (transport->broken || transport->output_failed)
        return true;
    if (!transport->peer_closed || (stream && (stream->fault || stream->outgoing.ended)))
        return false;
    if (stream && !server->connection.wait_on_half_close)
        return true;
    bool wants_input = !stream || !stream->incoming.ended;
    return wants_input && transport->input_state != INPUT_OPEN && buffer_is_empty(&transport->input);
}

static enum http1_framing choose_framing(const struct http1_server *server, const struct head *head)
{
    if (server->is_head_method || !status_has_body(head->status))
        return FRAMING_NO_BODY;
    if (server->is_http_1_0)
        return head->content_length == LENGTH_UNKNOWN ? FRAMING_UNTIL_CLOSE : FRAMING_LENGTH;
    /* HTTP/2 can send a length and trailers, but here only chunks can carry trailers. */
    bool has_trailers = server->stream->outgoing.trailers || (head->version == HTTP_2 && head_has(head, FIELD_TRAILER));
    return head->content_length == LENGTH_UNKNOWN || has_trailers ? FRAMING_CHUNKED : FRAMING_LENGTH;
}

static void write_final_head(struct http1_server *server, const struct head *head)
{
    struct connection *connection = &server->connection;
    const struct stream *stream = server->stream;
    server->framing = choose_framing(server, head);
    server->ends_at_close = server->framing == FRAMING_UNTIL_CLOSE;
    server->will_close = !server->reader.keep_alive || !stream->incoming.ended || stream->fault ||
                         server->ends_at_close || connection_is_leaving(connection);
    if (server->ends_at_close)
        transport_reset_on_close(connection->transport, true);
    struct text option = server->will_close ? TEXT("close") : server->is_http_1_0 ? TEXT("keep-alive") : TEXT("");
    http1_write_response_head(&connection->transport->output, head, server->framing, option,
                              buffer_length(&stream->outgoing.data));
}

static void write_heads(struct http1_server *server)
{
    for (struct head *head; (head = flow_take_head(&server->stream->outgoing)); head_free(head)) {
        if (!head_is_informational(head))
            write_final_head(server, head);
        else if (!server->is_http_1_0)
            http1_write_response_head(&server->connection.transport->output, head, FRAMING_NO_BODY, TEXT(""), 0);
    }
}

static void send_response(struct http1_server *server)
{
    struct connection *connection = &server->connection;
    struct transport *transport = connection->transport;
    bool progressed = transport_flush(transport);
    if (transport_is_flushed(transport)) {
        connection->last_active = task_now(&connection->task);
        write_heads(server);
        server->framing = http1_write_body(&transport->output, server->stream, server->framing);
        transport->closes_after_output = server->framing == FRAMING_FINISHED && server->will_close;
        progressed |= transport_post(transport);
    }
    if (progressed)
        server->stream->last_moved = connection->last_active = task_now(&connection->task);
}

static enum next finish_response(struct http1_server *server)
{
    struct transport *transport = server->connection.transport;
    bool expects_no_more = !server->reader.keep_alive || server->connection.peer.surplus;
    bool client_said_all = server->stream->incoming.ended && expects_no_more && !transport_can_fill(transport) &&
                           buffer_is_empty(&transport->input);
    stream_release(server->stream);
    server->stream = nullptr;
    if (server->ends_at_close)
        transport_reset_on_close(transport, false);
    if (!server->will_close)
        return NEXT_REQUEST;
    return client_said_all && !server->ends_at_close ? NEXT_CLOSE : NEXT_LINGER;
}

static enum next wait_until(struct http1_server *server, struct instant deadline, enum next afterwards)
{
    if (instant_reached(deadline, task_now(&server->connection.task)))
        return afterwards;
    task_wake_by(&server->connection.task, deadline);
    return NEXT_WAIT;
}

static enum next await_request(struct http1_server *server)
{
    const struct service_limits *limits = &server->connection.service->limits;
    struct duration patience = server->has_served ? limits->client_idle : limits->head_timeout;
    return wait_until(server, connection_idle_deadline(&server->connection, patience), NEXT_CLOSE);
}

static enum next await_head(struct http1_server *server)
{
    /* A pipelined request may have waited for its turn, which is not the client's doing. */
    struct instant start = instant_max(server->first_byte, server->connection.last_active);
    struct duration limit = server->connection.service->limits.head_timeout;
    struct instant deadline =
        instant_add(start, server->connection.peer.surplus ? duration_min(limit, IDLE_WHILE_LEAVING) : limit);
    if (wait_until(server, deadline, NEXT_CLOSE) == NEXT_CLOSE) {
        stream_fail(server->stream, STREAM_HEAD_TOO_SLOW, "its head took longer than limits.head_timeout");
        hand_to_service(server);
    }
    return NEXT_WAIT;
}

static enum next respond(struct http1_server *server)
{
    struct transport *transport = server->connection.transport;
    send_response(server);
    if (transport_is_posted(transport))
        return NEXT_WAIT;
    if (transport->output_failed)
        return NEXT_CLOSE;
    bool is_flushed = transport_is_flushed(transport);
    if (!server->stream->user && !server->stream->outgoing.ended)
        return is_flushed && !server->ends_at_close ? NEXT_LINGER : NEXT_RESET;
    if (!is_flushed)
        return wait_until(server, connection_stall_deadline(&server->connection), NEXT_RESET);
    if (server->framing == FRAMING_FINISHED)
        return finish_response(server);
    return NEXT_WAIT;
}

static enum next serve(struct http1_server *server)
{
    struct connection *connection = &server->connection;
    if (connection->service->state == SERVICE_STOPPED)
        return server->stream ? NEXT_RESET : NEXT_CLOSE;
    if (connection->lingering)
        return NEXT_LINGER;
    if (server->stream && server->stream->tunnel) {
        write_heads(server);
        return http1_run_tunnel(connection->transport, server->stream) ? NEXT_CLOSE : NEXT_WAIT;
    }
    if (!server->stream || !client_has_left(server))
        receive(server);
    if (client_has_left(server))
        return server->ends_at_close ? NEXT_RESET : NEXT_CLOSE;
    if (!server->stream)
        return await_request(server);
    return server->accepted ? respond(server) : await_head(server);
}

static void drop_stream(struct http1_server *server)
{
    http1_reader_clear(&server->reader);
    if (!server->stream)
        return;
    stream_fail(server->stream, STREAM_CLOSED, nullptr);
    stream_release(server->stream);
    server->stream = nullptr;
}

static void run(struct task *task)
{
    struct http1_server *server = CONTAINER_OF(task, struct http1_server, connection.task);
    enum next next;
    do
        next = serve(server);
    while (next == NEXT_REQUEST);
    if (next == NEXT_WAIT)
        return;
    drop_stream(server);
    if (next == NEXT_LINGER && !connection_linger(&server->connection))
        return;
    connection_end(&server->connection, next == NEXT_RESET);
    MEMORY_DELETE(server);
}

void http1_serve(struct connection *from)
{
    struct http1_server *server = MEMORY_NEW(struct http1_server);
    connection_hand_over(&server->connection, from, run);
    server->input_arrived = server->connection.last_active;
}
