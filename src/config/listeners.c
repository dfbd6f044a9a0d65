#include "locations.h"
#include "sections.h"
#include "tls_settings.h"
#include "values.h"

constexpr int MOST_LISTENERS = 1024;

static const struct value_type half_close_type = {
    .shape = SHAPE_WORD,
    .size = sizeof(bool),
    .words = WORDS("leave", "wait"),
    .meanings = (const bool[]){false, true},
};

#define LISTENER(member) offsetof(struct listener_config, member)

static const struct config_key listener_keys[] = {
    {"address", &listen_address_type, LISTENER(address), nullptr, "where to accept connections", KEY_REQUIRED},
    {"half_close", &half_close_type, LISTENER(wait_on_half_close), "leave",
     "whether a FIN after a whole request means that the client left", KEY_OPTIONAL},
    {"proxy_protocol", &boolean_type, LISTENER(proxy_protocol), "false",
     "expects a PROXY protocol header, from trusted_proxies only", KEY_OPTIONAL},
    {"tls", &listener_tls_type, LISTENER(tls), "none", "a certificate, or a list of them to choose from by SNI",
     KEY_OPTIONAL},
    {},
};

static bool covers(const struct address *wide, const struct address *narrow)
{
    if (wide->any.sa_family != narrow->any.sa_family || address_port(wide) != address_port(narrow))
        return false;
    if (wide->any.sa_family == AF_INET)
        return wide->v4.sin_addr.s_addr == INADDR_ANY;
    return wide->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&wide->v6.sin6_addr);
}

/* Compares with the first `count` listeners. */
static bool check_address_is_free(struct reader *reader, const struct address *address, struct node *node, size_t count)
{
    struct node *list = node_get(reader->config->source, "listen");
    for (size_t i = 0; i < count; i++) {
        const struct address *taken = &reader->config->listen.items[i].address;
        if (address_equal(address, taken) || covers(address, taken) || covers(taken, address))
            return reject(reader, node, "%s is already taken by the listener %s on line %u",
                          address_format(address).string, address_format(taken).string,
                          node_item(list, i)->position.line);
    }
    return true;
}

static bool read_listener(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    const struct config *config = reader->config;
    struct listener_config *listener = target;
    bool sound = read_section(reader, type, node, listener);

    struct node *address = shorthand_value(node, "address");
    if (node_is_sound(address))
        sound &= check_address_is_free(reader, &listener->address, address, (size_t)(listener - config->listen.items));
    else
        listener->address = (struct address){};

    const struct node *trusted = node_get(config->source, "trusted_proxies");
    if (listener->proxy_protocol && (!trusted || node_item_count(trusted) == 0))
        return reject_key(reader, "proxy_protocol", node_get(node, "proxy_protocol"),
                          "needs trusted_proxies, which says who may send the header");
    return sound;
}

static const struct value_type listener_type = {
    .shape = SHAPE_SECTION,
    .description = LISTEN_ADDRESS_DESCRIPTION,
    .size = sizeof(struct listener_config),
    .keys = listener_keys,
    .has_shorthand = true,
    .read = read_listener,
};

const struct value_type listeners_type = {
    .shape = SHAPE_LIST,
    .least = 1,
    .most = MOST_LISTENERS,
    .item = &listener_type,
    .read = read_list,
};

static bool read_admin(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    return listen_address_type.read(reader, type, node, target) &&
           check_address_is_free(reader, target, node, reader->config->listen.count);
}

const struct value_type admin_type = {
    .description = LISTEN_ADDRESS_DESCRIPTION,
    .size = sizeof(struct address),
    .words = WORDS("none"),
    .meanings = &(const struct address){.any = {.sa_family = AF_UNSPEC}},
    .read = read_admin,
};
