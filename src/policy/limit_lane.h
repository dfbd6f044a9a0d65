/* What one route's own answers and misses say about it. */
#pragma once

#include "curfew/policy/limit.h"

void lane_learn_budget(struct limit_lane *lane, double budget);
void lane_learn(struct limit_lane *lane, const struct limit_sample *sample);

/* Lets `base` follow the latency. Only while there is no limit, since a limit keeps a queue on purpose. */
void lane_follow_base(struct limit_lane *lane, struct instant now);

/* An answer that skipped the queue, such as a cache hit, while others take most of their budget. */
bool lane_took_shortcut(const struct limit_lane *lane, const struct limit_sample *sample);

/* A request that missed while a later one was answered was slow by itself: no queue would have let that happen. */
bool lane_overtook(const struct limit_lane *lane, const struct limit_sample *sample);

/* Whether answers have slowed until they take most of the time after which this request missed. */
bool lane_has_slowed(const struct limit_lane *lane, const struct limit_sample *sample);

/* Whether most of its requests miss, or it is delayed much as the requests that set off the limit were. */
bool lane_shares_trouble(struct limit_lane *lane, const struct limit_onset *onset, struct instant now);

static inline bool lane_often_misses(const struct limit_lane *lane)
{
    return lane->missing > 0.25;
}
