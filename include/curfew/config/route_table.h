/* Finds the most specific route for a request, in time that does not grow with the number of routes. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/http/head.h"

struct route_choice {
    const struct route_config *route; /* nullptr if none matches */
    size_t matched_segments;          /* how many strip_prefix removes */
};

struct route_choice route_table_find(const struct route_table *table, const struct head *request);

/* A request that is made up, to learn where such a one would go. */
struct trial_request {
    struct text method, host, path;
    struct header_settings headers[2]; /* it has those of both lists */
};

/* nullptr if no route matches. */
const struct route_config *route_table_try(const struct route_table *table, const struct trial_request *trial);
