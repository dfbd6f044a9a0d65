/* What an attempt says about its server's health and its upstream's load. */
#pragma once

#include "attempt.h"

/* When its response head has come. */
struct lesson lesson_of_response(const struct exchange *exchange, const struct attempt *attempt);

/* `reason` is why the exchange ends it; REASON_OK if another attempt won. */
struct lesson lesson_of_ending(const struct exchange *exchange, const struct attempt *attempt, enum reason reason);
