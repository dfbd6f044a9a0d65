#include "curfew/config/apply.h"

#include "curfew/policy/budget.h"

bool config_trusts(const struct config *config, struct in6_addr ip)
{
    for (size_t i = 0; i < config->trusted_proxies.count; i++)
        if (cidr_contains(&config->trusted_proxies.items[i], ip))
            return true;
    return false;
}

struct duration route_time_to_tell(const struct route_config *route, const struct upstream_config *upstream,
                                   struct instant deadline, struct instant started, struct instant sent_at)
{
    if (route->observe)
        return FOREVER;
    struct instant limit = duration_is_finite(route->finish_within)
                               ? instant_add(sent_at, route->finish_within)
                               : instant_min(deadline, instant_add(started, route->retry.try_timeout));
    return budget_told(limit, sent_at, upstream->margin);
}

bool route_may_hedge(const struct route_config *route, bool idempotent, bool websocket)
{
    return route->hedge.mode != HEDGE_NONE && idempotent && !websocket && !duration_is_finite(route->finish_within);
}

bool route_keeps_receipt(const struct route_config *route, const struct head *request)
{
    return route->receipts.enabled && !request->websocket && !head_is_method(request, TEXT("HEAD")) &&
           !head_is_method(request, TEXT("OPTIONS"));
}

void header_settings_apply(struct header_settings settings, struct head *head)
{
    for (size_t i = 0; i < settings.count; i++) {
        head_remove(head, settings.items[i].name);
        if (!settings.items[i].remove)
            head_add_named(head, settings.items[i].name, settings.items[i].value);
    }
}
