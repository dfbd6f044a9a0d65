/* TCP connections in memory, which behave as sockets do under a level-triggered poll. */
#pragma once

#include "world.h"

struct wire_end {
    struct transport transport;
    struct world *world;
    struct wire_end *other; /* nullptr once that has closed */
    struct list node, to_poll;
    struct task alarm;

    struct list inbox; /* of segments, arrived or not */
    size_t inbox_size;
    struct instant last_arrival, fin_arrives, reset_arrives, established;

    /* When the bytes last read were first offered to the other end's kernel. Exact only for a scripted end. */
    struct instant read_was_offered;
    struct instant last_sent, backlog_offered;
    size_t backlog;    /* offered, and not taken */
    size_t send_quota; /* what it may still send */

    int connect_error;
    bool is_scripted; /* it belongs to a test's client or server, not to curfew */
    bool resets_on_close, reset_was_reported;
};

static inline struct wire_end *wire_end_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct wire_end, transport);
}

/* Only the address's port matters. */
struct transport *wire_connect(struct network *network, const struct address *address, struct task *owner, int *error);
struct transport *wire_dial(struct world *world, uint16_t port, struct task *owner);
/* Sends this many more bytes, and then nothing until the next call. SIZE_MAX lifts the limit. */
void wire_ration(struct transport *transport, size_t bytes);
/* Resets both ends and loses what is on its way, as a firewall does. */
void wire_sever(struct wire_end *end);
/* One turn's events. */
void wire_poll(struct world *world);
