/* The serving side of HTTP/1 and HTTP/2: accepted connections go in, and streams come out. */
#pragma once

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"
#include "curfew/net/tls_context.h"
#include "curfew/net/transport.h"

struct service_limits {
    struct head_limits head;
    struct duration head_timeout;
    struct duration client_idle;
    unsigned streams;
};

#define DEFAULT_SERVICE_LIMITS ((struct service_limits){DEFAULT_HEAD_LIMITS, seconds(10), seconds(75), 128})

/* One to a thread. Its owner fills in the first group, and may change the limits at any time. */
struct service {
    /*
     * Must set the stream's user, wake it and do no more. A request head is waiting in the stream. If the stream
     * has a fault the head may be incomplete, and the user should answer with an error.
     */
    void (*accept)(struct service *service, struct stream *stream, const struct arrival *arrival);
    /* Optional. Called as each connection ends, to count it or to wake a task. */
    void (*connection_closed)(struct service *service);
    struct service_limits limits;

    struct scheduler *scheduler;
    struct list connections;
    struct instant next_complaint;
    enum service_state {
        SERVICE_OPEN,
        SERVICE_DRAINING,
        SERVICE_STOPPED,
    } state;
};

/* How one accepted connection starts. */
struct entrance {
    struct address peer;
    struct tls_context *tls; /* nullptr in the clear; retained by service_adopt() */
    bool proxy_protocol;     /* a PROXY header comes first */
    bool wait_on_half_close;
    bool surplus; /* see struct peer; it is closed as soon as it has had an answer */
};

void service_init(struct service *service, struct scheduler *scheduler);

/* Becomes the transport's owner. */
void service_adopt(struct service *service, struct transport *transport, const struct entrance *entrance);

/* Lets requests under way finish, and closes each connection as soon as that loses no request. */
void service_drain(struct service *service);

/* Winds down the connections that are open now, as a drain would, and goes on taking new ones. */
void service_renew_connections(struct service *service);

/* Cuts every connection. */
void service_stop(struct service *service);
