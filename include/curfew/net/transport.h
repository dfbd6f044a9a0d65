/*
 * A byte stream with a buffer each way, in the clear or under TLS. The owner pulls: it is woken when something
 * may have changed, and fills or flushes as far as it wants. Not filling is back-pressure.
 */
#pragma once

#include <sys/types.h>

#include "curfew/base/address.h"
#include "curfew/base/buffer.h"
#include "curfew/base/task.h"

struct transport;

/* What lies underneath: a socket, or a test's imitation of one. Errors are negative errno values. */
struct transport_ops {
    int (*connect_error)(struct transport *transport);
    ssize_t (*receive)(struct transport *transport, char *bytes, size_t size);
    ssize_t (*send)(struct transport *transport, struct text bytes);
    struct instant (*last_sent)(const struct transport *transport);
    void (*shut_down)(struct transport *transport);
    void (*reset_on_close)(struct transport *transport, bool reset);
    void (*close)(struct transport *transport);
};

enum input_state {
    INPUT_OPEN,
    INPUT_ENDED,
    INPUT_TRUNCATED, /* a FIN under TLS with no close_notify, which anyone on the path could forge */
    INPUT_RESET,
    INPUT_TLS_FAILED,
};

struct transport {
    const struct transport_ops *ops;
    struct task *owner;
    struct buffer input, output;
    struct tls *tls;
    struct buffer *read_early;    /* what was read during the poll, until the owner fills. Usually nullptr. */
    struct posting *posting;      /* a send that waits for its turn. Usually nullptr. */
    enum input_state input_state; /* says what follows the bytes in `input` */

    /* Set from underneath, with a wake-up. */
    bool readable : 1, writable : 1;
    bool peer_closed : 1; /* a FIN or a reset has come, perhaps behind unread bytes */
    bool broken : 1;      /* it was a reset */

    bool closes_after_output : 1; /* the owner's promise, which lets the FIN share a packet with the last bytes */
    bool output_failed : 1;       /* from here on output is discarded, but input may still hold the peer's last words */
    bool reset_reported : 1;
    bool is_shut_down : 1;
    bool is_hungry : 1;     /* the last fill found nothing */
    bool has_posted : 1;    /* bytes have gone out that no flush has reported yet */
    uint8_t read_doublings; /* set back to 0 from underneath when reading pauses */
};

/* Makes outgoing connections. */
struct network {
    /* nullptr with an errno in *error, or a transport for transport_establish(). It may be writable already. */
    struct transport *(*connect)(struct network *network, const struct address *address, struct task *owner,
                                 int *error);
};

enum progress {
    PROGRESS_PENDING,
    PROGRESS_DONE,
    PROGRESS_FAILED,
};

/* Waits for an outgoing connection. On failure *error is an errno. */
enum progress transport_establish(struct transport *transport, int *error);

/* Reads once at most in each turn of the loop, so that no connection starves the rest. True if input grew. */
bool transport_fill(struct transport *transport);

static inline bool transport_can_fill(const struct transport *transport)
{
    return transport->readable || transport->read_early;
}

/* From underneath, when it has become readable. Reads now if the owner is waiting to, so that reads run together. */
void transport_read_early(struct transport *transport);

/* True if any byte has gone out since the last call. */
bool transport_flush(struct transport *transport);

/*
 * A flush that lets a short message wait behind the tasks that are awake, so that writes run together. While it is
 * posted the owner has nothing to do: it will be woken in this same turn, and its next flush reports the progress.
 */
bool transport_post(struct transport *transport);

static inline bool transport_is_posted(const struct transport *transport)
{
    return transport->posting;
}

bool transport_is_flushed(const struct transport *transport);

/* Flushes, and then says that no more will come. Call until true. */
bool transport_shut_down(struct transport *transport);

/*
 * Shuts down and discards input until the peer closes too. Closing with input unread would send a reset, which
 * can destroy a reply that the peer has yet to read. Call until true, or until patience runs out.
 */
bool transport_linger(struct transport *transport);

/* When the kernel last sent data, which it goes on doing for a slow reader long after we wrote it. */
struct instant transport_last_sent(const struct transport *transport);

/* While this is set, any close is a reset, even the one that the kernel makes when the process dies. */
void transport_reset_on_close(struct transport *transport, bool reset);

/* These free the transport. */
void transport_close(struct transport *transport);
void transport_reset(struct transport *transport);
