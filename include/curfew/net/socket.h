/* Listening and accepting. Errors are negative errno values. */
#pragma once

#include "curfew/net/loop.h"

/* A listening descriptor. Fails with EADDRINUSE if anyone else listens there; a dead unix socket is replaced. */
int socket_listen(const struct address *address);

/* Readies a listening descriptor that another program made, and gives its address. False if it is no such thing. */
bool socket_inherit(int descriptor, struct address *address);

/* The address that a descriptor is bound to, which tells the port when 0 was asked for. */
bool socket_local_address(int descriptor, struct address *address);

/* Takes over a connected or listening descriptor. nullptr, with the descriptor closed, if it cannot be watched. */
struct transport *socket_adopt(struct loop *loop, int descriptor, struct task *owner);

/*
 * On an adopted listener: a connected descriptor, or -EAGAIN when nobody is waiting. Unless it looks for more, which
 * costs a system call, the next connection is left for the next turn of the loop.
 */
int socket_accept(struct transport *listener, struct address *peer, bool looks_for_more);

/* Whether an errno means that this machine ran out of something, so that no peer is to blame. */
bool socket_error_is_local(int error);
