/* What a request's head alone decides: whether it is acceptable, its route, and how long it may take. */
#pragma once

#include "curfew/config/route_table.h"
#include "curfew/policy/budget.h"
#include "curfew/proxy/record.h"

struct terms {
    struct route_choice choice;
    struct failure refusal; /* REASON_OK if it may be forwarded */
    struct duration asked;  /* by the caller, or FOREVER */
    struct duration allowed;
    const struct deadline_header *source; /* nullptr when the route sets the budget */
    uint32_t headers_read;                /* a bit for each of the configuration's deadline headers */
    bool idempotent;
};

/* `age` is how long ago the request's first byte came. Times are FOREVER if there is no route. */
struct terms terms_of_request(const struct config *config, const struct head *request, const struct clock *clock,
                              struct duration age);
