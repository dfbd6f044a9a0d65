/* What every accepted connection has, whichever protocol it turns out to speak. */
#pragma once

#include "curfew/codec/service.h"

/* A busy client's next request may be on its way, and closing under it would lose that request. */
#define IDLE_WHILE_LEAVING milliseconds(500)

struct connection {
    struct task task;
    struct list node;
    struct service *service;
    struct transport *transport;
    struct peer peer;
    bool wait_on_half_close;
    bool lingering, outdated;
    struct instant last_active;
};

/* Continues `from` as `to`, which is woken. `from` is left ready to be freed. */
void connection_hand_over(struct connection *to, struct connection *from, void (*run)(struct task *));

static inline bool connection_is_leaving(const struct connection *connection)
{
    return connection->service->state != SERVICE_OPEN || connection->peer.surplus || connection->outdated;
}

/* When a connection with nothing to do since last_active should close. */
struct instant connection_idle_deadline(const struct connection *connection, struct duration limit);

/* When a connection whose output is stuck should be given up. */
struct instant connection_stall_deadline(struct connection *connection);

/* Closes gently. Call on every wake-up, and end the connection when it returns true. */
bool connection_linger(struct connection *connection);

void connection_end(struct connection *connection, bool reset);

void http1_serve(struct connection *from);
void http2_serve(struct connection *from);
