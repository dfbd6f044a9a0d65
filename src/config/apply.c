#include "curfew/config/apply.h"

bool config_trusts(const struct config *config, struct in6_addr ip)
{
    for (size_t i = 0; i < config->trusted_proxies.count; i++)
        if (cidr_contains(&config->trusted_proxies.items[i], ip))
            return true;
    return false;
}

void header_settings_apply(struct header_settings settings, struct head *head)
{
    for (size_t i = 0; i < settings.count; i++) {
        head_remove(head, settings.items[i].name);
        if (!settings.items[i].remove)
            head_add_named(head, settings.items[i].name, settings.items[i].value);
    }
}
