/* Finds the most specific route for a request, in time that does not grow with the number of routes. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/http/head.h"

struct route_choice {
    const struct route_config *route; /* NULL if none matches */
    size_t matched_segments;          /* how many strip_prefix removes */
};

struct route_choice route_table_find(const struct route_table *table, const struct head *request);
