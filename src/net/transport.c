#include "curfew/net/transport.h"

#include <errno.h>

#include "curfew/base/memory.h"
#include "tls_internal.h"

/*
 * Large reads make large bodies cheap, but a slow peer would pin several such blocks. So they grow only while each
 * is full and reading is never paused. An eighth of a block is left for the framing or encryption that comes next.
 */
constexpr int FIRST_READ_SIZE = 56 << 10;
constexpr int MOST_READ_DOUBLINGS = 2;
/* A longer message is better sent while it is still in the cache. */
constexpr int LONGEST_POSTED = 8 << 10;

struct posting {
    struct task task;
    struct transport *transport;
};

enum progress transport_establish(struct transport *transport, int *error)
{
    if (!transport->writable)
        return PROGRESS_PENDING;
    *error = -transport->ops->connect_error(transport);
    return *error ? PROGRESS_FAILED : PROGRESS_DONE;
}

static bool read_once(struct transport *transport, struct buffer *into)
{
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

static void drop_read_early(struct transport *transport)
{
    buffer_clear(transport->read_early);
    MEMORY_DELETE(transport->read_early);
    transport->read_early = nullptr;
}

void transport_read_early(struct transport *transport)
{
    if (!transport->is_hungry || !transport->readable || transport->peer_closed)
        return;
    transport->is_hungry = false;
    transport->read_early = memory_take(sizeof *transport->read_early);
    *transport->read_early = (struct buffer){};
    /* The large block goes back at once, so that all of a turn's reads land in the same warm memory. */
    if (read_once(transport, transport->read_early))
        buffer_shrink(transport->read_early);
    else
        drop_read_early(transport);
}

static void take_read_early(struct transport *transport, struct buffer *into)
{
    buffer_move(into, transport->read_early, buffer_length(transport->read_early));
    drop_read_early(transport);
    /* What has come since then may be announced only once. */
    if (transport->readable)
        task_wake(transport->owner);
}

bool transport_receive(struct transport *transport, struct buffer *into)
{
    transport->is_hungry = !transport_can_fill(transport);
    if (transport->is_hungry || transport->input_state != INPUT_OPEN)
        return false;
    if (transport->read_early) {
        take_read_early(transport, into);
        return true;
    }
    bool has_read = read_once(transport, into);
    /* Owners take the scheduler's time as when their input came, and a budget must not start before that. */
    scheduler_read_clock(transport->owner->scheduler);
    return has_read;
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

static struct buffer *wire_output(struct transport *transport)
{
    return transport->tls ? &transport->tls->cipher_out : &transport->output;
}

static void encrypt_output(struct transport *transport)
{
    struct tls *tls = transport->tls;
    if (tls && buffer_is_empty(&tls->cipher_out) && !buffer_is_empty(&transport->output) &&
        !tls_encrypt(tls, &transport->output))
        fail_output(transport, &transport->output);
}

bool transport_flush(struct transport *transport)
{
    bool progressed = transport->has_posted;
    transport->has_posted = false;
    if (transport_is_flushed(transport))
        return progressed;
    if (transport->tls) {
        progressed |= transport_send(transport, &transport->tls->cipher_out);
        encrypt_output(transport);
    }
    return transport_send(transport, wire_output(transport)) || progressed;
}

static void drop_posting(struct transport *transport)
{
    task_retire(&transport->posting->task);
    MEMORY_DELETE(transport->posting);
    transport->posting = nullptr;
}

static void send_posted(struct task *task)
{
    struct transport *transport = CONTAINER_OF(task, struct posting, task)->transport;
    transport->has_posted |= transport_send(transport, wire_output(transport));
    drop_posting(transport);
    task_wake(transport->owner);
}

bool transport_post(struct transport *transport)
{
    size_t length = buffer_length(&transport->output);
    if (length == 0 || length > LONGEST_POSTED || transport->posting)
        return transport_flush(transport);
    encrypt_output(transport);
    transport->posting = memory_take(sizeof *transport->posting);
    transport->posting->transport = transport;
    task_init(&transport->posting->task, transport->owner->scheduler, send_posted);
    task_wake(&transport->posting->task);
    return false;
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
    if (transport->read_early)
        drop_read_early(transport);
    if (transport->posting)
        drop_posting(transport);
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
