/* The types of addresses and URLs. */
#pragma once

#include "reader.h"

#define LISTEN_ADDRESS_DESCRIPTION "an address such as 127.0.0.1:8080, \"[::1]:8080\", :8080 or unix:/path"

extern const struct value_type listen_address_type; /* stores a struct address */
extern const struct value_type server_url_type;     /* stores a struct location */
extern const struct value_type otlp_url_type;       /* stores into a struct tracing_config */
extern const struct value_type address_ranges_type;

/* A DNS name or an IP address, with no brackets or port. */
bool host_is_valid(struct text host);

/* The same with an optional port, and with brackets around an IPv6 address. */
bool host_and_port_split(struct text authority, struct text *host, struct text *port);

/* What can follow the host in a request line. */
bool text_is_request_target(struct text text);
