/* A connection's first moments: the PROXY header, the TLS handshake, and finding out which HTTP it speaks. */
#include "connection.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/codec/proxy_protocol.h"
#include "curfew/net/tls.h"

#define HTTP2_PREFACE_START TEXT("PRI * HTTP/2.0\r\n")

struct doorway {
    struct connection connection;
    struct entrance entrance;
    bool speaks_http2;
};

static void complain(const struct doorway *doorway, const char *what, const char *detail)
{
    const struct connection *connection = &doorway->connection;
    if (diagnostic_is_due(&connection->service->next_complaint, task_now(&connection->task)))
        diagnose("closed a connection from %s: %s: %s", address_format(&doorway->entrance.peer).string, what, detail);
}

static enum progress read_proxy_header(struct doorway *doorway)
{
    struct transport *transport = doorway->connection.transport;
    size_t size;
    transport_fill(transport);
    enum progress progress = proxy_protocol_parse(buffer_text(&transport->input), &size, &doorway->entrance.peer);
    if (progress == PROGRESS_FAILED)
        complain(doorway, "proxy_protocol is on", "it did not start with a valid PROXY header");
    if (progress == PROGRESS_DONE) {
        buffer_consume(&transport->input, size);
        doorway->entrance.proxy_protocol = false;
    }
    return progress;
}

static enum progress shake_hands(struct doorway *doorway)
{
    struct transport *transport = doorway->connection.transport;
    if (!transport->tls) {
        /* A connection that never speaks, such as a health check, costs no TLS state. */
        if (!transport_fill(transport) && buffer_is_empty(&transport->input))
            return PROGRESS_PENDING;
        tls_accept(transport, doorway->entrance.tls);
    }
    enum progress progress = tls_handshake(transport);
    if (progress == PROGRESS_FAILED && transport->input_state == INPUT_OPEN)
        complain(doorway, "TLS failed", tls_failure(transport));
    doorway->speaks_http2 = progress == PROGRESS_DONE && tls_chose_http2(transport);
    return progress;
}

static enum progress sniff(struct doorway *doorway)
{
    struct transport *transport = doorway->connection.transport;
    transport_fill(transport);
    struct text input = buffer_text(&transport->input);
    doorway->speaks_http2 = text_starts_with(input, HTTP2_PREFACE_START);
    return doorway->speaks_http2 || !text_starts_with(HTTP2_PREFACE_START, input) ? PROGRESS_DONE : PROGRESS_PENDING;
}

static enum progress advance(struct doorway *doorway)
{
    enum progress progress = doorway->entrance.proxy_protocol ? read_proxy_header(doorway) : PROGRESS_DONE;
    if (progress != PROGRESS_DONE)
        return progress;
    return doorway->entrance.tls ? shake_hands(doorway) : sniff(doorway);
}

static void let_in(struct doorway *doorway)
{
    struct connection *connection = &doorway->connection;
    connection->peer.ip = address_ip(&doorway->entrance.peer);
    connection->peer.secure = doorway->entrance.tls != nullptr;
    connection->peer.local = doorway->entrance.peer.any.sa_family == AF_UNIX;
    connection->last_active = scheduler_read_clock(connection->service->scheduler);
    if (doorway->speaks_http2)
        http2_serve(connection);
    else
        http1_serve(connection);
}

static void run(struct task *task)
{
    struct doorway *doorway = CONTAINER_OF(task, struct doorway, connection.task);
    struct connection *connection = &doorway->connection;
    struct instant deadline = connection_idle_deadline(connection, connection->service->limits.head_timeout);
    enum progress progress = connection->service->state == SERVICE_STOPPED ? PROGRESS_FAILED : advance(doorway);
    if (progress == PROGRESS_PENDING && connection->transport->input_state == INPUT_OPEN &&
        !instant_reached(deadline, task_now(task))) {
        buffer_shrink(&connection->transport->input);
        task_wake_at(task, deadline);
        return;
    }
    if (progress == PROGRESS_DONE)
        let_in(doorway);
    else
        connection_end(connection, false);
    tls_context_release(doorway->entrance.tls);
    MEMORY_DELETE(doorway);
}

void service_adopt(struct service *service, struct transport *transport, const struct entrance *entrance)
{
    struct doorway *doorway = MEMORY_NEW(struct doorway);
    struct connection *connection = &doorway->connection;
    doorway->entrance = *entrance;
    tls_context_retain(entrance->tls);
    connection->service = service;
    connection->transport = transport;
    connection->peer.surplus = entrance->surplus;
    connection->wait_on_half_close = entrance->wait_on_half_close;
    connection->last_active = scheduler_read_clock(service->scheduler);
    list_push_back(&service->connections, &connection->node);
    task_init(&connection->task, service->scheduler, run);
    transport->owner = &connection->task;
    task_wake(&connection->task);
}
