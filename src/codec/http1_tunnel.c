#include "http1_tunnel.h"

/* How long the last bytes may take to leave once the other side of the tunnel has gone. */
#define PARTING_LIMIT seconds(5)

static void receive(struct transport *transport, struct stream *stream)
{
    struct flow *flow = &stream->incoming;
    if (flow->ended || !flow_has_room(flow))
        return;
    transport_fill(transport);
    if (!buffer_is_empty(&transport->input)) {
        buffer_shrink(&transport->input);
        buffer_move(&flow->data, &transport->input, buffer_length(&transport->input));
        stream->last_moved = task_now(transport->owner);
        stream_wake_user(stream);
    }
    if (transport->input_state != INPUT_OPEN) {
        flow->ended = true;
        stream_wake_user(stream);
    }
}

static void send_on(struct transport *transport, struct stream *stream)
{
    struct flow *flow = &stream->outgoing;
    bool progressed = transport_flush(transport);
    if (transport_is_flushed(transport) && !buffer_is_empty(&flow->data)) {
        buffer_move(&transport->output, &flow->data, buffer_length(&flow->data));
        progressed |= transport_post(transport);
        stream_wake_user(stream);
    }
    if (progressed)
        stream->last_moved = task_now(transport->owner);
    if (flow_is_drained(flow))
        transport_shut_down(transport);
}

static bool part(struct transport *transport, struct stream *stream)
{
    struct instant now = task_now(transport->owner);
    struct instant deadline = instant_add(stream_last_activity(stream), PARTING_LIMIT);
    task_wake_at(transport->owner, deadline);
    if (!stream->outgoing.ended || instant_reached(deadline, now))
        return true;
    return flow_is_drained(&stream->outgoing) && transport_linger(transport);
}

bool http1_run_tunnel(struct transport *transport, struct stream *stream)
{
    send_on(transport, stream);
    if (!stream->user)
        return part(transport, stream);
    receive(transport, stream);
    task_wake_at(transport->owner, NEVER);
    /* A peer that is gone altogether, not just done sending, ends the tunnel once its last bytes are read. */
    return stream->incoming.ended && (transport->broken || transport->output_failed);
}
