#include "curfew/config/rungs.h"
#include "node.h"
#include "workable.h"

struct review {
    const struct config *config;
    const struct route_config *route;
    struct findings *findings;
    enum severity severity;
};

/* Of two keys that disagree, the one that the route sets itself is the likelier mistake. */
static struct finding_place place_of_either(const struct review *review, const char *key, const char *other)
{
    const struct node *source = review->route->source;
    bool blames_other = !node_get_own(source, key) && node_get_own(source, other);
    return route_place(review->config, review->route, blames_other ? other : key);
}

static void check_caller_waits(const struct review *review)
{
    const struct route_config *route = review->route;
    struct duration budget = route->budget.budget, callers = route->caller_timeout;
    if (!duration_is_finite(budget) || duration_less(budget, callers))
        return;
    struct finding *finding =
        findings_add(review->findings, review->severity, place_of_either(review, "budget", "caller_timeout"),
                     "the budget of %s is not shorter than the caller_timeout of %s, so the caller gives up first "
                     "and never learns why",
                     duration_format(budget).string, duration_format(callers).string);
    if (route_fits_attempt(route, route->upstream, rung_below(callers)))
        finding_offer_duration(finding, "budget", rung_below(callers));
    else
        finding_offer_duration(finding, "caller_timeout", duration_round_up(duration_add(budget, budget)));
}

/* Offers a tenth of the limit in place of a margin or a min_budget, where that alone makes room. */
static void offer_smaller_needs(struct finding *finding, const struct route_config *route, struct duration limit)
{
    struct duration tenth = duration_max(duration_round_down((struct duration){limit.ns / 10}), milliseconds(1));
    struct route_config less_demanding = *route;
    less_demanding.budget.min_budget = tenth;
    if (route_fits_attempt(&less_demanding, route->upstream, limit))
        finding_offer_duration(finding, "min_budget", tenth);
    if (route_fits_attempt(route, &(struct upstream_config){.margin = tenth}, limit))
        finding_offer_duration(finding, "margin", tenth);
}

static bool check_attempt_fits(const struct review *review, const char *keys, const char *name, struct duration limit)
{
    const struct route_config *route = review->route;
    if (route_fits_attempt(route, route->upstream, limit))
        return true;
    struct finding *finding = findings_add(
        review->findings, review->severity, route_place(review->config, route, keys),
        "the upstream's margin of %s and the min_budget of %s use up the %s of %s, so every request gets a 504 unsent",
        duration_format(route->upstream->margin).string, duration_format(route->budget.min_budget).string, name,
        duration_format(limit).string);
    struct duration shortest = route_shortest_attempt(route, route->upstream);
    finding_offer_duration(finding, name, duration_round_up(duration_add(shortest, shortest)));
    offer_smaller_needs(finding, route, limit);
    return false;
}

static void check_work_outlasts_caller(const struct review *review)
{
    const struct route_config *route = review->route;
    struct duration budget = route->budget.budget, finish = route->finish_within;
    if (!duration_is_finite(budget) || !duration_less(finish, budget))
        return;
    struct finding *finding =
        findings_add(review->findings, review->severity, place_of_either(review, "finish_within", "budget"),
                     "finish_within is %s but the budget is %s, so work that must finish is cancelled while its "
                     "caller still waits",
                     duration_format(finish).string, duration_format(budget).string);
    finding_offer_duration(finding, "finish_within", route->budget.budget);
    if (route_fits_attempt(route, route->upstream, finish))
        finding_offer_duration(finding, "budget", finish);
}

static bool is_believable(const struct route_config *route)
{
    const struct node *source = route->source;
    return node_is_sound(source) && !(source->inherited && source->inherited->rejected) && route->upstream &&
           node_is_sound(route->upstream->source);
}

void check_routes_have_time(const struct config *config, struct findings *findings)
{
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route = &config->routes.items[i];
        if (!is_believable(route))
            continue;
        /* A route that only observes serves its requests whatever its numbers are. */
        struct review review = {config, route, findings, route->observe ? SEVERITY_WARNING : SEVERITY_ERROR};
        check_caller_waits(&review);
        if (check_attempt_fits(&review, "budget", "budget", route->budget.budget))
            check_attempt_fits(&review, "retry.try_timeout", "try_timeout", route->retry.try_timeout);
        check_work_outlasts_caller(&review);
    }
}
