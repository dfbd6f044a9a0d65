/* The receipt store, and a route's receipts. */
#pragma once

#include "reader.h"

extern const struct value_type receipt_store_type;
extern const struct value_type receipts_type;

/* Once the route's other keys are read. */
bool check_receipts(struct reader *reader, const struct route_config *route, struct node *node);
