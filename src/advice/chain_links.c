/*
 * Finds which routes of one file pass requests to which routes of another. For each pair it makes up the least
 * particular request that both could match, and asks the two route tables.
 */
#include "curfew/advice/ladder.h"
#include "curfew/config/route_table.h"
#include "curfew/config/rungs.h"
#include "curfew/http/target.h"
#include "curfew/policy/budget.h"
#include "judges.h"

struct pairing {
    struct chain_link link;
    bool is_fallback;
    struct buffer path; /* as the outer hop gets it */
    size_t stripped;    /* bytes of it that the inner hop does not get */
};

/* Appends the segments that satisfy both patterns. False if no path can. */
static bool merge_paths(struct text outer, bool outer_is_exact, const struct match_config *inner, struct buffer *out)
{
    struct text rest = inner->path, ours, theirs;
    for (;;) {
        bool outer_goes_on = path_cut_segment(&outer, &ours), inner_goes_on = path_cut_segment(&rest, &theirs);
        if (!outer_goes_on && !inner_goes_on)
            return true;
        if ((!outer_goes_on && outer_is_exact) || (!inner_goes_on && inner->exact))
            return false;
        bool is_ours = outer_goes_on && !(inner_goes_on && text_equal(ours, TEXT("*")));
        if (is_ours && inner_goes_on && !text_equal(theirs, TEXT("*")) && !text_equal(ours, theirs))
            return false;
        buffer_append(out, is_ours ? ours : theirs);
        buffer_append_byte(out, '/');
    }
}

static bool choose_path(struct pairing *pairing)
{
    const struct route_config *outer = pairing->link.outer.route;
    const struct match_config *inner = &pairing->link.inner.route->match;
    struct buffer *path = &pairing->path;
    path->end = path->start;
    buffer_append(path, outer->strip_prefix ? outer->match.path : TEXT(""));
    pairing->stripped = buffer_length(path);
    buffer_append_byte(path, '/');
    if (!merge_paths(outer->strip_prefix ? TEXT("") : outer->match.path, outer->match.exact, inner, path))
        return false;
    /* A longer path gets past exact routes at the same place. */
    if (!outer->match.exact && !inner->exact)
        buffer_append_byte(path, '*');
    return true;
}

static bool passes_through(const struct pairing *pairing, struct text method, struct text host)
{
    const struct chain_link *link = &pairing->link;
    const struct route_config *outer = link->outer.route, *inner = link->inner.route;
    struct trial_request trial = {
        method, host, buffer_text(&pairing->path), {outer->match.headers, inner->match.headers}};
    if (route_table_try(link->outer.config->route_table, &trial) != outer)
        return false;
    trial.path = text_skip(trial.path, pairing->stripped);
    if (link->upstream->host.length)
        trial.host = link->upstream->host;
    else if (pairing->is_fallback)
        trial.host = link->upstream->servers.items[0].location.authority;
    return route_table_try(link->inner.config->route_table, &trial) == inner;
}

/* The outer route's own values first, then the inner route's, then one that neither names. */
static struct text candidate(const struct text *outer, size_t outer_count, const struct text *inner, size_t inner_count,
                             size_t index)
{
    if (index < outer_count)
        return outer[index];
    return index - outer_count < inner_count ? inner[index - outer_count] : TEXT("*");
}

static bool hosts_may_overlap(const struct match_config *outer, const struct match_config *inner)
{
    for (size_t i = 0; i < outer->hosts.count; i++) {
        for (size_t j = 0; j < inner->hosts.count; j++) {
            struct text ours = outer->hosts.items[i], theirs = inner->hosts.items[j];
            if (ours.data[0] == '*' || theirs.data[0] == '*' || text_equal(ours, theirs))
                return true;
        }
    }
    return outer->hosts.count == 0 || inner->hosts.count == 0;
}

static bool is_linked(struct pairing *pairing)
{
    const struct match_config *outer = &pairing->link.outer.route->match, *inner = &pairing->link.inner.route->match;
    bool keeps_host = !pairing->is_fallback && pairing->link.upstream->host.length == 0;
    if ((keeps_host && !hosts_may_overlap(outer, inner)) || !choose_path(pairing))
        return false;
    for (size_t i = 0; i <= outer->hosts.count + inner->hosts.count; i++) {
        struct text host = candidate(outer->hosts.items, outer->hosts.count, inner->hosts.items, inner->hosts.count, i);
        for (size_t j = 0; j <= outer->methods.count + inner->methods.count; j++) {
            struct text method =
                candidate(outer->methods.items, outer->methods.count, inner->methods.items, inner->methods.count, j);
            if (passes_through(pairing, method, host))
                return true;
        }
    }
    return false;
}

static void link_leg(struct review *review, struct hop outer, size_t leg, const struct config *inner)
{
    struct pairing pairing = {{outer, {inner, nullptr}, .upstream = route_leg(outer.route, leg)},
                              .is_fallback = leg > 0};
    struct chain_link *link = &pairing.link;
    link->told = ladder_first_told(outer.route, link->upstream, ladder_usual_request(outer.route));
    for (size_t i = 0; i < inner->routes.count; i++) {
        link->inner.route = &inner->routes.items[i];
        if (!is_linked(&pairing))
            continue;
        link->allowed = budget_allow(&link->inner.route->budget, link->told).allowed;
        buffer_append(&review->links, (struct text){(const char *)link, sizeof *link});
    }
    buffer_clear(&pairing.path);
}

static void link_files(struct review *review, const struct config *outer, const struct config *inner)
{
    for (size_t i = 0; i < outer->routes.count; i++) {
        const struct route_config *route = &outer->routes.items[i];
        for (size_t leg = 0; leg < route_leg_count(route); leg++)
            if (text_equal(route_leg(route, leg)->name, inner->name))
                link_leg(review, (struct hop){outer, route}, leg, inner);
    }
}

void find_chain_links(struct review *review)
{
    for (size_t outer = 0; outer < review->files.count; outer++)
        for (size_t inner = 0; inner < review->files.count; inner++)
            if (outer != inner)
                link_files(review, review->files.items[outer], review->files.items[inner]);
}
