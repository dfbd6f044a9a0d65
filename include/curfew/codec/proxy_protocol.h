/* The PROXY protocol, versions 1 and 2: a load balancer's note on who its client is. */
#pragma once

#include "curfew/net/transport.h"

/* When done, *size is the header's length. *source is left alone if the header names no TCP client. */
enum progress proxy_protocol_parse(struct text input, size_t *size, struct address *source);
