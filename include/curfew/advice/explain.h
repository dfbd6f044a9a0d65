#pragma once

#include "curfew/config/config.h"
#include "curfew/http/head.h"

/* Appends what the proxy would do with the request, and why. */
void explain_request(const struct config *config, const struct head *request, const struct clock *clock,
                     struct buffer *out);
