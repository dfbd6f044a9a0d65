/*
 * Accepts on the first worker's loop, and deals each connection to the worker that has fewest. SO_REUSEPORT would
 * let a second curfew share the port in silence, and would spread a few long connections unevenly.
 */
#pragma once

#include "curfew/net/loop.h"
#include "curfew/state/generation.h"

struct acceptor;
struct crew;

struct acceptor *acceptor_new(struct crew *crew, struct loop *loop);

/* Takes a descriptor for each of the generation's listeners, in place of those it had. nullptr means none. */
void acceptor_listen(struct acceptor *acceptor, struct generation *generation, const int *descriptors);
void acceptor_free(struct acceptor *acceptor);
