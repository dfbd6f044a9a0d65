/* The answers that curfew makes itself, each in the form that the caller's protocol expects. */
#pragma once

#include "exchange.h"

/* A whole response for record.outcome, or the route's substitute for it. */
void reply_with_failure(struct exchange *exchange);
bool reply_has_substitute(const struct exchange *exchange, enum reason reason);

/* Takes what the answer holds. */
void reply_with_answer(struct exchange *exchange, struct answer *answer);

/* Ends a response that is under way with its protocol's error, if it has one and can take it here. */
void reply_between_messages(struct exchange *exchange);

/* For OPTIONS or TRACE with Max-Forwards: 0. */
void reply_as_last_hop(struct exchange *exchange);
