#include "curfew/http/stream.h"

#include "curfew/base/memory.h"

struct stream *stream_new(struct task *wire)
{
    struct stream *stream = MEMORY_NEW(struct stream);
    stream->wire = wire;
    stream->last_moved = task_now(wire);
    stream->all_sent = NEVER;
    return stream;
}

void flow_put_head(struct flow *flow, struct head *head)
{
    struct head **last = &flow->heads;
    while (*last)
        last = &(*last)->next;
    head->next = nullptr;
    *last = head;
}

struct head *flow_take_head(struct flow *flow)
{
    struct head *head = flow->heads;
    if (head)
        flow->heads = head->next;
    return head;
}

static void flow_clear(struct flow *flow)
{
    while (flow->heads)
        head_free(flow_take_head(flow));
    buffer_clear(&flow->data);
    head_free(flow->trailers);
    flow->trailers = nullptr;
}

static void wake_wire(const struct stream *stream)
{
    if (stream->wire)
        task_wake(stream->wire);
}

void stream_send_head(struct stream *stream, struct head *head)
{
    flow_put_head(&stream->outgoing, head);
    wake_wire(stream);
}

void stream_send_data(struct stream *stream, struct text data)
{
    buffer_append(&stream->outgoing.data, data);
    wake_wire(stream);
}

void stream_send_buffer(struct stream *stream, struct buffer *data)
{
    buffer_move(&stream->outgoing.data, data, buffer_length(data));
    wake_wire(stream);
}

void stream_send_end(struct stream *stream, struct head *trailers)
{
    stream->outgoing.trailers = trailers;
    stream->outgoing.ended = true;
    wake_wire(stream);
}

void stream_receive(struct stream *stream, struct buffer *data)
{
    if (buffer_is_empty(&stream->incoming.data))
        return;
    buffer_move(data, &stream->incoming.data, buffer_length(&stream->incoming.data));
    if (!stream->incoming.ended)
        wake_wire(stream);
}

void stream_read_ahead(struct stream *stream)
{
    stream->incoming.reads_ahead = true;
    wake_wire(stream);
}

struct head *stream_take_trailers(struct stream *stream)
{
    struct head *trailers = stream->incoming.trailers;
    stream->incoming.trailers = nullptr;
    return trailers;
}

void stream_begin_tunnel(struct stream *stream)
{
    stream->tunnel = true;
    stream->outgoing.ended = false;
    stream->incoming.ended = false;
    wake_wire(stream);
}

struct instant stream_last_activity(const struct stream *stream)
{
    if (!stream->wire || !stream->last_sent)
        return stream->last_moved;
    return instant_max(stream->last_moved, stream->last_sent(stream->wire));
}

static void free_if_unused(struct stream *stream)
{
    if (stream->wire || stream->user)
        return;
    flow_clear(&stream->incoming);
    flow_clear(&stream->outgoing);
    MEMORY_DELETE(stream);
}

void stream_doom(struct stream *stream)
{
    stream->doomed = true;
    wake_wire(stream);
    stream_wake_user(stream);
}

void stream_close(struct stream *stream)
{
    stream->user = nullptr;
    flow_clear(&stream->incoming);
    wake_wire(stream);
    free_if_unused(stream);
}

void stream_fail(struct stream *stream, enum stream_fault fault, const char *detail)
{
    if (stream->fault != STREAM_SOUND)
        return;
    stream->fault = fault;
    stream->fault_detail = detail;
    stream_wake_user(stream);
}

void stream_release(struct stream *stream)
{
    stream->wire = nullptr;
    stream_wake_user(stream);
    free_if_unused(stream);
}
