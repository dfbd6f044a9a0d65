#include <stdlib.h>

#include "curfew/advice/ladder.h"
#include "curfew/base/memory.h"
#include "curfew/config/rungs.h"
#include "curfew/policy/budget.h"
#include "judges.h"
#include "writing.h"

/* What the links say about one route. */
struct surroundings {
    const struct chain_link *most_patient; /* of those that lead here */
    struct chain_link most_protective;     /* from a route with finish_within, however many hops up; zeroes if none */
    struct hop retries_below;              /* however many hops down */
};

struct survey {
    struct review *review;
    struct surroundings **files;
};

static struct surroundings *surroundings_of(const struct survey *survey, struct hop hop)
{
    size_t file = 0;
    while (survey->review->files.items[file] != hop.config)
        file++;
    return &survey->files[file][hop.route->index];
}

static bool retries(const struct route_config *route)
{
    return route->retry.enabled && route->retry.attempts > 1;
}

/* How long the outer hop waits for one attempt. */
static struct duration patience(const struct chain_link *link)
{
    const struct route_config *route = link->outer.route;
    if (route->observe)
        return FOREVER;
    return duration_is_finite(route->finish_within) ? route->finish_within
                                                    : duration_min(route->budget.budget, route->retry.try_timeout);
}

static void keep_more_patient(const struct chain_link **kept, const struct chain_link *link)
{
    if (!*kept || duration_less(patience(*kept), patience(link)))
        *kept = link;
}

/* A hop with no finish_within of its own passes on what is left of the time that it was told. */
static struct chain_link protection_across(const struct chain_link *link, const struct chain_link *above)
{
    const struct route_config *outer = link->outer.route;
    if (duration_is_finite(outer->finish_within) && !outer->observe)
        return *link;
    struct chain_link extended = *above;
    if (!above->outer.route || !budget_was_used_up(patience(above), above->allowed))
        return (struct chain_link){};
    extended.inner = link->inner;
    extended.told = duration_subtract(above->allowed, outer->upstream->margin);
    extended.allowed = budget_allow(&link->inner.route->budget, extended.told).allowed;
    return extended;
}

static void note_link(const struct survey *survey, const struct chain_link *link)
{
    struct surroundings *outer = surroundings_of(survey, link->outer), *inner = surroundings_of(survey, link->inner);
    keep_more_patient(&inner->most_patient, link);
    struct chain_link protective = protection_across(link, &outer->most_protective);
    if (protective.outer.route && (!inner->most_protective.outer.route ||
                                   duration_less(patience(&inner->most_protective), patience(&protective))))
        inner->most_protective = protective;
    if (!outer->retries_below.route)
        outer->retries_below = retries(link->inner.route) ? link->inner : inner->retries_below;
}

static void warn_of_equal_rungs(const struct chain_link *link, struct findings *findings)
{
    const struct route_config *inner = link->inner.route;
    struct duration wait = patience(link);
    if (inner->observe || !duration_is_finite(wait) || duration_less(inner->budget.budget, wait) ||
        duration_is_finite(link->outer.route->finish_within))
        return;
    struct finding *finding = findings_add(
        findings, SEVERITY_WARNING, route_place(link->inner.config, inner, "budget"),
        "the ladder does not shrink: the budget is %s but route \"%s\" in %s waits only %s, so a request from there "
        "gets at most %s",
        SPELL(inner->budget.budget), link->outer.route->name.data, link->outer.config->path.data, SPELL(wait),
        SPELL(link->allowed));
    struct duration shorter = duration_round_down(link->allowed);
    if (route_fits_attempt(inner, inner->upstream, shorter))
        finding_offer_duration(finding, "budget", shorter);
    else
        buffer_printf(&finding->fix, "give that route more time, since no attempt fits in so little");
}

/* The first limit of a route that would cancel work which is under way. */
static const char *find_cutting_key(const struct chain_link *link, struct duration *limit)
{
    const struct route_config *route = link->inner.route;
    *limit = route->finish_within;
    if (duration_is_finite(route->finish_within))
        return "finish_within";
    *limit = duration_min(link->allowed, duration_min(route->retry.try_timeout, route->first_byte));
    if (limit->ns == link->allowed.ns)
        return duration_less(route->budget.budget, route->budget.max_budget) ? "max_budget" : "budget";
    return limit->ns == route->first_byte.ns ? "first_byte" : "retry.try_timeout";
}

static void warn_of_cut_work(const struct chain_link *link, struct findings *findings)
{
    const struct route_config *inner = link->inner.route;
    struct duration limit;
    const char *keys = find_cutting_key(link, &limit);
    /* An inner limit that is a little shorter is how a ladder should look. */
    if (inner->observe || limit.ns == link->told.ns - inner->budget.reply_margin.ns ||
        budget_was_used_up(patience(link), limit))
        return;
    struct finding *finding =
        findings_add(findings, SEVERITY_WARNING, route_place(link->inner.config, inner, keys),
                     "%s would cut after %s the work that route \"%s\" in %s protects with finish_within: %s", keys,
                     SPELL(limit), link->outer.route->name.data, link->outer.config->path.data, SPELL(patience(link)));
    struct duration least = duration_is_finite(inner->budget.budget) ? inner->budget.budget : (struct duration){};
    finding_offer_duration(finding, "finish_within", duration_max(patience(link), least));
}

static void warn_of_layered_retries(struct hop outer, struct hop inner, struct findings *findings)
{
    unsigned ours = outer.route->retry.attempts, theirs = inner.route->retry.attempts;
    finding_offer(findings_add(findings, SEVERITY_WARNING, route_place(outer.config, outer.route, "retry"),
                               "retries at more than one layer: %u attempts here and %u at route \"%s\" in %s make up "
                               "to %u, because a timeout or a reset carries no Curfew-Attempts",
                               ours, theirs, inner.route->name.data, inner.config->path.data, ours * theirs),
                  "retry", "none");
}

static void judge_hop(const struct survey *survey, struct hop hop)
{
    const struct surroundings *around = surroundings_of(survey, hop);
    struct findings *findings = &survey->review->findings;
    if (around->most_patient)
        warn_of_equal_rungs(around->most_patient, findings);
    if (around->most_protective.outer.route)
        warn_of_cut_work(&around->most_protective, findings);
    if (retries(hop.route) && around->retries_below.route)
        warn_of_layered_retries(hop, around->retries_below, findings);
}

void warn_of_chains(struct review *review)
{
    size_t count = review->files.count;
    if (review_link_count(review) == 0)
        return;
    struct survey survey = {review, allocate_zeroed(count, sizeof(struct surroundings *))};
    for (size_t file = 0; file < count; file++)
        survey.files[file] = allocate_zeroed(review->files.items[file]->routes.count, sizeof(struct surroundings));
    /* Each round carries news of retries at least one hop up, and of finish_within one down. */
    for (size_t round = 1; round < count; round++)
        for (size_t i = 0; i < review_link_count(review); i++)
            note_link(&survey, review_link(review, i));
    for (size_t file = 0; file < count; file++) {
        const struct config *config = review->files.items[file];
        for (size_t i = 0; i < config->routes.count; i++)
            judge_hop(&survey, (struct hop){config, &config->routes.items[i]});
        free(survey.files[file]);
    }
    free(survey.files);
}
