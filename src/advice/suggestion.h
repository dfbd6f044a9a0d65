/* What one group's requests say about its budget. */
#pragma once

#include "traffic.h"

struct suggestion {
    const struct group *group;
    struct percentile p50, p99, p999;
    struct duration current, budget; /* FOREVER where there is none */
    bool has_few_samples, suits_background;

    /* NAN if the log spans no time. The last three are requests in flight. */
    double rate, in_flight, if_hung, if_hung_as_suggested;
    struct buffer notes; /* one to a line */
};

/* Its notes are the caller's to clear. */
struct suggestion suggest_for(const struct traffic *traffic, const struct group *group);

/* Rounded to three digits or so. */
struct duration_string spell_measured(struct duration duration);
