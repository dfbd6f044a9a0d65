/* What an exchange tells of itself: to its route's meter, and in Server-Timing. */
#pragma once

#include "exchange.h"

/* Once its route is known. */
void measure_start(const struct exchange *exchange);
void measure_end(const struct exchange *exchange);

void measure_add_server_timing(const struct exchange *exchange, struct head *response);
