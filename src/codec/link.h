/* The requesting side of HTTP/1 and HTTP/2. A link is a connection to a server, on which streams are opened. */
#pragma once

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"
#include "curfew/net/transport.h"

struct http2_client;

/* The links to one server. They enter and leave it by themselves, and it must outlive them. */
struct link_set {
    struct list available; /* those that can send a request now, the most recently used first */
    struct list parting;   /* tunnels whose last bytes are still leaving */
    size_t count;
    /*
     * A connection that was made at once and has yet to speak. Its handshake ends with its first bytes, so until then
     * the server cannot count it, and would let in more than its backlog holds. No other is started meanwhile.
     */
    const struct transport *newcomer;
    unsigned streams_per_link; /* as the latest link found */
    struct task *watcher;      /* woken when the set empties, and when anything changes while `wanted` */
    bool wanted;
    bool closing;
    struct duration idle_limit;
    struct head_limits head_limits;
};

struct link {
    struct task task;
    struct list node;
    struct link_set *set;
    struct transport *transport;
    struct stream *(*open)(struct link *link);
    bool seasoned; /* it has been kept, so the server may be about to close it */
};

void link_set_init(struct link_set *set, struct task *watcher);

/* The transport has sent its first bytes, or is not about to. */
void link_set_note_spoken(struct link_set *set, const struct transport *transport);

/* Links close as soon as they carry no stream. */
void link_set_close(struct link_set *set);

/* Both become the established transport's owner. The link starts out available. */
struct link *link_start_http1(struct link_set *set, struct transport *transport);
struct link *link_start_http2(struct link_set *set, struct http2_client *client);

/*
 * Before HTTP/2 is used, the server's SETTINGS must have come: they prove that it speaks HTTP/2 and say how many
 * streams it takes. *client starts as nullptr. Call until it is done, and then start the link or abandon it.
 */
enum progress http2_greet(struct http2_client **client, struct transport *transport);
void http2_abandon_greeting(struct http2_client *client);

/* On an available link. The request head should follow in the same turn. */
struct stream *link_open(struct link *link, struct task *user);

/* What the two kinds of link share. */

void link_join(struct link *link, struct link_set *set, struct transport *transport, void (*run)(struct task *));
void link_set_available(struct link *link, bool available);
void link_leave(struct link *link, bool reset);

/* Tells a stream why its connection's input ended. */
void link_fail_stream(const struct transport *transport, struct stream *stream);
