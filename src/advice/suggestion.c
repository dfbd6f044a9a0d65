#include "suggestion.h"

#include <math.h>

#include "curfew/config/rungs.h"
#include "writing.h"

constexpr double HEADROOM = 2.5;

/* Below this, a pause of the scheduler or one lost packet decides more than the service does. */
#define SHORTEST_SUGGESTION milliseconds(50)

/* About as long as people keep their attention on a page that has not answered. */
#define BACKGROUND_THRESHOLD seconds(10)

struct duration_string spell_measured(struct duration duration)
{
    int64_t step = NS_PER_US;
    while (duration.ns / step >= 1000)
        step *= 10;
    return duration_format((struct duration){(duration.ns + step / 2) / step * step});
}

static void keep_within(struct suggestion *suggestion, struct duration most, const char *key, struct duration limit)
{
    if (!duration_is_finite(limit) || !duration_less(most, suggestion->budget))
        return;
    buffer_printf(&suggestion->notes, "%s would fit the latency, but the %s of %s allows only %s\n",
                  SPELL(suggestion->budget), key, SPELL(limit), SPELL(most));
    suggestion->budget = most;
}

/* The result loads wherever the route's own budget did. */
static void fit_to_route(struct suggestion *suggestion, const struct route_config *route)
{
    struct duration needs = duration_add(suggestion->p99.value, route_shortest_attempt(route, route->upstream));
    suggestion->budget = duration_max(suggestion->budget, duration_round_up(duration_add(needs, milliseconds(1))));
    struct duration under_caller = rung_below(route->caller_timeout);
    if (duration_less(route->budget.budget, route->caller_timeout))
        under_caller = duration_max(under_caller, route->budget.budget);
    keep_within(suggestion, under_caller, "caller_timeout", route->caller_timeout);
    keep_within(suggestion, route->finish_within, "finish_within", route->finish_within);
    if (source_find(route->source, "max_budget"))
        keep_within(suggestion, route->budget.max_budget, "max_budget", route->budget.max_budget);
}

static void choose_budget(struct suggestion *suggestion)
{
    const struct group *group = suggestion->group;
    if (group->kind == GROUP_REST)
        return;
    if (group->route && !duration_is_finite(group->route->budget.budget)) {
        buffer_append(&suggestion->notes, TEXT("it has budget: none, and how long a stream lasts is not a latency\n"));
        return;
    }
    if (!duration_is_finite(suggestion->p99.value)) {
        buffer_append(&suggestion->notes,
                      TEXT("no request was answered or ran out of time, so nothing was measured\n"));
        return;
    }
    struct duration roomy = {(int64_t)((double)suggestion->p99.value.ns * HEADROOM)};
    suggestion->budget = duration_max(duration_round_up(duration_min(roomy, LONGEST_DURATION)), SHORTEST_SUGGESTION);
    if (group->route)
        fit_to_route(suggestion, group->route);
}

static void note_doubts(struct suggestion *suggestion)
{
    const struct latencies *latencies = &suggestion->group->latencies;
    struct buffer *notes = &suggestion->notes;
    uint64_t samples = latencies->answered + latencies->cut;
    if (suggestion->p99.is_hidden)
        buffer_printf(notes,
                      "the p99 is hidden behind the current budget: %.1f%% expired or were abandoned, so %s is only a "
                      "lower bound; measure again with more time, or with mode: observe\n",
                      100.0 * (double)latencies->cut / (double)samples, spell_measured(suggestion->p99.value).string);
    if (suggestion->has_few_samples)
        buffer_printf(notes, "too few samples: a p99 needs %d, and there %s %llu\n", FEWEST_SAMPLES,
                      plural(samples, "is", "are"), (unsigned long long)samples);
    if (suggestion->suits_background)
        buffer_printf(notes,
                      "with a p99 of %s this is better as a background job: answer 202 and let the caller poll\n",
                      spell_measured(suggestion->p99.value).string);
}

static double in_flight_for(double rate, struct duration time)
{
    return duration_is_finite(time) ? rate * (double)time.ns / NS_PER_SECOND : NAN;
}

/* Little's law: requests in flight are their rate times how long each stays. */
static void estimate_load(struct suggestion *suggestion, const struct traffic *traffic)
{
    double span = (double)(traffic->last.ns - traffic->first.ns) / NS_PER_SECOND;
    span = span > 0 ? span : NAN;
    suggestion->rate = (double)suggestion->group->count / span;
    suggestion->in_flight = suggestion->group->seconds_in_flight / span;
    suggestion->if_hung = in_flight_for(suggestion->rate, suggestion->current);
    suggestion->if_hung_as_suggested = in_flight_for(suggestion->rate, suggestion->budget);
}

/* A long timeout that a few hung requests ran into does not make a route slow, so a hidden p99 is not evidence. */
static bool suits_background(const struct suggestion *suggestion)
{
    return !duration_less(suggestion->p99.is_hidden ? suggestion->p50.value : suggestion->p99.value,
                          BACKGROUND_THRESHOLD);
}

struct suggestion suggest_for(const struct traffic *traffic, const struct group *group)
{
    const struct latencies *latencies = &group->latencies;
    struct suggestion suggestion = {
        .group = group,
        .p50 = latencies_percentile(latencies, 500),
        .p99 = latencies_percentile(latencies, 990),
        .p999 = latencies_percentile(latencies, 999),
        .current = group->route ? group->route->budget.budget : group->logged_budget,
        .budget = FOREVER,
        .has_few_samples = latencies->answered + latencies->cut < FEWEST_SAMPLES,
    };
    choose_budget(&suggestion);
    if (duration_is_finite(suggestion.budget)) {
        suggestion.suits_background = suits_background(&suggestion);
        note_doubts(&suggestion);
    }
    estimate_load(&suggestion, traffic);
    return suggestion;
}
