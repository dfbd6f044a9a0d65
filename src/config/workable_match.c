/*
 * Asks the route table itself whether a route can win. A pattern serves as the least particular request that it
 * matches, because no literal host, segment or method is spelled "*".
 */
#include "curfew/config/route_table.h"
#include "curfew/config/rungs.h"
#include "workable.h"

/* An exact route takes only one of a prefix's paths, so longer ones are tried until a prefix wins. */
static const struct route_config *find_winner(const struct config *config, const struct route_config *route,
                                              struct text host, struct text method)
{
    struct buffer path = {};
    buffer_append(&path, route->match.path);
    const struct route_config *winner;
    do {
        struct trial_request trial = {method, host, buffer_text(&path), {route->match.headers}};
        winner = route_table_try(config->route_table, &trial);
        buffer_append(&path, TEXT("/*"));
    } while (winner && winner->match.exact && !route->match.exact);
    buffer_clear(&path);
    return winner;
}

/* The route itself if it ever wins, or else one that beats it. nullptr if it takes nothing but CONNECT. */
static const struct route_config *find_best_case(const struct config *config, const struct route_config *route)
{
    const struct match_config *match = &route->match;
    const struct route_config *winner = nullptr;
    for (size_t i = 0; i < size_max(match->hosts.count, 1) && winner != route; i++) {
        for (size_t j = 0; j < size_max(match->methods.count, 1) && winner != route; j++) {
            struct text method = match->methods.count ? match->methods.items[j] : TEXT("*");
            if (!text_equal(method, TEXT("CONNECT")))
                winner = find_winner(config, route, match->hosts.count ? match->hosts.items[i] : TEXT(""), method);
        }
    }
    return winner;
}

void check_routes_can_match(const struct config *config, struct findings *findings)
{
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route = &config->routes.items[i], *winner = find_best_case(config, route);
        if (winner == route)
            continue;
        struct finding_place place = route_place(config, route, "match");
        struct finding *finding =
            winner ? findings_add(findings, SEVERITY_ERROR, place,
                                  "can never match, because its requests go to route \"%s\" on line %u",
                                  winner->name.data, source_position(winner->source).line)
                   : findings_add(findings, SEVERITY_ERROR, place, "can never match, because CONNECT is refused");
        buffer_append(&finding->fix, TEXT("remove this route, or change its match"));
    }
}
