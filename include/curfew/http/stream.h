/*
 * One request and its response, between two tasks: the wire, which is a codec, and the user, such as an exchange.
 * The same type serves both sides of the proxy and every version of HTTP.
 *
 * Each direction carries `informational* head data* trailers? end`. A writer adds data only to an empty flow,
 * which is all the back-pressure there is. A user that closes before both directions have ended cancels.
 * The stream is freed when both ends have let go, in either order.
 */
#pragma once

#include "curfew/base/address.h"
#include "curfew/base/task.h"
#include "curfew/http/head.h"

struct flow {
    struct head *heads; /* oldest first */
    struct buffer data;
    struct head *trailers; /* set together with `ended` */
    bool ended;
    bool reads_ahead; /* it takes some data even though it is not empty */
};

/* Why a stream cannot go on. What arrived before the fault is still there to read. */
enum stream_fault {
    STREAM_SOUND,
    STREAM_CLOSED,  /* the peer closed, reset or cancelled */
    STREAM_REFUSED, /* the peer says that it did not process the request */
    STREAM_TLS_FAILED,
    /* After these, a server's wire still takes a response. */
    STREAM_MISDIRECTED,
    STREAM_INVALID,
    STREAM_HEAD_TOO_LARGE,
    STREAM_HEAD_TOO_SLOW,
};

struct stream {
    struct flow incoming;     /* from the wire to the user */
    struct flow outgoing;     /* from the user to the wire */
    struct task *wire, *user; /* nullptr once that end has let go */

    /* When a byte last left for the peer, as far as the kernel knows. Changes nothing. */
    struct instant (*last_sent)(const struct task *wire);
    struct instant last_moved; /* when the wire last read or wrote for this stream */
    struct instant all_sent;   /* when the last outgoing byte left, or NEVER. Setting it wakes nobody. */

    const char *fault_detail; /* a static phrase, or nullptr */
    enum stream_fault fault;
    bool sent : 1;       /* some of the request may have reached the peer */
    bool heard : 1;      /* some of a response has arrived */
    bool reused : 1;     /* the connection had carried an earlier stream */
    bool backlogged : 1; /* the wire holds bytes of the request that the peer is not reading */
    bool tunnel : 1;
    bool must_finish : 1; /* set by the user: no mere suspicion of the connection may cancel it */
    bool doomed : 1;      /* the user is about to close it, and the wire may act as though it had */
};

/* Who is at the other end of an accepted connection. */
struct peer {
    struct in6_addr ip;
    bool local; /* on a unix socket */
    bool secure;
    bool surplus; /* past the limit on connections: let in only to be told so */
};

/* What a server's codec knows about a request besides its head. */
struct arrival {
    const struct peer *peer;
    struct instant first_byte, head_complete;
};

/* The result may point into *storage. */
static inline struct text peer_label(const struct peer *peer, struct ip_string *storage)
{
    return peer->local ? TEXT("unix") : ip_format(peer->ip, storage);
}

struct stream *stream_new(struct task *wire);

void flow_put_head(struct flow *flow, struct head *head);

/* nullptr if none is waiting. The caller owns the head. */
struct head *flow_take_head(struct flow *flow);

static inline bool flow_has_room(const struct flow *flow)
{
    const size_t most_ahead = 64 << 10;
    return buffer_length(&flow->data) <= (flow->reads_ahead ? most_ahead : 0);
}

/* Ended, with nothing left to take but trailers. */
static inline bool flow_is_drained(const struct flow *flow)
{
    return flow->ended && !flow->heads && buffer_is_empty(&flow->data);
}

/* The user's end. */

void stream_send_head(struct stream *stream, struct head *head);
void stream_send_data(struct stream *stream, struct text data);

/* Empties *data. */
void stream_send_buffer(struct stream *stream, struct buffer *data);

/* Takes the trailers, which may be nullptr. */
void stream_send_end(struct stream *stream, struct head *trailers);

/* Moves all the data that has arrived to the end of *data. */
void stream_receive(struct stream *stream, struct buffer *data);

/* Lets a small response arrive whole while nobody takes it. */
void stream_read_ahead(struct stream *stream);

/* nullptr if there are none. The caller owns them. */
struct head *stream_take_trailers(struct stream *stream);

/* After a 101 both directions carry data again, although the request had ended. */
void stream_begin_tunnel(struct stream *stream);

/* Counts bytes that the kernel sent on its own, which is all that moves while a slow peer drains a full socket. */
struct instant stream_last_activity(const struct stream *stream);

/* Says that a close is coming. The wire runs before the user does again. */
void stream_doom(struct stream *stream);

void stream_close(struct stream *stream);

/* The wire's end. */

static inline void stream_wake_user(const struct stream *stream)
{
    if (stream->user)
        task_wake(stream->user);
}

/* The first fault stands. */
void stream_fail(struct stream *stream, enum stream_fault fault, const char *detail);

void stream_release(struct stream *stream);
