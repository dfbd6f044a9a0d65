/* The work that a generation needs in the background. It runs on the supervisor's loop, off the request path. */
#pragma once

#include "curfew/net/loop.h"
#include "curfew/state/generation.h"

/* Each must be stopped before its generation is released. */

/* Looks each host name up again and again. */
struct resolver *resolver_start(struct loop *loop, struct generation *generation);
void resolver_stop(struct resolver *resolver);

/* Sends the active health probes. */
struct prober *prober_start(struct loop *loop, struct generation *generation);
void prober_stop(struct prober *prober);

/* Tells the operator when an upstream's requests start and stop being held back. */
struct overload_watch *overload_watch_start(struct loop *loop, struct generation *generation);
void overload_watch_stop(struct overload_watch *watch);
