/* The heads that an exchange passes on. */
#pragma once

#include "exchange.h"

/* For the server that the permit names. `told` is FOREVER if nothing is. */
struct head *forward_request_head(const struct exchange *exchange, const struct permit *permit, struct duration told);

/* Adds to a response what every one gets, an upstream's or our own. */
void forward_response_head(const struct exchange *exchange, struct head *response);

/* Says whether the request may have been processed, and if that makes it unsafe to repeat. */
void forward_add_delivery(const struct exchange *exchange, struct head *head, bool delivered);

/* An upstream's own word on that is replaced. The head may be nullptr. */
void forward_correct_delivery(const struct exchange *exchange, struct head *head);

/* False unless Max-Forwards applies to the request and is readable. */
bool forward_hops_left(const struct head *request, uint64_t *hops);
