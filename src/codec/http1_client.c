/* A link that speaks HTTP/1.1: one stream at a time, and closing the connection is how it cancels. */
#include "curfew/base/memory.h"
#include "http1_reader.h"
#include "http1_tunnel.h"
#include "http1_writer.h"
#include "link.h"

/* Past this, part of a request may still sit in the kernel, where a FIN would have to wait behind it. */
constexpr int LONGEST_SURELY_SENT = 32 << 10;

struct http1_client {
    struct link link;
    struct http1_reader reader;
    struct instant idle_since;

    /* The current request. */
    struct stream *stream;
    size_t bytes_written;
    enum http1_framing framing;
    bool has_sent, offers_websocket, upgraded;
};

enum next {
    NEXT_WAIT,
    NEXT_IDLE,
    NEXT_CLOSE,
};

static struct instant last_sent(const struct task *wire)
{
    return transport_last_sent(CONTAINER_OF(wire, struct link, task)->transport);
}

static struct stream *open_stream(struct link *link)
{
    struct http1_client *client = CONTAINER_OF(link, struct http1_client, link);
    link_set_available(link, false);
    client->stream = stream_new(&link->task);
    client->stream->last_sent = last_sent;
    client->framing = FRAMING_UNDECIDED;
    client->bytes_written = 0;
    client->has_sent = false;
    client->reader = (struct http1_reader){};
    return client->stream;
}

static enum http1_framing choose_framing(const struct head *head, const struct flow *flow)
{
    if (flow->trailers || (head->version == HTTP_2 && head_has(head, FIELD_TRAILER)))
        return FRAMING_CHUNKED;
    if (head->content_length != LENGTH_UNKNOWN)
        return FRAMING_LENGTH;
    return flow_is_drained(flow) ? FRAMING_NO_BODY : FRAMING_CHUNKED;
}

static void write_head(struct http1_client *client)
{
    struct head *head = flow_take_head(&client->stream->outgoing);
    if (!head)
        return;
    client->framing = choose_framing(head, &client->stream->outgoing);
    client->offers_websocket = head->websocket;
    client->reader.answers_head_method = head_is_method(head, TEXT("HEAD"));
    http1_write_request_head(&client->link.transport->output, head, client->framing,
                             buffer_length(&client->stream->outgoing.data));
    head_free(head);
}

static void send_request(struct http1_client *client)
{
    struct transport *transport = client->link.transport;
    struct stream *stream = client->stream;
    bool progressed = transport_flush(transport);
    if (transport_is_flushed(transport) && client->framing != FRAMING_FINISHED) {
        write_head(client);
        client->framing = http1_write_body(&transport->output, stream, client->framing);
        client->bytes_written += buffer_length(&transport->output);
        progressed |= transport_post(transport);
    }
    client->has_sent |= progressed;
    stream->sent = client->has_sent || !transport_is_flushed(transport);
    if (progressed)
        stream->last_moved = task_now(&client->link.task);
    stream->backlogged = !transport_is_flushed(transport);
    if (client->framing == FRAMING_FINISHED && !stream->backlogged)
        stream->all_sent = instant_min(stream->all_sent, task_now(&client->link.task));
}

static const struct head *newest_head(const struct flow *flow)
{
    const struct head *head = flow->heads;
    while (head && head->next)
        head = head->next;
    return head;
}

static enum next switch_protocols(struct http1_client *client, const struct head *head)
{
    if (client->offers_websocket && head->websocket) {
        client->upgraded = true;
        return NEXT_WAIT;
    }
    struct flow *response = &client->stream->incoming;
    while (response->heads)
        head_free(flow_take_head(response));
    response->ended = false;
    stream_fail(client->stream, STREAM_INVALID, "it switches to a protocol that was not offered");
    return NEXT_CLOSE;
}

static enum next finish_response(struct http1_client *client)
{
    const struct transport *transport = client->link.transport;
    const struct head *head = newest_head(&client->stream->incoming);
    if (head && head->status == 101)
        return switch_protocols(client, head);
    bool is_clean = client->reader.keep_alive && client->framing == FRAMING_FINISHED &&
                    transport_is_flushed(transport) && !transport->output_failed && !transport->peer_closed &&
                    buffer_is_empty(&transport->input);
    return is_clean ? NEXT_IDLE : NEXT_CLOSE;
}

static enum next meet_end_of_input(struct http1_client *client)
{
    const struct transport *transport = client->link.transport;
    if (client->reader.has_head && client->reader.ends_at_close && transport->input_state == INPUT_ENDED)
        client->stream->incoming.ended = true;
    else
        link_fail_stream(transport, client->stream);
    return NEXT_CLOSE;
}

static enum next receive_response(struct http1_client *client)
{
    struct transport *transport = client->link.transport;
    struct stream *stream = client->stream;
    if (!flow_has_room(&stream->incoming))
        return NEXT_WAIT;
    if (transport_fill(transport)) {
        stream->heard = true;
        stream->last_moved = task_now(&client->link.task);
        stream_wake_user(stream);
        enum http1_result result =
            http1_read(&client->reader, &transport->input, stream, client->link.set->head_limits);
        if (result != HTTP1_WANTS_MORE)
            return result == HTTP1_COMPLETE ? finish_response(client) : NEXT_CLOSE;
    }
    return transport->input_state == INPUT_OPEN ? NEXT_WAIT : meet_end_of_input(client);
}

static enum next carry_tunnel(struct link *link, struct stream *stream)
{
    if (http1_run_tunnel(link->transport, stream) || (!stream->user && link->set->closing))
        return NEXT_CLOSE;
    if (!stream->user && !list_is_linked(&link->node))
        list_push_back(&link->set->parting, &link->node);
    return NEXT_WAIT;
}

static enum next carry(struct http1_client *client)
{
    struct stream *stream = client->stream;
    if (stream->tunnel)
        return carry_tunnel(&client->link, stream);
    if (!stream->user || stream->doomed)
        return client->framing == FRAMING_UNDECIDED ? NEXT_IDLE : NEXT_CLOSE;
    if (client->upgraded)
        return NEXT_WAIT;
    /* A server that has closed already would never see the request, and this way it stays safe to repeat. */
    if (client->framing == FRAMING_UNDECIDED && client->link.transport->peer_closed)
        return meet_end_of_input(client);
    send_request(client);
    return transport_is_posted(client->link.transport) ? NEXT_WAIT : receive_response(client);
}

static enum next stay_idle(struct http1_client *client)
{
    struct link *link = &client->link;
    struct instant deadline = instant_add(client->idle_since, link->set->idle_limit);
    bool spoke_unasked = transport_fill(link->transport);
    if (spoke_unasked || link->transport->peer_closed || link->set->closing ||
        instant_reached(deadline, task_now(&link->task)))
        return NEXT_CLOSE;
    link_set_available(link, true);
    task_wake_by(&link->task, deadline);
    return NEXT_WAIT;
}

static void release_stream(struct http1_client *client)
{
    stream_release(client->stream);
    client->stream = nullptr;
    client->idle_since = task_now(&client->link.task);
}

static void close_link(struct http1_client *client)
{
    struct stream *stream = client->stream;
    bool cancels = stream && !stream->incoming.ended;
    bool reset = cancels && client->bytes_written > LONGEST_SURELY_SENT;
    /* This tells the server sooner than closing does. */
    if (cancels && !reset && stream->doomed && transport_is_flushed(client->link.transport))
        transport_shut_down(client->link.transport);
    if (stream && stream->tunnel)
        stream_fail(stream, STREAM_CLOSED, nullptr);
    if (stream)
        release_stream(client);
    http1_reader_clear(&client->reader);
    link_leave(&client->link, reset);
    MEMORY_DELETE(client);
}

static bool is_about_to_speak(const struct http1_client *client)
{
    return client->stream && (client->framing == FRAMING_UNDECIDED || transport_is_posted(client->link.transport));
}

static void run(struct task *task)
{
    struct http1_client *client = CONTAINER_OF(task, struct http1_client, link.task);
    enum next next = client->stream ? carry(client) : stay_idle(client);
    if (next == NEXT_IDLE) {
        release_stream(client);
        next = stay_idle(client);
    }
    if (next == NEXT_CLOSE || !is_about_to_speak(client))
        link_set_note_spoken(client->link.set, client->link.transport);
    if (next == NEXT_CLOSE)
        close_link(client);
}

struct link *link_start_http1(struct link_set *set, struct transport *transport)
{
    struct http1_client *client = MEMORY_NEW(struct http1_client);
    link_join(&client->link, set, transport, run);
    client->link.open = open_stream;
    client->idle_since = task_now(&client->link.task);
    set->streams_per_link = 1;
    link_set_available(&client->link, true);
    return &client->link;
}
