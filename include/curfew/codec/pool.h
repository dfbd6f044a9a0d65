/* One thread's connections to one server, whichever protocol that speaks. Leases go in, and streams come out. */
#pragma once

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"
#include "curfew/net/tls_context.h"
#include "curfew/net/transport.h"

struct pool;

struct destination {
    struct address address;
    bool http2;              /* offered under TLS, and assumed in the clear */
    struct tls_context *tls; /* nullptr in the clear */
    const char *tls_name;
};

struct pool_limits {
    struct duration connect_timeout;
    struct duration idle;
    struct head_limits head;
};

enum lease_state {
    LEASE_UNUSED,
    LEASE_WAITING,
    LEASE_GRANTED,
    LEASE_UNREACHABLE,
    LEASE_TLS_FAILED,
    LEASE_NOT_HTTP2,
    LEASE_NO_RESOURCES, /* on this machine */
};

/* A claim on a stream. It has no time limit of its own. All zeroes is unused. */
struct lease {
    struct list node;
    struct pool *pool;
    struct task *task;
    union {
        struct stream *stream; /* when granted: the holder's to close, and to send a head on in this turn */
        const char *detail;    /* when failed: a static phrase */
    };
    enum lease_state state;
    bool wants_new_connection;
};

/* Copies the destination, its name included. */
struct pool *pool_new(struct scheduler *scheduler, struct network *network, const struct destination *destination,
                      const struct pool_limits *limits);
void pool_set_limits(struct pool *pool, const struct pool_limits *limits);

/* Takes no more leases, and frees itself once those it has are served and their streams closed. */
void pool_close(struct pool *pool);

/* Grants at once if a connection is ready. Otherwise the task is woken when the lease stops waiting. */
void lease_request(struct lease *lease, struct pool *pool, struct task *task, bool wants_new_connection);

/* Stops waiting, or closes the stream. */
void lease_end(struct lease *lease);
