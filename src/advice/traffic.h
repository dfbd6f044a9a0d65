#pragma once

#include "curfew/advice/log_line.h"
#include "curfew/advice/suggest.h"
#include "curfew/config/name_map.h"
#include "latency.h"

/* With fewer, the p99 is simply the slowest request. */
constexpr int FEWEST_SAMPLES = 100;

enum group_kind {
    GROUP_ROUTE,
    GROUP_PREFIX, /* its name is a pattern that a route could match on */
    GROUP_REST,   /* requests that belong to no route */
    GROUP_KIND_COUNT,
};

struct group {
    enum group_kind kind;
    char *name;
    const struct route_config *route; /* with a configuration */
    uint64_t count, expired;
    double seconds_in_flight;
    struct duration logged_budget; /* the latest, or FOREVER */
    struct latencies latencies;
};

struct traffic {
    const struct config *config;
    struct name_map index[GROUP_KIND_COUNT];
    struct buffer groups; /* pointers */
    struct buffer prefix;
    bool has_folded;
    struct wall_time first, last;

    struct line_counts counts;
    struct log_parser parser;
    const char *log;
    uint64_t line;
    struct buffer partial_line;
};

static inline struct group **traffic_groups(const struct traffic *traffic)
{
    return (struct group **)(void *)traffic->groups.block;
}

static inline size_t traffic_group_count(const struct traffic *traffic)
{
    return buffer_length(&traffic->groups) / sizeof(struct group *);
}

void traffic_add(struct traffic *traffic, const struct log_entry *entry);

/* Folds rare paths into their parents, and puts the busiest group first. Those with no requests come last. */
void traffic_settle(struct traffic *traffic);
