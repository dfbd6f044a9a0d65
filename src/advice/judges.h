/* The parts of a review. Each adds warnings: errors come from loading. */
#pragma once

#include "curfew/advice/review.h"

/* Routes that plan more than their time allows. */
void warn_of_waste(const struct config *config, struct findings *findings);

/* Limits that were set and that can never fire. */
void warn_of_dead_limits(const struct config *config, struct findings *findings);

void find_chain_links(struct review *review);
void warn_of_chains(struct review *review);

/* The longest round try_timeout with which every attempt and backoff fits the budget. Zero if there is none. */
struct duration fitting_try_timeout(const struct route_config *route);
