#include <stdio.h>

#include "curfew/config/rungs.h"
#include "curfew/policy/budget.h"
#include "curfew/policy/retry.h"
#include "judges.h"
#include "writing.h"

static struct duration total_backoff(const struct retry_rules *retry, unsigned attempts)
{
    struct duration total = {};
    for (unsigned tries = 1; tries < attempts; tries++)
        total = duration_add(total, retry_longest_backoff(retry, tries));
    return total;
}

/* With no try_timeout, an attempt may fail at once. */
static struct duration total_trying(const struct retry_rules *retry, unsigned attempts)
{
    struct duration total = {};
    for (unsigned i = 0; i < attempts && duration_is_finite(retry->try_timeout); i++)
        total = duration_add(total, retry->try_timeout);
    return total;
}

static bool attempts_fit(const struct route_config *route, unsigned attempts)
{
    return !duration_less(route->budget.budget,
                          duration_add(total_trying(&route->retry, attempts), total_backoff(&route->retry, attempts)));
}

struct duration fitting_try_timeout(const struct route_config *route)
{
    struct duration trying =
        duration_subtract(route->budget.budget, total_backoff(&route->retry, route->retry.attempts));
    struct duration each = route->retry.attempts > 1
                               ? duration_round_down((struct duration){trying.ns / route->retry.attempts})
                               : rung_below(trying);
    return duration_is_finite(trying) && route_fits_attempt(route, route->upstream, each) ? each : (struct duration){};
}

static void offer_fitting_retries(struct finding *finding, const struct route_config *route)
{
    unsigned attempts = route->retry.attempts;
    while (attempts > 1 && !attempts_fit(route, attempts))
        attempts--;
    char count[sizeof "4294967295"];
    snprintf(count, sizeof count, "%u", attempts);
    finding_offer(finding, "attempts", count);
    if (duration_is_finite(route->retry.try_timeout) && fitting_try_timeout(route).ns)
        finding_offer_duration(finding, "try_timeout", fitting_try_timeout(route));
}

static void describe_shortfall(const struct route_config *route, struct buffer *out)
{
    const struct retry_rules *retry = &route->retry;
    struct duration trying = total_trying(retry, retry->attempts), backoff = total_backoff(retry, retry->attempts);
    struct duration budget = route->budget.budget;
    if (!trying.ns) {
        buffer_printf(out,
                      "the backoffs between %u attempts take up to %s but the budget is %s, so some may not be made",
                      retry->attempts, SPELL(backoff), SPELL(budget));
        return;
    }
    buffer_printf(out, "%u attempts of %s need %s", retry->attempts, SPELL(retry->try_timeout), SPELL(trying));
    if (backoff.ns)
        buffer_printf(out, " and up to %s of backoff,", SPELL(backoff));
    buffer_printf(out, " but the budget is %s, so after timeouts attempt ", SPELL(budget));
    unsigned whole = (unsigned)(budget.ns / retry->try_timeout.ns);
    struct duration rest = {budget.ns % retry->try_timeout.ns};
    if (whole >= retry->attempts)
        buffer_printf(
            out, "%u may lose up to %s", retry->attempts,
            SPELL(duration_min(retry->try_timeout, duration_subtract(duration_add(trying, backoff), budget))));
    else if (route_fits_attempt(route, route->upstream, rest))
        buffer_printf(out, "%u gets at most %s", whole + 1, SPELL(rest));
    else
        buffer_printf(out, "%u is never made", whole + 1);
}

static void warn_of_crowded_attempts(const struct config *config, const struct route_config *route,
                                     struct findings *findings)
{
    /* A try_timeout that is no shorter than the budget is another matter: it never fires. */
    struct duration each = route->retry.try_timeout;
    if (attempts_fit(route, route->retry.attempts) ||
        (duration_is_finite(each) && !duration_less(each, route->budget.budget)))
        return;
    struct buffer message = {};
    describe_shortfall(route, &message);
    struct finding_place place = route_place(config, route, duration_is_finite(each) ? "retry.try_timeout" : "retry");
    offer_fitting_retries(
        findings_add(findings, SEVERITY_WARNING, place, "%.*s", TEXT_ARGUMENTS(buffer_text(&message))), route);
    buffer_clear(&message);
}

static void warn_of_outlasting_caller(const struct config *config, const struct route_config *route,
                                      struct findings *findings)
{
    struct duration callers = route->caller_timeout;
    if (!duration_is_finite(callers) || duration_less(route->budget.max_budget, callers))
        return;
    if (!duration_is_finite(route->budget.budget)) {
        finding_offer(findings_add(findings, SEVERITY_WARNING, route_place(config, route, "budget"),
                                   "with no budget a request can outlast the caller_timeout of %s, and then the caller "
                                   "gives up without learning why",
                                   SPELL(callers)),
                      "caller_timeout", "none");
    } else if (duration_less(route->budget.budget, callers)) {
        finding_offer_duration(findings_add(findings, SEVERITY_WARNING, route_place(config, route, "max_budget"),
                                            "the max_budget of %s is not shorter than the caller_timeout of %s, so a "
                                            "header can ask for more time than the layer above waits",
                                            SPELL(route->budget.max_budget), SPELL(callers)),
                               "max_budget", duration_max(rung_below(callers), route->budget.budget));
    }
}

static void warn_of_wide_reply_margin(const struct config *config, const struct route_config *route,
                                      struct findings *findings)
{
    struct duration budget = route->budget.budget;
    if (!source_find(route->source, "reply_margin") || !route_fits_attempt(route, route->upstream, budget) ||
        route_fits_attempt(route, route->upstream, budget_allow(&route->budget, budget).allowed))
        return;
    struct duration spare = duration_subtract(budget, route_shortest_attempt(route, route->upstream));
    finding_offer_duration(findings_add(findings, SEVERITY_WARNING, route_place(config, route, "reply_margin"),
                                        "the reply_margin of %s leaves no time for an attempt when a caller asks for "
                                        "the whole budget of %s, so that caller gets a 504 unsent",
                                        SPELL(route->budget.reply_margin), SPELL(budget)),
                           "reply_margin", duration_round_down((struct duration){spare.ns / 10}));
}

static void warn_of_unreachable_fallbacks(const struct config *config, const struct route_config *route,
                                          struct findings *findings)
{
    struct duration limit = duration_min(route->budget.max_budget, route->retry.try_timeout);
    for (size_t i = 0; i < route->fallback.count && route_fits_attempt(route, route->upstream, limit); i++) {
        const struct upstream_config *fallback = route->fallback.items[i];
        if (route_fits_attempt(route, fallback, limit))
            continue;
        const struct node *margin = source_find(fallback->source, "margin");
        struct finding_place place = route_place(config, route, "fallback");
        place.position = source_position(margin ? margin : fallback->source);
        finding_offer_duration(findings_add(findings, SEVERITY_WARNING, place,
                                            "the fallback \"%s\" is never tried, because its margin of %s and the "
                                            "min_budget of %s use up the %s that an attempt has",
                                            fallback->name.data, SPELL(fallback->margin),
                                            SPELL(route->budget.min_budget), SPELL(limit)),
                               "margin", route->upstream->margin);
    }
}

/* A route with no budget outlasts any drain, so nothing can be said about it. */
static void warn_of_short_drain(const struct config *config, struct findings *findings)
{
    const struct node *drain = source_find(config->source, "drain");
    if (!drain || text_equal_nocase(source_text(drain), TEXT("auto")))
        return;
    const struct route_config *slowest = nullptr;
    struct duration longest = config->drain;
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route = &config->routes.items[i];
        struct duration each = route_longest_request(route);
        each = duration_is_finite(each) ? each : route->finish_within;
        if (duration_is_finite(each) && duration_less(longest, each)) {
            longest = each;
            slowest = route;
        }
    }
    if (!slowest)
        return;
    struct finding_place place = {config->path.data, source_position(drain), slowest->name.data};
    finding_offer_duration(findings_add(findings, SEVERITY_WARNING, place,
                                        "a request may take %s but drain is %s, so a shutdown can cut it %s early",
                                        SPELL(longest), SPELL(config->drain),
                                        SPELL(duration_subtract(longest, config->drain))),
                           "drain", longest);
}

void warn_of_waste(const struct config *config, struct findings *findings)
{
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route = &config->routes.items[i];
        warn_of_crowded_attempts(config, route, findings);
        warn_of_outlasting_caller(config, route, findings);
        warn_of_wide_reply_margin(config, route, findings);
        warn_of_unreachable_fallbacks(config, route, findings);
    }
    warn_of_short_drain(config, findings);
}
