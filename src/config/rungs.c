#include "curfew/config/rungs.h"

#include "curfew/policy/budget.h"

bool route_fits_attempt(const struct route_config *route, const struct upstream_config *upstream, struct duration limit)
{
    return budget_fits_attempt(&route->budget, (struct instant){limit.ns}, SOONEST_SENDING, upstream->margin);
}

struct duration route_shortest_attempt(const struct route_config *route, const struct upstream_config *upstream)
{
    return duration_add(upstream->margin, route->budget.min_budget);
}

struct duration route_longest_request(const struct route_config *route)
{
    struct duration longest = route->budget.max_budget;
    return duration_is_finite(route->finish_within) ? duration_max(longest, route->finish_within) : longest;
}

struct finding_place route_place(const struct config *config, const struct route_config *route, const char *keys)
{
    const struct node *value = source_find(route->source, keys);
    return (struct finding_place){config->path.data, source_position(value ? value : route->source), route->name.data};
}

void finding_offer_duration(struct finding *finding, const char *key, struct duration value)
{
    finding_offer(finding, key, duration_format(value).string);
}

static int64_t rounding_step(struct duration duration)
{
    int64_t step = NS_PER_MS;
    while (duration.ns / step >= 100)
        step *= 10;
    return step;
}

struct duration duration_round_down(struct duration duration)
{
    return (struct duration){duration.ns - duration.ns % rounding_step(duration)};
}

struct duration duration_round_up(struct duration duration)
{
    return duration_round_down(duration_add(duration, (struct duration){rounding_step(duration) - 1}));
}

struct duration rung_below(struct duration limit)
{
    return duration_round_down((struct duration){limit.ns / 10 * 9});
}
