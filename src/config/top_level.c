/* The keys at the top of a file. */
#include "curfew/config/rungs.h"
#include "headers.h"
#include "locations.h"
#include "receipts.h"
#include "sections.h"
#include "tls_settings.h"
#include "values.h"

constexpr int MOST_WORKERS = 1024;
constexpr int MOST_CONNECTIONS = 100000000;
constexpr int SMALLEST_HEAD = 256;
constexpr int LARGEST_HEAD = 1 << 20;
constexpr int SHORTEST_AUTOMATIC_DRAIN_SECONDS = 5;
constexpr int LONGEST_AUTOMATIC_DRAIN_SECONDS = 300;

static const struct value_type workers_type = {WHOLE_NUMBER_OR_AUTO(MOST_WORKERS)};
static const struct value_type connections_type = {WHOLE_NUMBER_OR_AUTO(MOST_CONNECTIONS)};
static const struct value_type count_type = {WHOLE_NUMBER(1, UINT16_MAX)};

static const struct value_type head_size_type = {
    SIZE_VALUE,
    .least = SMALLEST_HEAD,
    .most = LARGEST_HEAD,
    .read = read_size,
};

#define LIMITS(member) offsetof(struct limits_config, member)

static const struct config_key limits_keys[] = {
    {"head", &head_size_type, LIMITS(head), "64KiB", "the largest message head", KEY_OPTIONAL},
    {"fields", &count_type, LIMITS(fields), "256", "the most header fields in a head", KEY_OPTIONAL},
    {"head_timeout", &period_type, LIMITS(head_timeout), "10s", "the time for a client to send a head", KEY_OPTIONAL},
    {"client_idle", &period_type, LIMITS(client_idle), "75s", "how long an idle client is kept", KEY_OPTIONAL},
    {"connections", &connections_type, LIMITS(connections), "auto", "the most client connections", KEY_OPTIONAL},
    {"streams", &count_type, LIMITS(streams), "128", "the most open streams on an HTTP/2 connection", KEY_OPTIONAL},
    {},
};

static const struct value_type limits_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {head: 64KiB}",
    .keys = limits_keys,
    .read = read_section,
};

static const struct config_key tracing_keys[] = {
    {"otlp", &otlp_url_type, 0, nullptr, "the URL of an OTLP/HTTP collector", KEY_REQUIRED},
    {"sample", &fraction_type, offsetof(struct tracing_config, sample), "1", "the share of requests to trace",
     KEY_OPTIONAL},
    {},
};

static bool read_tracing(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct tracing_config *tracing = target;
    tracing->enabled = true;
    if (!read_section(reader, type, node, tracing))
        return false;
    if (tracing->otlp.scheme == SCHEME_HTTPS)
        tracing->tls = load_upstream_tls(reader, &(struct tls_files){}, nullptr);
    return true;
}

static const struct value_type tracing_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {otlp: http://127.0.0.1:4318}",
    .size = sizeof(struct tracing_config),
    .words = WORDS("none"),
    .meanings = &(const struct tracing_config){.path = TEXT_INIT("")},
    .keys = tracing_keys,
    .read = read_tracing,
};

static bool read_access_log(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    /* Other servers give these a meaning. Nobody wants a file of such a name. */
    static const char *const misunderstood[] = {"off", "on", "false", "true", "no", "yes", "stderr", "-"};
    for (size_t i = 0; i < COUNT_OF(misunderstood); i++)
        if (text_equal_nocase(node->text, text_from_string(misunderstood[i])))
            return reject_as_unexpected(reader, type, node);
    const char *path;
    if (!file_type.read(reader, type, node, &path))
        return false;
    *(enum access_log_kind *)target = ACCESS_LOG_FILE;
    reader->config->access_log_path = text_from_string(path);
    return true;
}

static const struct value_type access_log_type = {
    .description = "the path of a file",
    .size = sizeof(enum access_log_kind),
    .words = WORDS("none", "stdout"),
    .meanings = (const enum access_log_kind[]){ACCESS_LOG_NONE, ACCESS_LOG_STDOUT},
    .read = read_access_log,
};

/* `auto` stays FOREVER until the routes are known. */
static const struct value_type drain_type = {
    DURATION_VALUE,       .size = sizeof(struct duration), .words = WORDS("auto"),
    .meanings = &FOREVER, .read = read_duration,
};

#define CONFIG(member) offsetof(struct config, member)

static const struct config_key top_level_keys[] = {
    {"name", &token_type, CONFIG(name), "curfew", "this hop's name in Proxy-Status and Via", KEY_OPTIONAL},
    {"workers", &workers_type, CONFIG(workers), "auto", "the threads that serve requests", KEY_OPTIONAL},
    {"listen", &listeners_type, CONFIG(listen), nullptr, "the addresses to accept clients on", KEY_REQUIRED},
    {"admin", &admin_type, CONFIG(admin), "none", "the address of the status page and metrics", KEY_OPTIONAL},
    {"access_log", &access_log_type, CONFIG(access_log), "stdout", "where the access log goes", KEY_OPTIONAL},
    {"trusted_proxies", &address_ranges_type, CONFIG(trusted_proxies), "[]",
     "the peers whose X-Forwarded-* headers are kept", KEY_OPTIONAL},
    {"drain", &drain_type, CONFIG(drain), "auto", "how long a shutdown waits for open requests", KEY_OPTIONAL},
    {"deadline_headers", &read_deadline_headers_type, CONFIG(deadline_headers), "[]",
     "deadline headers to read besides the built-in three", KEY_OPTIONAL},
    {"limits", &limits_type, CONFIG(limits), "{}", "limits on clients", KEY_OPTIONAL},
    {"tracing", &tracing_type, CONFIG(tracing), "none", "exports spans to a collector", KEY_OPTIONAL},
    {"receipt_store", &receipt_store_type, CONFIG(receipt_store), "none", "where receipts are kept", KEY_OPTIONAL},
    {"upstreams", &upstreams_type, 0, nullptr, "the services that requests are sent to, by name", KEY_REQUIRED},
    {"defaults", &route_defaults_type, 0, "{}", "route keys for every route that does not set them", KEY_OPTIONAL},
    {"routes", &routes_type, 0, nullptr, "which requests go to which upstream, and within what budget", KEY_REQUIRED},
    {},
};

static struct duration automatic_drain(const struct config *config)
{
    struct duration longest = seconds(SHORTEST_AUTOMATIC_DRAIN_SECONDS);
    for (size_t i = 0; i < config->routes.count; i++)
        longest = duration_max(longest, route_longest_request(&config->routes.items[i]));
    return duration_min(longest, seconds(LONGEST_AUTOMATIC_DRAIN_SECONDS));
}

static bool read_top_level(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct config *config = target;
    config->access_log_path = TEXT("");
    if (!read_section(reader, type, node, config))
        return false;
    config->has_admin = config->admin.any.sa_family != AF_UNSPEC;
    config->drain_is_automatic = !duration_is_finite(config->drain);
    if (config->drain_is_automatic)
        config->drain = automatic_drain(config);
    return true;
}

const struct value_type config_schema = {
    .shape = SHAPE_SECTION,
    .description = "a mapping with listen, upstreams and routes",
    .keys = top_level_keys,
    .read = read_top_level,
};
