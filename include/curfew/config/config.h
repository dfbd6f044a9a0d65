/*
 * A loaded configuration: valid, with every default filled in, and never changed again.
 * A duration of `none` is FOREVER. Every text here is also terminated by a NUL.
 */
#pragma once

#include "curfew/base/address.h"
#include "curfew/base/time.h"
#include "curfew/config/source.h"
#include "curfew/http/deadline_header.h"
#include "curfew/net/tls_context.h"
#include "curfew/policy/rules.h"

#define ARRAY_OF(type) \
    struct {           \
        type *items;   \
        size_t count;  \
    }

constexpr uint64_t NO_SIZE_LIMIT = UINT64_MAX;

/* Never a hop-by-hop field (Host is one) or a deadline header that curfew writes. */
struct header_setting {
    struct field_name name;
    struct text value;
    bool remove;
};

struct header_settings {
    struct header_setting *items;
    size_t count;
};

struct listener_config {
    struct address address; /* IP or unix */
    bool wait_on_half_close;
    bool proxy_protocol;
    struct tls_context *tls; /* nullptr in the clear */
};

struct limits_config {
    uint64_t head; /* at most 1 MiB */
    unsigned fields;
    struct duration head_timeout;
    struct duration client_idle;
    unsigned connections; /* 0 for auto */
    unsigned streams;
};

enum scheme {
    SCHEME_HTTP, /* also unix:/path */
    SCHEME_HTTPS,
    SCHEME_H2C,
};

/* Where something listens. */
struct location {
    struct text url; /* as written */
    enum scheme scheme;
    struct text host;      /* with no brackets; "localhost" for a unix socket */
    struct text authority; /* for a Host header: the host, and the port if one was written */
    uint16_t port;
    bool needs_lookup; /* the host is a name, so `address` is not set */
    struct address address;
};

struct server_config {
    struct location location;
    unsigned weight; /* at least 1 */
};

struct health_config {
    bool enabled;
    struct text path;
    struct duration every;
};

struct upstream_config {
    struct text name;
    size_t index;
    ARRAY_OF(struct server_config) servers; /* at least one */
    struct duration margin;
    struct duration connect_timeout;
    struct duration pool_idle;
    struct concurrency_rules concurrency;
    struct text host; /* empty for `preserve` */
    struct header_settings set_headers;
    ARRAY_OF(struct field_name) pass_headers;
    struct tls_files tls_files;
    struct tls_context *tls;     /* set if any server is https; upstreams with the same files share one */
    struct text tls_server_name; /* empty for each server's own host */
    struct health_config health;
    struct deadline_headers send_headers;
    bool trust_delivery;
    const struct node *source;
};

struct substitute_config {
    bool enabled;
    unsigned status;
    struct text content_type;
    struct text body;
};

struct match_config {
    ARRAY_OF(struct text) hosts;    /* in lower case, with no port, brackets or final dot; may start with "*." */
    struct text path;               /* as written */
    bool exact;                     /* otherwise the path is a prefix */
    ARRAY_OF(struct text) methods;  /* in upper case */
    struct header_settings headers; /* sorted by name */
};

struct receipts_config {
    bool enabled;
    ARRAY_OF(struct field_name) owner;
    ARRAY_OF(struct field_name) key_scope; /* `namespace` */
    struct duration keep;
    bool require_key;
    uint64_t max_response;
};

struct route_config {
    struct text name; /* unique */
    size_t index;
    struct match_config match;
    const struct upstream_config *upstream;
    ARRAY_OF(const struct upstream_config *) fallback;

    struct budget_rules budget;
    struct duration caller_timeout;
    struct duration first_byte;
    struct duration idle;
    struct duration tunnel_idle;
    struct duration finish_within;
    bool observe;

    uint64_t max_body; /* NO_SIZE_LIMIT for `none`; never that with finish_within */
    bool strip_prefix;
    struct header_settings set_headers;
    struct header_settings set_response_headers;
    bool server_timing;

    bool idempotent;
    struct retry_rules retry;
    struct hedge_rules hedge;
    struct substitute_config substitute;
    enum priority priority;
    struct receipts_config receipts;
    const struct node *source; /* includes what it takes from `defaults` */
};

struct tracing_config {
    bool enabled;
    struct location otlp;
    struct text path;        /* the URL's own, or /v1/traces */
    struct tls_context *tls; /* for https */
    double sample;
};

struct store_config {
    enum store_kind {
        STORE_NONE,
        STORE_SQLITE,
        STORE_REDIS,
    } kind;
    struct text place; /* a path or a host */
    uint16_t port;
    unsigned database;
    struct text user, password; /* either may be empty */
};

struct config {
    struct text name; /* a token */
    unsigned workers; /* 0 for auto */
    ARRAY_OF(struct listener_config) listen;
    bool has_admin;
    struct address admin;
    enum access_log_kind {
        ACCESS_LOG_NONE,
        ACCESS_LOG_STDOUT,
        ACCESS_LOG_FILE,
    } access_log;
    struct text access_log_path;
    ARRAY_OF(struct cidr) trusted_proxies;
    struct duration drain; /* `auto` is already worked out */
    bool drain_is_automatic;
    struct deadline_headers deadline_headers; /* the built-in three, then those listed; at most 32, all different */
    struct limits_config limits;
    struct tracing_config tracing;
    struct store_config receipt_store;
    ARRAY_OF(struct upstream_config) upstreams;
    ARRAY_OF(struct route_config) routes;
    struct route_table *route_table;

    struct text path; /* of the file, as it was given */
    const struct node *source;
    struct arena *arena; /* owns everything here */
};
