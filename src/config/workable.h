/* Routes whose every value is valid, and that still cannot work. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/config/finding.h"

/* The configuration may be partly read. Routes that depend on a rejected value are passed over. */
void check_routes_have_time(const struct config *config, struct findings *findings);

/* Needs the route table. */
void check_routes_can_match(const struct config *config, struct findings *findings);
