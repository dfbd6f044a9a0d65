/* Settings that more than one layer acts on. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/http/head.h"

/* Whether the address is among trusted_proxies. */
bool config_trusts(const struct config *config, struct in6_addr ip);

void header_settings_apply(struct header_settings settings, struct head *head);
