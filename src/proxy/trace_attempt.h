/* An attempt's part in its exchange's trace. Only for an exchange that has one. */
#pragma once

#include "attempt.h"

/* Names the attempt's span as the parent of whatever the upstream does. */
void trace_attempt_sent(struct exchange *exchange, const struct attempt *attempt, struct head *request);

/* Once for each attempt, with the reason that attempt_end() takes. */
void trace_attempt_ended(struct exchange *exchange, const struct attempt *attempt, enum reason reason);
