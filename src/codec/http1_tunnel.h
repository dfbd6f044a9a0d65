/* What an HTTP/1.1 connection becomes after a 101, on either side. */
#pragma once

#include "curfew/http/stream.h"
#include "curfew/net/transport.h"

/* Moves bytes both ways. True when the connection should close. */
bool http1_run_tunnel(struct transport *transport, struct stream *stream);
