/* How a route table is built. */
#pragma once

#include "arena.h"
#include "curfew/config/route_table.h"

/* These bound the stack that a search needs. */
constexpr int LONGEST_SEGMENT = 255;
constexpr int MOST_SEGMENTS = 64;

/* The arena owns it. */
struct route_table *route_table_new(struct arena *arena);

/* In file order. False once the combinations of hosts, methods and headers are too many to hold. */
bool route_table_add(struct route_table *table, const struct route_config *route);

/* Without port, brackets and final dot. */
struct text host_of_authority(struct text authority);
