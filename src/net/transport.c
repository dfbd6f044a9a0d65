#include "curfew/net/transport.h"

#include <errno.h>

#include "tls_internal.h"

/*
 * Large reads make large bodies cheap, but a slow peer would pin several such blocks. So they grow only while each
 * is full and reading is never paused. An eighth of a block is left for the framing or encryption that comes next.
 */
enum {
    FIRST_READ_SIZE = 56 << 10,
    MOST_READ_DOUBLINGS = 2,
};

enum progress transport_establish(struct transport *transport, int *error)
{
    if (!transport->writable)
        return PROGRESS_PENDING;
    *error = -transport->ops->connect_error(transport);
    return *error ? PROGRESS_FAILED : PROGRESS_DONE;
}

bool transport_receive(struct transport *transport, struct buffer *into)
{
    if (!transport->readable || transport->input_state != INPUT_OPEN)
        return false;
    transport->readable = false;
    size_t size = (size_t)FIRST_READ_SIZE << transport->read_doublings;
    ssize_t count = transport->ops->receive(transport, buffer_reserve(into, size), size);
    if (count == (ssize_t)size && transport->read_doublings < MOST_READ_DOUBLINGS)
        transport->read_doublings++;
    else if (count < FIRST_READ_SIZE / 4)
        transport->read_doublings = 0;
    if (count > 0) {
        buffer_commit(into, (size_t)count);
        return true;
    }
    buffer_shrink(into);
    if (count != -EAGAIN) {
        bool was_reset = count < 0 || transport->reset_reported;
        transport->input_state = was_reset ? INPUT_RESET : transport->tls ? INPUT_TRUNCATED : INPUT_ENDED;
        transport->peer_closed = true;
        transport->broken |= was_reset;
    }
    return false;
}

bool transport_fill(struct transport *transport)
{
    if (!transport->tls)
        return transport_receive(transport, &transport->input);

    size_t before = buffer_length(&transport->input);
    transport_receive(transport, &transport->tls->cipher_in);
    enum input_state state = tls_decrypt(transport->tls, &transport->input);
    if (state != INPUT_OPEN) {
        transport->input_state = state;
        transport->peer_closed = true;
    }
    return buffer_length(&transport->input) > before;
}

static void fail_output(struct transport *transport, struct buffer *pending)
{
    transport->output_failed = true;
    buffer_clear(pending);
}

bool transport_send(struct transport *transport, struct buffer *from)
{
    if (transport->output_failed)
        buffer_clear(from);
    if (buffer_is_empty(from) || !transport->writable)
        return false;
    ssize_t count = transport->ops->send(transport, buffer_text(from));
    if (count > 0) {
        buffer_consume(from, (size_t)count);
    } else if (count != -EAGAIN) {
        /* The kernel reports a reset once. A later read would see a clean end, and a cut body would look whole. */
        transport->reset_reported = count != -EPIPE;
        fail_output(transport, from);
    }
    return count > 0;
}

bool transport_flush(struct transport *transport)
{
    struct tls *tls = transport->tls;
    if (!tls)
        return transport_send(transport, &transport->output);

    bool progressed = transport_send(transport, &tls->cipher_out);
    if (!buffer_is_empty(&tls->cipher_out) || buffer_is_empty(&transport->output))
        return progressed;
    if (!tls_encrypt(tls, &transport->output))
        fail_output(transport, &transport->output);
    return transport_send(transport, &tls->cipher_out) || progressed;
}

bool transport_is_flushed(const struct transport *transport)
{
    return buffer_is_empty(&transport->output) && (!transport->tls || buffer_is_empty(&transport->tls->cipher_out));
}

static bool flush_with_goodbye(struct transport *transport)
{
    transport_flush(transport);
    if (transport->tls && transport_is_flushed(transport) && !transport->broken) {
        tls_say_goodbye(transport->tls);
        transport_flush(transport);
    }
    return transport_is_flushed(transport);
}

bool transport_shut_down(struct transport *transport)
{
    if (!transport->is_shut_down && flush_with_goodbye(transport)) {
        transport->ops->shut_down(transport);
        transport->is_shut_down = true;
    }
    return transport->is_shut_down;
}

bool transport_linger(struct transport *transport)
{
    transport_fill(transport);
    buffer_clear(&transport->input);
    return transport_shut_down(transport) && transport->input_state != INPUT_OPEN;
}

struct instant transport_last_sent(const struct transport *transport)
{
    return transport->ops->last_sent(transport);
}

void transport_reset_on_close(struct transport *transport, bool reset)
{
    transport->ops->reset_on_close(transport, reset);
}

static void release(struct transport *transport)
{
    if (transport->tls)
        tls_free(transport->tls);
    buffer_clear(&transport->input);
    buffer_clear(&transport->output);
    transport->ops->close(transport);
}

void transport_close(struct transport *transport)
{
    if (!transport->peer_closed && transport_is_flushed(transport))
        flush_with_goodbye(transport);
    release(transport);
}

void transport_reset(struct transport *transport)
{
    transport_reset_on_close(transport, true);
    release(transport);
}
