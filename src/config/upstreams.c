#include "headers.h"
#include "locations.h"
#include "sections.h"
#include "tls_settings.h"
#include "values.h"

constexpr int HEAVIEST_WEIGHT = 10000;
constexpr int HIGHEST_CONCURRENCY = 10000000;
constexpr int MOST_FALLBACKS = 16;

static const struct value_type weight_type = {WHOLE_NUMBER(1, HEAVIEST_WEIGHT)};

static const struct config_key server_keys[] = {
    {"url", &server_url_type, offsetof(struct server_config, location), nullptr, "where the server listens",
     KEY_REQUIRED},
    {"weight", &weight_type, offsetof(struct server_config, weight), "1", "its share of the requests", KEY_OPTIONAL},
    {},
};

static const struct value_type server_type = {
    .shape = SHAPE_SECTION,
    .description = "a URL, or {url: ..., weight: ...}",
    .size = sizeof(struct server_config),
    .keys = server_keys,
    .has_shorthand = true,
    .read = read_section,
};

static const struct value_type servers_type = {
    .shape = SHAPE_LIST, .least = 1, .item = &server_type, .read = read_list};

static bool read_concurrency(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct concurrency_rules *concurrency = target;
    concurrency->mode = CONCURRENCY_FIXED;
    return read_whole_number(reader, type, node, &concurrency->limit);
}

static const struct value_type concurrency_type = {
    .shape = SHAPE_INTEGER,
    .description = "a whole number",
    .size = sizeof(struct concurrency_rules),
    .words = WORDS("none", "auto"),
    .meanings = (const struct concurrency_rules[]){{.mode = CONCURRENCY_NONE}, {.mode = CONCURRENCY_AUTO}},
    .least = 1,
    .most = HIGHEST_CONCURRENCY,
    .read = read_concurrency,
};

static bool read_host(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct text host, port;
    *(struct text *)target = node->text;
    return host_and_port_split(node->text, &host, &port) || reject_as_unexpected(reader, type, node);
}

static const struct value_type host_type = {
    .description = "a host with an optional port",
    .size = sizeof(struct text),
    .words = WORDS("preserve"),
    .meanings = &(const struct text)TEXT_INIT(""),
    .read = read_host,
};

static bool read_health_path(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    *(struct text *)target = node->text;
    return text_is_request_target(node->text) || reject_as_unexpected(reader, type, node);
}

static const struct value_type health_path_type = {.description = "a path such as /healthz", .read = read_health_path};

static const struct config_key health_keys[] = {
    {"path", &health_path_type, offsetof(struct health_config, path), nullptr, "what to ask each server for",
     KEY_REQUIRED},
    {"every", &period_type, offsetof(struct health_config, every), "2s", "the time between checks", KEY_OPTIONAL},
    {},
};

static bool read_health(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    ((struct health_config *)target)->enabled = true;
    return read_section(reader, type, node, target);
}

static const struct value_type health_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {path: /healthz}",
    .size = sizeof(struct health_config),
    .words = WORDS("none"),
    .meanings = &(const struct health_config){.path = TEXT_INIT("")},
    .keys = health_keys,
    .read = read_health,
};

#define UPSTREAM(member) offsetof(struct upstream_config, member)

static const struct config_key upstream_keys[] = {
    {"servers", &servers_type, UPSTREAM(servers), nullptr, "the URLs of the upstream's servers", KEY_REQUIRED},
    {"margin", &delay_type, UPSTREAM(margin), "10ms", "taken off the time that the upstream is told", KEY_OPTIONAL},
    {"connect_timeout", &timeout_type, UPSTREAM(connect_timeout), "2s", "the limit on DNS, TCP and TLS, per attempt",
     KEY_OPTIONAL},
    {"pool_idle", &timeout_type, UPSTREAM(pool_idle), "4s", "how long an unused connection is kept", KEY_OPTIONAL},
    {"concurrency", &concurrency_type, UPSTREAM(concurrency), "auto",
     "the most requests in flight, for the whole process", KEY_OPTIONAL},
    {"host", &host_type, UPSTREAM(host), "preserve", "the Host header to send", KEY_OPTIONAL},
    {"set_headers", &header_settings_type, UPSTREAM(set_headers), "{}",
     "headers to set on requests to this upstream; null removes one", KEY_OPTIONAL},
    {"pass_headers", &field_names_type, UPSTREAM(pass_headers), "[]",
     "the caller's credentials that this upstream may see as a fallback", KEY_OPTIONAL},
    {"tls", &upstream_tls_type, 0, "{}", "trust and identity towards https servers", KEY_OPTIONAL},
    {"health", &health_type, UPSTREAM(health), "none", "active health checks", KEY_OPTIONAL},
    {"send_headers", &sent_deadline_headers_type, UPSTREAM(send_headers), "[]", "more deadline headers to send",
     KEY_OPTIONAL},
    {"trust_delivery", &boolean_type, UPSTREAM(trust_delivery), "false",
     "believes the upstream's Curfew-Delivery, because it is itself a curfew", KEY_OPTIONAL},
    {},
};

static bool has_https_server(const struct upstream_config *upstream)
{
    for (size_t i = 0; i < upstream->servers.count; i++)
        if (upstream->servers.items[i].location.scheme == SCHEME_HTTPS)
            return true;
    return false;
}

static bool read_upstream(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct upstream_config *upstream = target;
    upstream->tls_server_name = TEXT("");
    bool sound = read_section(reader, type, node, upstream);

    struct node *tls = node_get(node, "tls");
    if (tls && tls->rejected)
        return false;
    if (has_https_server(upstream)) {
        upstream->tls = load_upstream_tls(reader, &upstream->tls_files, tls);
        return sound && upstream->tls;
    }
    if (tls && tls->count && node_is_sound(node_get(node, "servers")))
        return reject_key(reader, "tls", tls, "has no effect, because no server of this upstream is https://");
    return sound;
}

static const struct value_type upstream_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {servers: http://127.0.0.1:9000}",
    .keys = upstream_keys,
    .read = read_upstream,
};

static bool read_upstreams(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct config *config = target;
    if (node->count == 0)
        return reject(reader, node, "needs at least one upstream");
    config->upstreams.items = arena_allocate(reader->arena, node->count, sizeof *config->upstreams.items);
    config->upstreams.count = node->count;
    reader->knows_upstreams = true;

    bool sound = true;
    for (size_t i = 0; i < node->count; i++) {
        const struct entry *entry = &node->entries[i];
        struct upstream_config *upstream = &config->upstreams.items[i];
        *upstream = (struct upstream_config){.name = entry->name, .index = i, .source = entry->value};
        name_map_put(&reader->upstreams, nullptr, entry->name, upstream);
        sound &= read_value(reader, &label_type, entry->key, &upstream->name);
        sound &= read_value(reader, type->item, entry->value, upstream);
    }
    for (size_t i = 0; i < node->count; i++)
        check_sets_no_deadline_header(reader, node->entries[i].value);
    return sound;
}

const struct value_type upstreams_type = {
    .shape = SHAPE_MAP,
    .description = "a mapping from names to upstreams",
    .item = &upstream_type,
    .read = read_upstreams,
};

static bool read_upstream_name(struct reader *reader, const struct value_type *, struct node *node, void *target)
{
    const struct upstream_config *upstream = name_map_get(&reader->upstreams, nullptr, node->text);
    *(const struct upstream_config **)target = upstream;
    if (upstream || !reader->knows_upstreams)
        return upstream;

    const struct config *config = reader->config;
    struct spelling spelling = {.written = node->text};
    for (size_t i = 0; i < config->upstreams.count && reader_gives_hints(reader); i++)
        spelling_consider(&spelling, config->upstreams.items[i].name);
    if (config->upstreams.count == 1)
        spelling.nearest = config->upstreams.items[0].name;
    return reject(reader, node, "no upstream is named %s%s", quote(node->text).string, spelling_hint(&spelling).string);
}

const struct value_type upstream_name_type = {
    .description = "the name of an upstream",
    .size = sizeof(struct upstream_config *),
    .read = read_upstream_name,
};

const struct value_type upstream_names_type = {
    .shape = SHAPE_LIST,
    .most = MOST_FALLBACKS,
    .item = &upstream_name_type,
    .read = read_list,
};
