/*
 * One written value can serve many routes, through `defaults`, an anchor or an upstream. It is dead only if it can fire
 * on none of them.
 */
#include <stdlib.h>

#include "curfew/advice/ladder.h"
#include "curfew/config/rungs.h"
#include "judges.h"
#include "writing.h"

/* The limit that ends things first. */
struct ceiling {
    const char *key;
    struct duration value;
};

struct use {
    const struct node *written;
    const struct route_config *route;
    const char *key;
    struct duration value;
    struct ceiling ceiling;
    struct duration replacement; /* zero if none would fire */
    bool may_be_none;
    const char *obstacle; /* why it is dead whatever its value, or nullptr */
};

static struct ceiling budget_ceiling(const struct route_config *route)
{
    bool is_raised = duration_less(route->budget.budget, route->budget.max_budget);
    return (struct ceiling){is_raised ? "max_budget" : "budget", route->budget.max_budget};
}

static struct ceiling lower(struct ceiling ceiling, const char *key, struct duration value)
{
    return duration_less(value, ceiling.value) ? (struct ceiling){key, value} : ceiling;
}

static struct ceiling attempt_ceiling(const struct route_config *route)
{
    return lower(budget_ceiling(route), "try_timeout", route->retry.try_timeout);
}

static struct use use_of(const struct route_config *route, const struct node *section, const char *key,
                         struct duration value, struct ceiling ceiling)
{
    struct duration half = duration_round_down((struct duration){ceiling.value.ns / 2});
    const struct node *written = duration_is_finite(value) ? source_find(section, key) : nullptr;
    return (struct use){written, route, key, value, ceiling, half, .may_be_none = true};
}

static void note(struct buffer *uses, struct use use)
{
    if (use.written)
        buffer_append(uses, (struct text){(const char *)&use, sizeof use});
}

static struct use use_of_hedge(const struct route_config *route)
{
    struct ceiling ceiling = lower(attempt_ceiling(route), "first_byte", route->first_byte);
    struct duration last_start =
        duration_subtract(route->budget.max_budget, route_shortest_attempt(route, route->upstream));
    ceiling = lower(ceiling, "latest useful start", last_start);
    struct duration delay = route->hedge.mode == HEDGE_AUTO ? (struct duration){} : route->hedge.delay;
    struct use use = use_of(route, route->source, "hedge", delay, ceiling);
    if (!ladder_may_hedge(route, ladder_usual_request(route)))
        use.obstacle = duration_is_finite(route->finish_within) ? "work under finish_within is not hedged"
                                                                : "none of the route's methods is safe to repeat";
    return use;
}

static void note_route(struct buffer *uses, const struct route_config *route)
{
    struct use use = use_of(route, source_find(route->source, "retry"), "try_timeout", route->retry.try_timeout,
                            budget_ceiling(route));
    use.replacement = fitting_try_timeout(route);
    note(uses, use);

    use = use_of(route, route->source, "first_byte", route->first_byte, attempt_ceiling(route));
    use.may_be_none = duration_is_finite(route->budget.budget);
    note(uses, use);

    /* Under finish_within the body is read before there is an attempt. */
    use = use_of(route, route->source, "idle", route->idle,
                 duration_is_finite(route->finish_within) ? budget_ceiling(route) : attempt_ceiling(route));
    use.may_be_none = duration_is_finite(route->budget.budget);
    note(uses, use);

    note(uses, use_of_hedge(route));
    for (size_t leg = 0; leg < route_leg_count(route); leg++) {
        const struct upstream_config *upstream = route_leg(route, leg);
        /* At the same instant as try_timeout it wins, and under `observe` nothing else ends a connect. */
        struct ceiling ceiling = attempt_ceiling(route);
        if (route->observe || (upstream->connect_timeout.ns == route->retry.try_timeout.ns &&
                               duration_less(upstream->connect_timeout, route->budget.max_budget)))
            ceiling.value = FOREVER;
        note(uses, use_of(route, upstream->source, "connect_timeout", upstream->connect_timeout, ceiling));
    }
}

/* The uses of one written value come together, and first the one where it is nearest to firing. */
static int compare_uses(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    if (a->written != b->written)
        return (uintptr_t)a->written < (uintptr_t)b->written ? -1 : 1;
    if (!a->obstacle != !b->obstacle)
        return a->obstacle ? 1 : -1;
    if (a->ceiling.value.ns != b->ceiling.value.ns)
        return duration_less(b->ceiling.value, a->ceiling.value) ? -1 : 1;
    return a->route->index < b->route->index ? -1 : a->route->index > b->route->index;
}

static void judge(const struct config *config, const struct use *use, struct findings *findings)
{
    struct finding_place place = {config->path.data, source_position(use->written), use->route->name.data};
    if (use->obstacle) {
        finding_offer(
            findings_add(findings, SEVERITY_WARNING, place, "%s can never fire, because %s", use->key, use->obstacle),
            use->key, "none");
    } else if (!duration_less(use->value, use->ceiling.value)) {
        struct finding *finding = findings_add(
            findings, SEVERITY_WARNING, place, "the %s of %s can never fire, because the %s of %s comes first",
            use->key, SPELL(use->value), use->ceiling.key, SPELL(use->ceiling.value));
        if (use->replacement.ns)
            finding_offer_duration(finding, use->key, use->replacement);
        if (use->may_be_none)
            finding_offer(finding, use->key, "none");
    }
}

void warn_of_dead_limits(const struct config *config, struct findings *findings)
{
    struct buffer records = {};
    for (size_t i = 0; i < config->routes.count; i++)
        note_route(&records, &config->routes.items[i]);
    struct use *uses = (void *)records.block;
    size_t count = buffer_length(&records) / sizeof *uses;
    if (count)
        qsort(uses, count, sizeof *uses, compare_uses);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || uses[i].written != uses[i - 1].written)
            judge(config, &uses[i], findings);
    buffer_clear(&records);
}
