/* Settings that more than one layer acts on. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/http/head.h"

/* Whether the address is among trusted_proxies. */
bool config_trusts(const struct config *config, struct in6_addr ip);

/* The proxy acts on these three, and `check` and `explain` predict from them. */

/* What an upstream is told, or FOREVER for nothing. */
struct duration route_time_to_tell(const struct route_config *route, const struct upstream_config *upstream,
                                   struct instant deadline, struct instant started, struct instant sent_at);
bool route_may_hedge(const struct route_config *route, bool idempotent, bool websocket);

/* Whether a request that carries an Idempotency-Key would get a receipt. */
bool route_keeps_receipt(const struct route_config *route, const struct head *request);

void header_settings_apply(struct header_settings settings, struct head *head);
